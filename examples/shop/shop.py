"""A tiny shop for ptb's demo. Its back end is slow on purpose."""

import os
import time


def call(service: str, seconds: float) -> str:
    """Answer after a while: longer under SHOP_SLOWDOWN, and wrongly under SHOP_OUTAGE."""
    time.sleep(seconds * float(os.environ.get("SHOP_SLOWDOWN", "1")))
    return "unavailable" if os.environ.get("SHOP_OUTAGE") else f"{service} ok"
