"""The user's Hypothesis settings, fitted to one fuzzed target."""

import hashlib
from collections.abc import Iterable
from functools import partial

from hypothesis import HealthCheck, Phase, Verbosity, settings
from hypothesis.database import ExampleDatabase

from callsheet import _settings


def settings_for(key: str, max_examples: int | None) -> settings:
    """`key` keeps this target's entries in Hypothesis's example database apart from others'."""
    profile = settings()
    phases = [phase for phase in profile.phases if phase is not Phase.explain]
    if max_examples == 0:
        phases = [phase for phase in phases if phase is Phase.shrink]
    database = profile.database
    if database is not None:
        database = _Drawer(database, key)
    verbosity = profile.verbosity
    if verbosity is Verbosity.normal:
        verbosity = Verbosity.quiet  # We write the report. A user who asked to see more still does.
    return settings(
        profile,
        max_examples=max_examples or profile.max_examples,  # Hypothesis refuses 0, so the phases say that.
        phases=phases,
        database=database,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
        print_blob=False,
        verbosity=verbosity,
    )


def key_for(*parts: object) -> str:
    """A key that tells fuzzed targets apart, and stays the same from run to run and while their code is edited."""
    test = _settings.current().test_id()
    return "\n".join([test, *map(_name, parts)])


def _name(function: object) -> str:
    if isinstance(function, str):
        return function
    while isinstance(function, partial):
        function = function.func
    module = getattr(function, "__module__", "")
    name = getattr(function, "__qualname__", type(function).__qualname__)
    code = getattr(function, "__code__", None)
    if code is not None and code.co_name == "<lambda>":
        # Two lambdas in one test have nothing but their code to go by.
        return f"{module}.{name} {code.co_names} {code.co_code.hex()}"
    return f"{module}.{name}"


class _Drawer(ExampleDatabase):
    """A part of the user's database. Hypothesis keys entries by test function, and every target shares ours."""

    def __init__(self, database: ExampleDatabase, key: str) -> None:
        super().__init__()
        self._database = database
        self._prefix = hashlib.sha256(key.encode("utf-8", "backslashreplace")).digest()

    def save(self, key: bytes, value: bytes) -> None:
        self._database.save(self._prefix + key, value)

    def fetch(self, key: bytes) -> Iterable[bytes]:
        return self._database.fetch(self._prefix + key)

    def delete(self, key: bytes, value: bytes) -> None:
        self._database.delete(self._prefix + key, value)
