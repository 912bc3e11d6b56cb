"""Goes on noting the values that the process makes only if the run has a test of ours, and adds pytest's own paths."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from pathlib import Path
from typing import Any

import pytest

from callsheet._origins import journal
from callsheet._origins.makers import watch
from callsheet._plugin.cassettes import asks_for_cassette
from callsheet._transports.patching.patches import wrapped


class Origins:
    def __init__(self, until_the_end: ExitStack) -> None:
        self._until_the_end = until_the_end

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not (any(map(asks_for_cassette, session.items)) or _may_open_a_cassette(session)):
            watch.stop_unless_needed()
            return
        watch.keep()
        for name in ("mktemp", "getbasetemp"):
            self._until_the_end.enter_context(wrapped(pytest.TempPathFactory, name, _noting))


def _may_open_a_cassette(session: pytest.Session) -> bool:
    """Whether any code has imported `use_cassette`, or a test's module or a conftest.py has imported the package."""
    package = sys.modules["callsheet"]
    if "use_cassette" in vars(package):
        return True
    modules = {getattr(item, "module", None) for item in session.items}
    conftests = [plugin for name, plugin in session.config.pluginmanager.list_name_plugin() if name.endswith(".py")]
    holders = [module for module in [*modules, *conftests] if module is not None]
    return any(value is package for module in holders for value in list(vars(module).values()))


def _noting(make_folder: Callable[..., Path]) -> Callable[..., Path]:
    @wraps(make_folder)
    def make_and_note(*args: Any, **kwargs: Any) -> Path:
        __tracebackhide__ = True
        folder = make_folder(*args, **kwargs)
        journal.paths.append((os.fspath(folder), None))
        return folder

    return make_and_note
