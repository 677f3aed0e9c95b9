import shop


def test_price():
    assert shop.call("price", 0.2) == "price ok"
