import shop


def test_coupon():
    assert shop.call("coupon", 0.5) == "coupon ok"
