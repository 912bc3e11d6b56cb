"""The cassettes of pytest's tests and fixtures."""

import os
from pathlib import Path

import pytest

from callsheet._cassette.names import FIXTURE_PREFIX, cassette_path


def folder(config: pytest.Config) -> Path:
    return Path(os.path.normpath(config.rootpath / config.getini("callsheet_dir")))


def from_root(config: pytest.Config, path: Path) -> str:
    return Path(os.path.relpath(path, config.rootpath)).as_posix()


def names_in_file(node: "pytest.Item | pytest.Collector") -> list[str]:
    """The class and function names. Unlike the node id, pytest-xdist's groups don't change them."""
    chain = node.listchain()
    files = [index for index, link in enumerate(chain) if isinstance(link, pytest.File)]
    return [link.name for link in chain[files[-1] + 1 :]] if files else []


def test_cassette(item: pytest.Item) -> Path:
    return cassette_path(folder(item.config), "::".join([from_root(item.config, item.path), *names_in_file(item)]))


def fixture_cassette(request: pytest.FixtureRequest, name: str) -> Path:
    """One for each session, package, module or class that the fixture is set up for."""
    node = request.node
    parameter = f"[{request.param_index}]" if hasattr(request, "param") else ""  # type: ignore[attr-defined]
    names = [*names_in_file(node), f"{FIXTURE_PREFIX}{name}{parameter}"]
    return cassette_path(folder(request.config), "::".join([from_root(request.config, node.path), *names]))
