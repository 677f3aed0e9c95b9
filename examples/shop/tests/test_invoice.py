import shop


def test_invoice():
    assert shop.call("invoice", 0.8) == "invoice ok"
