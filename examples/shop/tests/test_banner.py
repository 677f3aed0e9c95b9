import shop


def test_banner():
    assert shop.call("banner", 0.15) == "banner ok"
