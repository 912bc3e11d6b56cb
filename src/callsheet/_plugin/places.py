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
    return PytestFolders(config.rootpath, invocation, invocation / basetemp if basetemp else None)


def relative(path: Path, start: Path) -> Path:
    """The way from one absolute path to another.

    `os.path.relpath` would do, but detectors of blocking calls forbid it, and this may run on the app's event loop.
    """
    for steps_up, ancestor in enumerate([start, *start.parents]):
        if path.is_relative_to(ancestor):
            return Path(*[os.pardir] * steps_up, path.relative_to(ancestor))
    return path  # It is on another drive.


def from_root(config: pytest.Config, path: Path) -> str:
    return relative(path, config.rootpath).as_posix()


def names_in_file(node: "pytest.Item | pytest.Collector") -> list[str]:
    """The class and function names. Unlike the node id, pytest-xdist's groups don't change them."""
    chain = node.listchain()
    files = [index for index, link in enumerate(chain) if isinstance(link, pytest.File)]
    return [link.name for link in chain[files[-1] + 1 :]] if files else []


def test_cassette(item: pytest.Item) -> Path:
    return cassette_path(folder(item.config), "::".join([from_root(item.config, item.path), *names_in_file(item)]))


def fixture_cassette(fixture: "pytest.FixtureDef[Any]", request: pytest.FixtureRequest, item: pytest.Item) -> Path:
    """One for each module or class that the fixture is set up for, and for each parameter that it depends on."""
    known = internals.definitions(item)
    overridden = list(known.get(fixture.argname, ())).index(fixture) if fixture in known.get(fixture.argname, ()) else 0
    name = f"{FIXTURE_PREFIX}{fixture.argname}{f'+{overridden}' if overridden else ''}"
    depends_on = [fixture.argname]
    for each in depends_on:
        depends_on += sorted(
            {argument for found in known.get(each, ()) for argument in found.argnames} - set(depends_on)
        )
    if spec := getattr(item, "callspec", None):
        # An index alone would not tell two tests' own lists of parameters apart.
        values = [
            spec.params[each] if isinstance(spec.params[each], str | int) else spec.indices[each]
            for each in depends_on
            if each in spec.params
        ]
        name += f"[{'-'.join(map(str, values))}]" if values else ""
    # The session is everyone's, so there a fixture goes by the place of its definition.
    owner = (
        internals.place_of_definition(fixture)
        if request.scope == "session"
        else "::".join([from_root(item.config, request.node.path), *names_in_file(request.node)])
    )
    return cassette_path(folder(item.config), f"{owner}::{name}")
