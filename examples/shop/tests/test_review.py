import shop


def test_review():
    assert shop.call("review", 0.45) == "review ok"
