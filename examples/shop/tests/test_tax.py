import shop


def test_tax():
    assert shop.call("tax", 0.2) == "tax ok"
