import shop


def test_health():
    assert shop.call("health", 0.05) == "health ok"
