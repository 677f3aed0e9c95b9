import shop


def test_login():
    assert shop.call("login", 0.6) == "login ok"
