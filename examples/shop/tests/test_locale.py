import shop


def test_locale():
    assert shop.call("locale", 0.1) == "locale ok"
