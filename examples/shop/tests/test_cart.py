import shop


def test_cart():
    assert shop.call("cart", 0.25) == "cart ok"
