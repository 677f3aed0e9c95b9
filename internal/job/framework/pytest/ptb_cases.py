"""Names a file's cases, and finds those that must stay together."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ptb_protocol import Case

CHECKOUT = os.environ.get("CI_PROJECT_DIR")

# The marks of pytest-dependency and pytest-order, which can refer to any case of the file.
FILE_MARKS = {"dependency", "order"}


def name_of(node_id: str) -> str:
    """A parameter may be a path in the checkout, whose place differs between nodes."""
    file, colons, rest = node_id.partition("::")
    return file + colons + (rest.replace(CHECKOUT + "/", "$CI_PROJECT_DIR/") if CHECKOUT else rest)


def serial_groups(item: pytest.Item) -> set[str]:
    """An empty name stands for the whole file."""
    groups = set()
    for mark in item.iter_markers():
        if mark.name in FILE_MARKS:
            groups.add("")
        elif mark.name == "incremental":
            owner = item.getparent(pytest.Class)
            groups.add(f"class {owner.name}" if owner else "")
        elif mark.name == "xdist_group":
            groups.add(f"xdist_group {mark.args[0] if mark.args else mark.kwargs.get('name', 'default')}")
    return groups


def describe_cases(items: list[pytest.Item]) -> list[Case]:
    """The items are those of one file. A case that is in several groups keeps the file whole."""
    groups = [serial_groups(item) for item in items]
    if any("" in own or len(own) > 1 for own in groups):
        groups = [{"file"}] * len(items)
    return [{"name": name_of(item.nodeid), "group": min(own, default="")} for item, own in zip(items, groups)]


def with_their_groups(names: list[str], items: list[pytest.Item]) -> set[str]:
    """Adds to some names of a file's cases the other members of their serial groups."""
    cases, wanted = describe_cases(items), set(names)
    groups = {case["group"] for case in cases if case["name"] in wanted} - {""}
    return wanted | {case["name"] for case in cases if case["group"] in groups}
