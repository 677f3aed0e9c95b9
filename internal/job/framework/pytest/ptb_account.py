"""Accounts for each case and each file."""

from __future__ import annotations

import os
from collections import Counter, defaultdict, deque
from typing import TYPE_CHECKING

import pytest

from ptb_cases import name_of
from ptb_protocol import Event, Pipes, now

if TYPE_CHECKING:
    from collections.abc import Generator

    from ptb_loader import Batch

MESSAGE_LIMIT = 2000  # ptb keeps no more
HOME = os.getcwd()


class Account:
    """Tells ptb of each case, and of each file once all of its cases have ended."""

    def __init__(self, pipes: Pipes) -> None:
        self.say = pipes.say
        self.endings: dict[str, Event] = {}
        self.waiting: dict[str, deque[str]] = defaultdict(deque)  # the files of each node id, which may be repeated
        self.left: Counter[str] = Counter()
        self.began: dict[str, float] = {}
        self.outcomes: dict[str, str] = {}
        self.messages: dict[str, str] = {}  # of each case's first failure
        self.boot = 0.0  # the seconds spent in session fixtures, which belong to no file

    def open(self, batch: Batch) -> None:
        self.endings = batch["endings"]
        for remark in batch["remarks"]:
            self.say(remark)
        for case, file in batch["cases"]:
            self.waiting[case].append(file)
            self.left[file] += 1
        for file, ending in self.endings.items():
            if not self.left[file]:
                self.say(ending)

    def begin(self, case: str) -> None:
        if self.waiting[case] and case not in self.began:
            self.say({"event": "began", "file": self.waiting[case][0], "case": name_of(case)})
            self.began[case] = now() - self.boot

    def end(self, case: str) -> None:
        if not self.waiting[case]:
            return
        file, ended = self.waiting[case].popleft(), now() - self.boot
        seconds = max(0.0, ended - self.began.pop(case, ended))
        outcome, text = self.outcomes.pop(case, "skipped"), self.messages.pop(case, "")
        self.say({"event": outcome, "file": file, "case": name_of(case), "seconds": seconds, "text": text})
        self.count(file, seconds)

    def drop(self, case: str) -> None:
        if self.waiting[case]:
            self.count(self.waiting[case].popleft(), 0.0)

    def count(self, file: str, seconds: float) -> None:
        self.left[file] -= 1
        if ending := self.endings.get(file):
            ending["seconds"] += seconds
            if not self.left[file]:
                self.say(ending)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and not hasattr(report, "wasxfail"):
            self.outcomes[report.nodeid] = "failed"
            self.messages.setdefault(report.nodeid, message_of(report))
        elif report.passed and report.when == "call":
            self.outcomes.setdefault(report.nodeid, "passed")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> Generator[None, object, None]:
        boot, began = self.boot, now()
        yield
        if request.scope == "session":
            self.boot = boot + now() - began


def message_of(report: pytest.TestReport) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash is None:  # as for a doctest or a missing fixture, whose text ends with the cause
        return report.longreprtext[-MESSAGE_LIMIT:]
    path = str(crash.path)
    if path.startswith(HOME + os.sep):
        path = path[len(HOME) + 1 :]
    return f"{path}:{crash.lineno}: {crash.message}"[:MESSAGE_LIMIT]
