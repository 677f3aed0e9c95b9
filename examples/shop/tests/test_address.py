import shop


def test_address():
    assert shop.call("address", 0.35) == "address ok"
