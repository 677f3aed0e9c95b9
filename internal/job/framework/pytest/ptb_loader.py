"""Loads test files a batch at a time.

pytest walks the project once, as in a plain run, so its own rules decide which files are tests.
But a file is imported only when it comes in a batch.
"""

from __future__ import annotations

import os
from collections import defaultdict
from functools import lru_cache
from json import loads
from typing import TYPE_CHECKING, TypedDict

import pytest

from ptb_cases import name_of, with_their_groups
from ptb_protocol import FOLDER, Event, Start, now

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from pathlib import Path


class Batch(TypedDict):
    """What loading a batch has found."""

    endings: dict[str, Event]  # for each file, what to say once its cases have ended
    cases: list[tuple[str, str]]  # each one's node id and file
    remarks: list[Event]


real_folder = lru_cache(maxsize=None)(os.path.realpath)


def identity(path: str | Path) -> str:
    """Links to folders are resolved. A link to a file is a test file of its own, as it is for pytest."""
    folder, name = os.path.split(path)
    return os.path.join(real_folder(folder), name)


class Loader:
    """Limits pytest's collection to one batch at a time."""

    def __init__(self, announce: Callable[[Event], None]) -> None:
        self.announce, self.home = announce, os.getcwd()
        self.start: Start = loads((FOLDER / "start.json").read_bytes())
        self.found: dict[str, list[pytest.Item | pytest.Collector]] = {}  # by identity, in pytest's order
        self.walked = False
        self.walk_failed = False
        self.loading: str | None = None
        self.broken: set[str] = set()
        # A file that was cut can come again. It isn't collected twice, since its parameters may come from an iterator.
        self.selected: dict[str, list[pytest.Item]] = {}
        self.load_seconds: dict[str, float] = defaultdict(float)
        self.take(self.start["files"])

    def take(self, files: list[str]) -> None:
        self.files = files
        self.wanted = {identity(file): file for file in files}
        self.again = [file for file in files if file in self.selected]
        self.owners: dict[int, str] = {}  # by id() of an item, since items with one node id hash alike

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        # No hook can keep a file's collector without running it, so this wraps the method that descends the tree.
        self.expand = session.genitems
        session.genitems = self.visit  # type: ignore[method-assign]

    def visit(self, node: pytest.Item | pytest.Collector) -> Iterator[pytest.Item]:
        is_folder = isinstance(node, pytest.Package) or node.getparent(pytest.File) is None
        if self.loading or (is_folder and isinstance(node, pytest.Collector)):
            yield from self.expand(node)
            return
        key = identity(node.path)
        self.found.setdefault(key, []).append(node)
        if key in self.wanted:
            yield from self.load(self.wanted[key], node)

    def load(self, file: str, node: pytest.Item | pytest.Collector) -> list[pytest.Item]:
        self.announce({"event": "began", "file": file})
        self.loading, began = file, now()
        items = list(self.expand(node))
        self.loading = None
        self.load_seconds[file] += now() - began
        self.owners.update((id(item), file) for item in items)
        return items

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and self.loading:
            self.broken.add(self.loading)
        elif report.failed:
            self.walk_failed = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool | None:
        """Loads a later batch. That happens inside this hook so that the warning filters apply."""
        if not self.walked:
            self.walked = True
            return None
        config = session.config
        keys = [key for key in self.found if key in self.wanted and self.wanted[key] not in self.selected]
        session.items = [item for key in keys for node in self.found[key] for item in self.load(self.wanted[key], node)]
        config.hook.pytest_collection_modifyitems(session=session, config=config, items=session.items)
        for file in self.again:
            session.items.extend(self.selected[file])
            self.owners.update((id(item), file) for item in self.selected[file])
        terminal = config.pluginmanager.get_plugin("terminalreporter")  # it would print a heading for each batch
        config.pluginmanager.subset_hook_caller("pytest_collection_finish", [terminal])(session=session)
        return True

    def remember(self, items: list[pytest.Item]) -> None:
        """Takes the batch's cases, once other plugins have selected and ordered them."""
        self.selected.update((file, []) for file in self.files)
        for item in items:
            if self.owner(item) in self.selected:
                self.selected[self.owner(item)].append(item)

    def narrow(self, items: list[pytest.Item]) -> None:
        """Removes the cases that a retry leaves out, for a loop that can't ask ptb before each."""
        self.remember(items)
        only = {file: with_their_groups(names, self.selected[file]) for file, names in self.start["only"].items()}
        items[:] = [i for i in items if self.owner(i) not in only or name_of(i.nodeid) in only[self.owner(i)]]

    def describe(self, items: list[pytest.Item]) -> Batch:
        batch: Batch = {"endings": {}, "cases": [(item.nodeid, self.owner(item)) for item in items], "remarks": []}
        for file in self.files:
            kind = "finished" if identity(file) in self.found else "ignored"
            if text := self.fault(file):
                kind = "broken"
                batch["remarks"].append({"event": "failure", "text": text})
            seconds = 0.0 if file in self.again else self.load_seconds[file]
            batch["endings"][file] = {"event": kind, "file": file, "seconds": seconds}
        return batch

    def fault(self, file: str) -> str | None:
        if file in self.broken:
            return f"pytest couldn't load {self.short(file)}"
        if identity(file) in self.found:
            return None
        if self.walk_failed:
            return "pytest couldn't search a folder for tests; look for an error in a conftest.py in its output"
        if not (os.path.isabs(file) and os.path.isfile(file)):
            return f"{self.short(file)} isn't a file; with --framework pytest, list files, and not folders or cases"
        return None

    def short(self, path: str) -> str:
        return os.path.relpath(path, self.home) if os.path.isabs(path) else path

    def owner(self, item: pytest.Item) -> str:
        """A plugin may have added the item after its file was loaded."""
        return self.owners.get(id(item)) or self.wanted.get(identity(item.path), str(item.path))

    def describe_first(self, items: list[pytest.Item]) -> Batch:
        """Also names the files that pytest has found and the job lacks."""
        batch, listed = self.describe(items), {identity(file) for file in self.start["all"]}
        for key, nodes in self.found.items():
            if key not in listed and may_have_cases(nodes):
                batch["remarks"].append({"event": "unlisted", "file": key})
        return batch


def may_have_cases(nodes: list[pytest.Item | pytest.Collector]) -> bool:
    """A test module isn't imported to find out, since it may be another job's.

    pytest also looks for doctests in files such as test-requirements.txt, which mostly have none.
    """
    if any(isinstance(node, pytest.Item) or type(node) is pytest.Module for node in nodes):
        return True
    try:
        return any(list(node.collect()) for node in nodes if isinstance(node, pytest.Collector))
    except (Exception, pytest.skip.Exception, pytest.fail.Exception):
        return True
