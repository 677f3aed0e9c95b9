"""Runs the files that ptb names in one pytest session. This file joins the adapter's parts to pytest."""

from __future__ import annotations

import os
from json import dumps, loads
from typing import TYPE_CHECKING, Literal

import pytest

from ptb_account import Account
from ptb_loader import Loader
from ptb_loop import WarmLoop
from ptb_protocol import FOLDER, Pipes
from ptb_verdict import SharedFixtures, Verdict

if TYPE_CHECKING:
    from collections.abc import Generator, Sequence

    from execnet import XSpec
    from pluggy import Result
    from xdist.workermanage import WorkerController

    Wrapper = Generator[None, object, None]


def drop_entry(variable: str, separator: str, entry: str) -> None:
    rest = separator.join(other for other in os.environ.pop(variable, "").split(separator) if other != entry)
    if rest:
        os.environ[variable] = rest


# The variables are removed, so that a pytest which a test starts is a plain one.
del os.environ["PTB_ADAPTER"]
PROCESS = os.environ.pop("PTB_PYTEST_PROCESS")  # counts the node's processes, from 1
drop_entry("PYTHONPATH", os.pathsep, str(FOLDER))
drop_entry("PYTEST_PLUGINS", ",", __name__)

# The options by which pytest-split, pytest-shard and pytest-test-groups divide a suite, and pick a part.
DIVIDING_OPTIONS = {"--splits": "--group", "--num-shards": "--shard-id", "--test-group-count": "--test-group"}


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
        self.verdict = Verdict()
        if reason := refusal(config):
            self.pipes.say({"event": "refused", "text": reason})
            self.pipes.close()
            raise pytest.UsageError(reason)
        if report := config.getoption("xmlpath", None):
            self.pipes.say({"event": "report", "file": os.path.abspath(os.path.expanduser(os.path.expandvars(report)))})
        config.pluginmanager.register(self.loader)
        config.pluginmanager.register(self.account)
        config.pluginmanager.register(self.verdict)

    def close(self, code: int) -> None:
        if self.verdict.is_clean(code):
            self.pipes.say({"event": "clean"})
        self.pipes.close()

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
            self.loader.narrow(session.items)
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
        self.loader.narrow(session.items)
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
    config.pluginmanager.register(XdistWorker(config, worker["workerid"]) if worker else Main(config), "ptb")
    config.pluginmanager.register(SharedFixtures())


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Result[int], None]:
    """This hook surrounds all others, so it also sees an error in the last of them."""
    outcome = yield
    adapter = config.pluginmanager.get_plugin("ptb")
    if isinstance(adapter, Main):
        adapter.close(pytest.ExitCode.INTERNAL_ERROR if outcome.excinfo else outcome.get_result())
