"""The pytest plugin. pytest loads it in every run, so it imports nothing heavy until a test asks for a cassette.

PYTEST_DONT_REWRITE
"""

import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

import pytest

from callsheet import _settings
from callsheet._plugin import options, places, serving
from callsheet._plugin.cassettes import Cassettes, asks_for_cassette
from callsheet._plugin.origins import Origins
from callsheet._plugin.summary import Summary
from callsheet._plugin.terminal import own_terminal
from callsheet._settings import OFFLINE_MODES
from callsheet._transports.patching.key import placeholder_key
from callsheet._wire.servers import KEY_VARIABLES

if TYPE_CHECKING:
    from callsheet._blocks.block import Run

_CASSETTES = pytest.StashKey[Cassettes]()
_SERVER = pytest.StashKey[serving.SharedServer]()
_KEY_HINT = (
    "callsheet: this makes an OpenAI client before any cassette is open. To replay without a key, "
    "set `callsheet_placeholder_key = true` in your pytest configuration."
)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_to(parser)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    replaying = early_config.known_args_namespace.callsheet in OFFLINE_MODES
    if replaying and early_config.getini("callsheet_placeholder_key"):
        stack = ExitStack()
        stack.enter_context(placeholder_key())
        early_config.add_cleanup(stack.close)
    try:
        return (yield)
    except Exception as error:
        if replaying and error.__cause__ and _is_for_want_of_a_key(str(error.__cause__)):
            error.__cause__.add_note(_KEY_HINT)
        raise


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if (
        report.failed
        and collector.config.option.callsheet in OFFLINE_MODES
        and _is_for_want_of_a_key(report.longreprtext)
    ):
        report.longrepr = f"{report.longreprtext}\n\n{_KEY_HINT}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    try:
        return (yield)
    except Exception as error:
        if (
            item.config.option.callsheet in OFFLINE_MODES
            and asks_for_cassette(item)
            and _is_for_want_of_a_key(str(error))
        ):
            error.add_note(_KEY_HINT)
        raise


def _is_for_want_of_a_key(error: str) -> bool:
    """Whether the text of an error is about the API key, while one of the key's variables is not set."""
    has_key = all(os.environ.get(variable) for variable in KEY_VARIABLES)
    return "OPENAI_API_KEY" in error and not has_key


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", options.MARKER_HELP)
    cassettes = Cassettes(config)
    config.stash[_CASSETTES] = cassettes
    server = config.stash[_SERVER] = serving.SharedServer()
    summary = Summary(config, cassettes)
    config.pluginmanager.register(cassettes, "callsheet-cassettes")
    config.pluginmanager.register(summary, "callsheet-summary")
    stack = ExitStack()
    terminal = stack.enter_context(own_terminal(config))
    settings = replace(
        options.settings_from(config),
        on_advice=summary.note_advice,
        on_gaps=summary.note_gaps,
        on_cassette=summary.note_opened,
        on_recorded=summary.note_recorded,
        on_changed=summary.note_changed,
        on_accepted=summary.note_accepted,
        on_edit=summary.note_edit,
        test_command=cassettes.test_command,
        test_id=cassettes.test_id,
        shared_base_url=lambda: server.base_url,
        uses_shared_server=lambda: cassettes.uses_fixture(serving.FIXTURE),
        module_cassettes=cassettes.folder_of_module,
        terminal=lambda: terminal,
        folders=places.folders_of_run(config),
    )
    stack.enter_context(_settings.applied(settings))
    config.pluginmanager.register(Origins(stack), "callsheet-origins")
    config.add_cleanup(stack.close)


@pytest.fixture
def _callsheet_move(request: pytest.FixtureRequest) -> None:
    """Under `accept`, looks for a test's vcrpy cassette, whose place other fixtures may choose."""
    __tracebackhide__ = True
    request.config.stash[_CASSETTES].move(request)


@pytest.fixture
def callsheet_run(request: pytest.FixtureRequest) -> "Run":
    """Replays or records this test's cassette, and gives its `Run`: `.history`, `.findings` and `.recorded_at`."""
    __tracebackhide__ = True
    return request.config.stash[_CASSETTES].run()


@pytest.fixture(scope="session")
def callsheet_base_url(pytestconfig: pytest.Config) -> Iterator[str]:
    """The address of a loopback server that answers for whichever block is open, for an app that outlives one test."""
    __tracebackhide__ = True
    server = pytestconfig.stash[_SERVER]
    pytestconfig.pluginmanager.register(server)
    try:
        with server.running() as base_url:
            yield base_url
    finally:
        pytestconfig.pluginmanager.unregister(server)
