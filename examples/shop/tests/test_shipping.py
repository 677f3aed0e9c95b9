import shop


def test_shipping():
    assert shop.call("shipping", 0.9) == "shipping ok"
