import shop


def test_refund():
    assert shop.call("refund", 1.0) == "refund ok"
