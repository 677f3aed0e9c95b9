import shop


def test_wishlist():
    assert shop.call("wishlist", 0.4) == "wishlist ok"
