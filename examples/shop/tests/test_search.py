import shop


def test_search():
    assert shop.call("search", 1.3) == "search ok"
