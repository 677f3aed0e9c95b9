"""Keeps what fixtures do to the process from the imports of a later batch."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path


class Surroundings:
    """The folder, the environment and sys.path in which test files are imported.

    A plain run imports every file before a fixture or a test can change these. So a later batch is loaded with them
    as the last loading left them. What its imports change then stays, unless a fixture has changed the same thing.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.variables, self.path = folder, dict(os.environ), list(sys.path)

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        folder = os.open(".", getattr(os, "O_PATH", os.O_RDONLY))  # a test may have removed the current folder
        changed = {name: os.environ.get(name) for name, _ in os.environ.items() ^ self.variables.items()}
        path, earlier_path = list(sys.path), self.path
        os.chdir(self.folder)
        set_variables({name: self.variables.get(name) for name in changed})
        sys.path[:] = earlier_path
        try:
            yield
        finally:
            self.variables, self.path = dict(os.environ), list(sys.path)
            os.chdir(folder)
            os.close(folder)
            set_variables(changed)
            sys.path[:] = merged_path(earlier_path, path, self.path)


def set_variables(values: dict[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def merged_path(base: list[str], of_tests: list[str], of_imports: list[str]) -> list[str]:
    """Gives the tests' sys.path the entries that imports have put before or after those of the base."""
    if of_tests == base:
        return of_imports
    start = next((i for i, entry in enumerate(of_tests) if entry in base), 0)  # a fixture's entries stay in front
    end = max((i for i, entry in enumerate(of_imports) if entry in base), default=0)
    before, after = ([entry for entry in part if entry not in base] for part in (of_imports[:end], of_imports[end:]))
    return [*of_tests[:start], *before, *of_tests[start:], *after]
