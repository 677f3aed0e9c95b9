import shop


def test_checkout():
    assert shop.call("checkout", 1.5) == "checkout ok"
