"""The only code that reads what pytest does not publish.

With a default in place of a name that has gone, a fixture would quietly get another cassette, or go live. So a test
that asks for a cassette fails instead, and says why.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import pytest

Definitions = Mapping[str, Sequence["pytest.FixtureDef[Any]"]]


def definitions(item: pytest.Item) -> Definitions:
    """The fixtures that a test uses: for each name, the one that counts last, after those that it overrides."""
    __tracebackhide__ = True
    if not hasattr(item, "fixturenames"):
        return {}  # Another plugin's kind of test may take no fixtures.
    found: Definitions = _read(_read(item, "_fixtureinfo"), "name2fixturedefs")
    return found


def is_autouse(fixture: "pytest.FixtureDef[Any]") -> bool:
    __tracebackhide__ = True
    return bool(_read(fixture, "_autouse"))


def place_of_definition(fixture: "pytest.FixtureDef[Any]") -> str:
    """The node id of the folder, module or class that defines a fixture. It is empty for a plugin's."""
    __tracebackhide__ = True
    return str(_read(fixture, "baseid"))


def parameters(item: pytest.Item) -> dict[str, tuple[object, int]]:
    """The value of each, and its index in its list. Only a parametrised test has a `callspec`."""
    __tracebackhide__ = True
    callspec = getattr(item, "callspec", None)
    if callspec is None:
        return {}
    indices = _read(callspec, "indices")
    return {name: (value, indices.get(name)) for name, value in _read(callspec, "params").items()}


def check(item: pytest.Item) -> None:
    """Fail a test before any of its fixtures runs, if one of these names has gone."""
    __tracebackhide__ = True
    for fixtures in definitions(item).values():
        for fixture in fixtures:
            is_autouse(fixture)
            place_of_definition(fixture)


def _read(holder: object, name: str) -> Any:
    __tracebackhide__ = True
    if not hasattr(holder, name):
        pytest.fail(
            f"callsheet can't give this test a cassette on pytest {pytest.__version__}: "
            f"{type(holder).__name__} has no `{name}`, which it needs to find the cassettes of fixtures.\n"
            "  Fix: upgrade callsheet, or go back to an earlier pytest.",
            pytrace=False,
        )
    return getattr(holder, name)
