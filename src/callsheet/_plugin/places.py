"""The folders of a pytest run, and the cassettes of its tests and fixtures."""

import os
from pathlib import Path
from typing import Any

import pytest

from callsheet._cassette.names import FIXTURE_PREFIX, cassette_path
from callsheet._plugin import internals
from callsheet._settings import PytestFolders


def folder(config: pytest.Config) -> Path:
    return Path(os.path.normpath(config.rootpath / config.getini("callsheet_dir")))


def folders_of_run(config: pytest.Config) -> PytestFolders:
    invocation = config.invocation_params.dir
    basetemp = config.getoption("basetemp")
    temporary = invocation / basetemp if basetemp else None
    return PytestFolders(config.rootpath, invocation, temporary)


def relative(path: Path, start: Path) -> Path:
    """The way from one absolute path to another.

    `os.path.relpath` would do, but detectors of blocking calls forbid it, and this may run on the app's event loop.
    """
    for steps_up, ancestor in enumerate([start, *start.parents]):
        if path.is_relative_to(ancestor):
            way_up = [os.pardir] * steps_up
            return Path(*way_up, path.relative_to(ancestor))
    return path  # It is on another drive.


def from_root(config: pytest.Config, path: Path) -> str:
    return relative(path, config.rootpath).as_posix()


def names_in_file(node: "pytest.Item | pytest.Collector") -> list[str]:
    """The class and function names. Unlike the node id, pytest-xdist's groups don't change them."""
    chain = node.listchain()
    files = [index for index, link in enumerate(chain) if isinstance(link, pytest.File)]
    if not files:
        return []
    return [link.name for link in chain[files[-1] + 1 :]]


def _id_from_root(node: "pytest.Item | pytest.Collector") -> str:
    return "::".join([from_root(node.config, node.path), *names_in_file(node)])


def test_cassette(item: pytest.Item) -> Path:
    return cassette_path(folder(item.config), _id_from_root(item))


def fixture_cassette(fixture: "pytest.FixtureDef[Any]", request: pytest.FixtureRequest, item: pytest.Item) -> Path:
    """One for each module or class that the fixture is set up for, and for each parameter that it depends on."""
    definitions = internals.definitions(item)
    name = f"{FIXTURE_PREFIX}{fixture.argname}"
    namesakes = list(definitions.get(fixture.argname, ()))
    if fixture in namesakes[1:]:  # It overrides another fixture of the same name.
        name += f"+{namesakes.index(fixture)}"
    parameters = _parameters(item, _with_dependencies(fixture.argname, definitions))
    if parameters:
        name += f"[{'-'.join(parameters)}]"
    if request.scope == "session":
        # The session has no file of its own, so the fixture goes by the place of its definition.
        owner = internals.place_of_definition(fixture)
    else:
        owner = _id_from_root(request.node)
    return cassette_path(folder(item.config), f"{owner}::{name}")


def _with_dependencies(name: str, definitions: internals.Definitions) -> list[str]:
    """A fixture's name, then those of all that it depends on, the nearest first."""
    names = [name]
    for known in names:  # The list grows as it is read.
        arguments = {argument for fixture in definitions.get(known, ()) for argument in fixture.argnames}
        names.extend(sorted(arguments - set(names)))
    return names


def _parameters(item: pytest.Item, names: list[str]) -> list[str]:
    """How a file's name spells the parameter that `item` has for each of `names`, where it has one."""
    parameters = internals.parameters(item)
    found = (parameters[name] for name in names if name in parameters)
    # The value is better than its index, which would not tell two tests' own lists of parameters apart.
    return [str(value if isinstance(value, str | int) else index) for value, index in found]
