"""The user's Hypothesis settings, fitted to one fuzzed target."""

import hashlib
from collections.abc import Iterable
from functools import partial

from hypothesis import HealthCheck, Phase, Verbosity, given, settings
from hypothesis import strategies as st
from hypothesis.database import ExampleDatabase

from callsheet import _settings

_SEED = b"the grounded search's seed"
ENDLESS = 10**9
"""As `max_examples`, for a search that the clock ends."""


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


def seed_for(profile: settings) -> bytes:
    """A seed that follows Hypothesis's own. It is saved until `forget_seed`, so a search that failed is run again."""
    database = profile.database if Phase.reuse in profile.phases else None
    saved = sorted(database.fetch(_SEED)) if database is not None else []
    if saved:
        return saved[0]
    drawn = []

    # The first example is always the simplest.
    @settings(profile, max_examples=3, phases=[Phase.generate], database=None, verbosity=Verbosity.quiet)
    @given(st.binary(min_size=8, max_size=8))
    def draw(seed: bytes) -> None:
        drawn.append(seed)

    draw()
    seed = b"".join(drawn)
    if database is not None:
        database.save(_SEED, seed)
    return seed


def forget_seed(profile: settings) -> None:
    if profile.database is not None:
        for seed in list(profile.database.fetch(_SEED)):
            profile.database.delete(_SEED, seed)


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
