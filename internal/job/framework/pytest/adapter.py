"""Runs the files that ptb names in one pytest session, and accounts for each.

pytest walks the project once, as in a plain run, so its own rules decide which files are tests.
But a file is imported only when it comes in a batch.
"""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections import Counter, defaultdict, deque
from functools import lru_cache
from json import dumps, loads
from os import getpid
from pathlib import Path
from time import CLOCK_MONOTONIC, clock_gettime
from typing import TYPE_CHECKING, Literal, TypedDict

import pytest

if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterator, Sequence

    from _pytest.nodes import Node
    from execnet import XSpec
    from xdist.workermanage import WorkerController

    Wrapper = Generator[None, object, None]


class Start(TypedDict):
    files: list[str]
    all: list[str]


class Event(TypedDict, total=False):
    event: str
    file: str
    case: str
    seconds: float
    text: str


class Batch(TypedDict):
    """What loading a batch has found."""

    endings: dict[str, Event]  # for each file, what to say once its cases have ended
    cases: list[tuple[str, str]]  # each one's node id and file
    remarks: list[Event]


def now() -> float:
    """Neither freezegun nor time-machine changes this clock."""
    return clock_gettime(CLOCK_MONOTONIC)


def drop_entry(variable: str, separator: str, entry: str) -> None:
    rest = separator.join(other for other in os.environ.pop(variable, "").split(separator) if other != entry)
    if rest:
        os.environ[variable] = rest


# The variables are removed, so that a pytest which a test starts is a plain one.
FOLDER = Path(os.environ.pop("PTB_ADAPTER"))
PROCESS = os.environ.pop("PTB_PYTEST_PROCESS")  # counts the node's processes, from 1
drop_entry("PYTHONPATH", os.pathsep, str(FOLDER))
drop_entry("PYTEST_PLUGINS", ",", __name__)

# The options by which pytest-split, pytest-shard and pytest-test-groups divide a suite, and pick a part.
DIVIDING_OPTIONS = {"--splits": "--group", "--num-shards": "--shard-id", "--test-group-count": "--test-group"}

USUAL_NAME = re.compile(r"(/test_[^/]*|_test)\.py$")

real_folder = lru_cache(maxsize=None)(os.path.realpath)


def identity(path: str | Path) -> str:
    """Links to folders are resolved. A link to a file is a test file of its own, as it is for pytest."""
    folder, name = os.path.split(path)
    return os.path.join(real_folder(folder), name)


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

    def ask(self) -> list[str]:
        self.say({"event": "next"})
        files: list[str] = loads(self.answers.readline()) if getpid() == self.owner else []
        return files

    def close(self) -> None:
        self.events.close()
        self.answers.close()


class Loader:
    """Limits pytest's collection to one batch at a time."""

    def __init__(self, announce: Callable[[Event], None]) -> None:
        self.announce, self.home = announce, os.getcwd()
        self.start: Start = loads((FOLDER / "start.json").read_bytes())
        self.found: dict[str, list[pytest.Item | pytest.Collector]] = {}  # by identity, in pytest's order
        self.walked = False
        self.walk_failed = False
        self.loading: str | None = None
        self.take(self.start["files"])

    def take(self, files: list[str]) -> None:
        self.files = files
        self.wanted = {identity(file): file for file in files}
        self.seconds: dict[str, float] = defaultdict(float)
        self.broken: set[str] = set()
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
        self.seconds[file] += now() - began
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
        config, keys = session.config, [key for key in self.found if key in self.wanted]
        session.items = [item for key in keys for node in self.found[key] for item in self.load(self.wanted[key], node)]
        config.hook.pytest_collection_modifyitems(session=session, config=config, items=session.items)
        terminal = config.pluginmanager.get_plugin("terminalreporter")  # it would print a heading for each batch
        config.pluginmanager.subset_hook_caller("pytest_collection_finish", [terminal])(session=session)
        session.testscollected += len(session.items)
        return True

    def describe(self, items: list[pytest.Item]) -> Batch:
        batch: Batch = {"endings": {}, "cases": [(item.nodeid, self.owner(item)) for item in items], "remarks": []}
        for file in self.files:
            kind = "finished" if identity(file) in self.found else "ignored"
            if text := self.fault(file):
                kind = "broken"
                batch["remarks"].append({"event": "failure", "text": text})
            batch["endings"][file] = {"event": kind, "file": file, "seconds": self.seconds[file]}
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

    def short(self, *paths: str) -> str:
        more = f" and {len(paths) - 3} more" if len(paths) > 3 else ""
        return ", ".join(os.path.relpath(path, self.home) if os.path.isabs(path) else path for path in paths[:3]) + more

    def owner(self, item: pytest.Item) -> str:
        """A plugin may have added the item after its file was loaded."""
        return self.owners.get(id(item)) or self.wanted.get(identity(item.path), str(item.path))

    def describe_first(self, items: list[pytest.Item]) -> Batch:
        """Also says where the job's files differ from those that pytest has found."""
        batch, listed = self.describe(items), {identity(file) for file in self.start["all"]}
        for key, nodes in self.found.items():
            if key not in listed and may_have_cases(nodes):
                batch["remarks"].append({"event": "unlisted", "file": key})
        # The usual glob often matches more than pytest's configuration does, but any other file was named on purpose.
        ignored = sorted(key for key in listed - self.found.keys() if not USUAL_NAME.search(key))
        if ignored and not self.walk_failed:
            text = (
                f"the job names {self.short(*ignored)}, which pytest's options or configuration leave out; "
                "if that is meant, add them to --exclude, and if not, check testpaths and python_files"
            )
            batch["remarks"].append({"event": "warning", "text": text})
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


class Account:
    """Tells ptb of each case, and of each file once all of its cases have ended."""

    def __init__(self, pipes: Pipes) -> None:
        self.say = pipes.say
        self.endings: dict[str, Event] = {}
        self.waiting: dict[str, deque[str]] = defaultdict(deque)  # the files of each node id, which may be repeated
        self.left: Counter[str] = Counter()
        self.began: dict[str, float] = {}
        self.outcomes: dict[str, str] = {}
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
            self.say({"event": "began", "file": self.waiting[case][0], "case": case})
            self.began[case] = now() - self.boot

    def end(self, case: str) -> None:
        if not self.waiting[case]:
            return
        file, ended = self.waiting[case].popleft(), now() - self.boot
        seconds = max(0.0, ended - self.began.pop(case, ended))
        self.say({"event": self.outcomes.pop(case, "skipped"), "file": file, "case": case, "seconds": seconds})
        self.left[file] -= 1
        if ending := self.endings.get(file):
            ending["seconds"] += seconds
            if not self.left[file]:
                self.say(ending)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and not hasattr(report, "wasxfail"):
            self.outcomes[report.nodeid] = "failed"
        elif report.passed and report.when == "call":
            self.outcomes.setdefault(report.nodeid, "passed")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> Wrapper:
        boot, began = self.boot, now()
        yield
        if request.scope == "session":
            self.boot = boot + now() - began


class WarmLoop:
    """Takes the place of pytest's loop over the cases, and asks for more when they run out."""

    def __init__(self, pipes: Pipes, loader: Loader, account: Account) -> None:
        self.pipes, self.loader, self.account = pipes, loader, account
        self.last: pytest.Item | None = None

    def run(self, session: pytest.Session) -> None:
        set_up_all_django_databases(session.config)
        hide_progress(session.config)
        surroundings = Surroundings(session.startpath)
        items, everything = list(session.items), session.items
        self.account.open(self.loader.describe_first(items))
        while True:
            self.run_batch(session, items)
            files = self.pipes.ask()
            if not files:
                self.tear_down(None)
                return
            self.loader.take(files)
            with surroundings.restored():
                session.config.hook.pytest_collection(session=session)
            items, session.items = session.items, everything
            everything.extend(items)
            self.account.open(self.loader.describe(items))

    def run_batch(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        stop_if_asked(session)
        if not items:
            return
        self.tear_down(items[0])
        for item, following in zip(items, [*items[1:], neighbour(items[-1])]):
            stop_if_asked(session)
            case = item.nodeid
            self.account.begin(case)
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            self.account.end(case)
        self.last = items[-1]
        stop_if_asked(session)

    def tear_down(self, following: pytest.Item | None) -> None:
        """Ends the fixtures that the last batch left standing, except those that the following case shares."""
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


class OtherLoop:
    """Follows one batch through another plugin's loop, such as that of pytest-xdist."""

    def __init__(self, account: Account) -> None:
        self.account = account

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.account.begin(nodeid)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when not in ("setup", "call"):  # the teardown, or the report of a worker's crash
            self.account.end(report.nodeid)


class Main:
    """The adapter in the process that ptb has started."""

    def __init__(self, config: pytest.Config) -> None:
        self.pipes = Pipes()
        self.loader, self.account = Loader(self.pipes.say), Account(self.pipes)
        config.add_cleanup(self.pipes.close)
        if reason := refusal(config):
            self.pipes.say({"event": "refused", "text": reason})
            raise pytest.UsageError(reason)
        if report := config.getoption("xmlpath", None):
            self.pipes.say({"event": "report", "file": os.path.abspath(os.path.expanduser(os.path.expandvars(report)))})
        config.pluginmanager.register(self.loader)
        config.pluginmanager.register(self.account)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, config: pytest.Config, specs: Sequence[XSpec]) -> None:
        self.pipes.say({"event": "one_batch", "text": "pytest-xdist starts workers of its own"})
        plugins = ",".join(filter(None, [os.environ.get("PYTEST_PLUGINS"), __name__]))
        for spec in specs:
            spec.env.update(PTB_ADAPTER=str(FOLDER), PTB_PYTEST_PROCESS=PROCESS, PYTEST_PLUGINS=plugins)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: WorkerController) -> None:
        # One worker's word is enough, since pytest-xdist fails if they find different cases.
        if not self.account.endings:
            self.account.open(loads((FOLDER / f"{node.gateway.id}.json").read_bytes()))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Literal[True] | None:
        plugins = session.config.pluginmanager
        if not plugins.has_plugin("dsession"):  # pytest-xdist's
            other = self.other_loop(session.config)
            if other is None:
                WarmLoop(self.pipes, self.loader, self.account).run(session)
                return True
            self.pipes.say({"event": "one_batch", "text": f"{other} has a pytest_runtestloop of its own"})
            self.account.open(self.loader.describe_first(session.items))
        plugins.register(OtherLoop(self.account))
        return None

    def other_loop(self, config: pytest.Config) -> str | None:
        for hook in config.hook.pytest_runtestloop.get_hookimpls():
            wraps = hook.hookwrapper or getattr(hook, "wrapper", False)
            if not wraps and hook.plugin is not self and hook.plugin_name != "main":
                return str(hook.function.__module__)
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        limit = session.config.getoption("maxfail")
        if limit and session.testsfailed >= limit:
            self.pipes.say({"event": "halted", "text": "pytest's -x" if limit == 1 else f"pytest's --maxfail={limit}"})
        elif reason := session.shouldfail or session.shouldstop:
            self.pipes.say({"event": "halted", "text": f"pytest ({reason})"})
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:  # ptb judges that for the whole run
            session.exitstatus = pytest.ExitCode.OK


def refusal(config: pytest.Config) -> str | None:
    try:
        (FOLDER / "taken").touch(exist_ok=False)
    except FileExistsError:
        return "the command starts pytest more than once; give each one a call of ptb with a --group of its own"
    if config.getoption("collectonly") or config.getoption("setuponly", False):
        return "with --collect-only, --setup-only or --setup-plan, pytest runs no test; run that command without ptb"
    for count, part in DIVIDING_OPTIONS.items():
        if config.getoption(count, None) not in (None, 1) and config.getoption(part, None) is not None:
            return (
                f"{count} would drop cases that no other node runs; remove it and {part}, since ptb divides the tests"
            )
    return None


class XdistWorker:
    """The adapter in a worker of pytest-xdist, which leaves what it has loaded in a file for the main process."""

    def __init__(self, config: pytest.Config, name: str) -> None:
        self.loader, self.path = Loader(lambda _event: None), FOLDER / f"{name}.json"
        config.pluginmanager.register(self.loader)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.path.write_bytes(dumps(self.loader.describe_first(session.items)).encode())


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Wrapper:
    if PROCESS != "1":  # pytest-cov starts in this hook, and would erase the data of the node's earlier processes
        early_config.known_args_namespace.cov_append = True
    yield


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    config.option.continue_on_collection_errors = True
    worker = getattr(config, "workerinput", None)
    config.pluginmanager.register(XdistWorker(config, worker["workerid"]) if worker else Main(config))
