import shop


def test_stock():
    assert shop.call("stock", 0.7) == "stock ok"
