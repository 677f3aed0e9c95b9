"""A tiny shop for ptb's demo. Its back end is slow on purpose."""

import os
import pathlib
import time


def call(service: str, seconds: float) -> str:
    """Answer after a while: longer under SHOP_SLOWDOWN, and wrongly under SHOP_OUTAGE.

    The service that SHOP_FLAKY names answers wrongly the first time in each job.
    """
    time.sleep(seconds * float(os.environ.get("SHOP_SLOWDOWN", "1")))
    called = pathlib.Path(f".called-{service}")
    if os.environ.get("SHOP_FLAKY") == service and not called.exists():
        called.touch()
        return "timed out"
    return "unavailable" if os.environ.get("SHOP_OUTAGE") else f"{service} ok"
