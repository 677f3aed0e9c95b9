"""Runs batch after batch in one session."""

from __future__ import annotations

import contextlib
from collections import defaultdict, deque
from typing import TYPE_CHECKING

import pytest

from ptb_cases import describe_cases, name_of
from ptb_surroundings import Surroundings
from ptb_verdict import blame_suite

if TYPE_CHECKING:
    from _pytest.nodes import Node

    from ptb_account import Account
    from ptb_loader import Batch, Loader
    from ptb_protocol import Pipes


class Steering:
    """Lets ptb take cases out of a loaded file, if it has asked to."""

    def __init__(self, pipes: Pipes, loader: Loader) -> None:
        self.pipes, self.loader = pipes, loader
        self.dropped: dict[str, set[str]] = defaultdict(set)  # by file

    def open(self, batch: Batch) -> None:
        self.dropped.clear()
        if not self.loader.start["steered"]:
            return
        for file, ending in batch["endings"].items():
            cases, seconds = describe_cases(self.loader.selected[file]), self.loader.load_seconds[file]
            if cases or ending["event"] == "finished":
                self.pipes.say({"event": "found", "file": file, "seconds": seconds, "cases": cases})

    def keeps(self, item: pytest.Item) -> bool:
        """Goes by ptb's answers so far."""
        return name_of(item.nodeid) not in self.dropped[self.loader.owner(item)]

    def may_start(self, item: pytest.Item) -> bool:
        if self.loader.start["steered"] and self.keeps(item):
            file = self.loader.owner(item)
            self.dropped[file].update(self.pipes.ask({"event": "ask", "file": file, "case": name_of(item.nodeid)}))
        return self.keeps(item)


class WarmLoop:
    """Takes the place of pytest's loop over the cases, and asks for more when they run out."""

    def __init__(self, pipes: Pipes, loader: Loader, account: Account) -> None:
        self.pipes, self.loader, self.account, self.steering = pipes, loader, account, Steering(pipes, loader)
        self.last: pytest.Item | None = None
        self.expected: pytest.Item | None = None  # the case for which the last one has left fixtures standing

    def run(self, session: pytest.Session) -> None:
        set_up_all_django_databases(session.config)
        hide_progress(session.config)
        surroundings = Surroundings(session.startpath)
        ran: list[pytest.Item] = []
        items = list(session.items)
        batch = self.loader.describe_first(items)
        while True:
            self.loader.remember(items)
            self.steering.open(batch)
            self.account.open(batch)
            session.items, session.testscollected = ran + items, len(ran) + len(items)
            ran += self.run_batch(session, items)
            session.items, session.testscollected = list(ran), len(ran)
            files = self.pipes.ask({"event": "next"})
            if not files:
                self.tear_down(None)
                return
            self.loader.take(files)
            with surroundings.restored():
                session.config.hook.pytest_collection(session=session)
            items = session.items
            batch = self.loader.describe(items)

    def run_batch(self, session: pytest.Session, items: list[pytest.Item]) -> list[pytest.Item]:
        """Returns the cases that have run."""
        ran, waiting = [], deque(items)
        stop_if_asked(session)
        while waiting:
            item = waiting.popleft()
            case = item.nodeid
            if not self.steering.may_start(item):
                self.account.drop(case)
                continue
            if item is not self.expected:
                self.tear_down(item)
                stop_if_asked(session)
            self.expected = next(filter(self.steering.keeps, waiting), None)
            self.account.begin(case)
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=self.expected or neighbour(item))
            self.account.end(case)
            self.last = item
            ran.append(item)
            stop_if_asked(session)
        if self.expected and self.last:  # it was dropped, so the last case's file still has its fixtures
            self.expected = None
            self.tear_down(neighbour(self.last))
        return ran

    def tear_down(self, following: pytest.Item | None) -> None:
        """Ends the fixtures that the last case left standing, except those that the following case shares."""
        item = self.last
        if item is None:
            return
        capture = item.config.pluginmanager.get_plugin("capturemanager")
        with capture.item_capture("teardown", item) if capture else contextlib.nullcontext():
            call = pytest.CallInfo.from_call(
                lambda: item.session._setupstate.teardown_exact(following),
                "teardown",
                reraise=(pytest.exit.Exception, KeyboardInterrupt),
            )
        if call.excinfo:
            report = pytest.TestReport.from_item_and_call(item, call)
            item.ihook.pytest_runtest_logreport(report=report)
            if report.failed:
                blame_suite()
                self.pipes.say({"event": "failure", "text": f"a fixture's teardown failed after {item.nodeid}"})


def neighbour(item: pytest.Item) -> pytest.Item:
    """Stands in for the next batch's first case, which isn't known yet, and never runs.

    It is beside the item's file, so pytest ends the file's fixtures, but keeps those of the package and the session.
    """
    file: Node = item.getparent(pytest.File) or item
    return pytest.Function.from_parent(file.parent, name="next batch", callobj=lambda: None)


def stop_if_asked(session: pytest.Session) -> None:
    if session.shouldfail:
        raise session.Failed(session.shouldfail)
    if session.shouldstop:
        raise session.Interrupted(session.shouldstop)


def hide_progress(config: pytest.Config) -> None:
    """The node's total isn't known, so the percentage would reach 100 with each batch."""
    terminal = config.pluginmanager.get_plugin("terminalreporter")
    if terminal and getattr(terminal, "_show_progress_info", None) in ("progress", "count"):
        terminal._show_progress_info = False


def set_up_all_django_databases(config: pytest.Config) -> None:
    """Newer versions of pytest-django make test databases only for the cases loaded so far.

    A later batch could then reach a real database. With no aliases, Django sets up all of them.
    """
    if config.pluginmanager.has_plugin("pytest_django.plugin") or config.pluginmanager.has_plugin("django"):
        with contextlib.suppress(ImportError):
            from pytest_django import fixtures

            vars(fixtures)["_get_databases_for_setup"] = lambda _items: (None, None)
