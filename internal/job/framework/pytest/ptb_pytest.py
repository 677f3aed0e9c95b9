"""The plugin that pytest imports. It checks the versions, and then loads the adapter.

The next word saves pytest from rewriting this module's assertions: PYTEST_DONT_REWRITE
"""

import contextlib
import json
import os
import sys

import pytest

HERE = os.path.dirname(__file__)
open(os.path.join(HERE, "imported"), "wb").close()  # without this file, ptb explains how the plugin is found

if getattr(pytest, "version_tuple", (0,)) < (7,) or sys.version_info[:2] < (3, 8):
    text = (
        "--framework pytest needs pytest 7.0 and Python 3.8 or later, but the job has "
        f"pytest {pytest.__version__} and Python {sys.version.split()[0]}; upgrade, or leave out --framework"
    )
    with open(os.path.join(os.environ["PTB_ADAPTER"], "events"), "w", encoding="utf-8") as events:
        events.write(json.dumps({"event": "refused", "text": text}) + "\n")
    sys.exit(4)  # pytest's own code for a usage error

# The adapter must not show in the project's coverage. coverage.py leaves out code whose name is in angle brackets.
with open(os.path.join(HERE, "adapter.source"), encoding="utf-8") as source:
    exec(compile(source.read(), "<ptb's pytest adapter>", "exec"))

# Under `coverage run`, this file has been measured already, and coverage.py has no public way to forget a file.
with contextlib.suppress(KeyError, AttributeError):
    del sys.modules["coverage"].Coverage.current()._collector.data[os.path.realpath(__file__)]
