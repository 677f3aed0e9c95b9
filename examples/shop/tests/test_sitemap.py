import shop


def test_sitemap():
    assert shop.call("sitemap", 0.05) == "sitemap ok"
