import shop


def test_email():
    assert shop.call("email", 0.3) == "email ok"
