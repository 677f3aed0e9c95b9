import shop


def test_payment():
    assert shop.call("payment", 1.4) == "payment ok"
