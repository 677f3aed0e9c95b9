"""What the adapter and ptb say to each other."""

from __future__ import annotations

import os
from json import dumps, loads
from os import getpid
from pathlib import Path
from time import CLOCK_MONOTONIC, clock_gettime
from typing import TypedDict

FOLDER = Path(os.environ["PTB_ADAPTER"])


class Start(TypedDict):
    files: list[str]
    all: list[str]
    steered: bool
    only: dict[str, list[str]]


class Case(TypedDict):
    name: str
    group: str


class Event(TypedDict, total=False):
    event: str
    file: str
    case: str
    seconds: float
    text: str
    cases: list[Case]


def now() -> float:
    """Neither freezegun nor time-machine changes this clock."""
    return clock_gettime(CLOCK_MONOTONIC)


class Pipes:
    """The line to ptb. A copy of this process that a test has forked doesn't use it."""

    def __init__(self) -> None:
        self.events = (FOLDER / "events").open("wb")
        self.answers = (FOLDER / "answers").open("rb")
        self.owner = getpid()

    def say(self, event: Event) -> None:
        if getpid() == self.owner:
            self.events.write(dumps(event).encode() + b"\n")
            self.events.flush()

    def ask(self, question: Event) -> list[str]:
        self.say(question)
        answer: list[str] = loads(self.answers.readline()) if getpid() == self.owner else []
        return answer

    def close(self) -> None:
        self.events.close()
        self.answers.close()
