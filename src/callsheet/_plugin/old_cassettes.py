"""The vcrpy cassettes of a test that has no cassette of ours yet, and how it leaves a module that is marked `vcr`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from hashlib import md5
from pathlib import Path
from typing import Any

import pytest

from callsheet._cassette.names import spellings_in_vcrpy

_FORBIDDEN_IN_NAMES = str.maketrans(dict.fromkeys("<>?%*:|\"'/\\", "-"))
_LONGEST_NAME = 255 - len(".yaml")
_USUAL_FOLDERS = ("cassettes", "vcr_cassettes", "fixtures/cassettes", "fixtures/vcr_cassettes")
_OPEN_VCRPY_CASSETTES = ("vcr", "_vcr_marker")
"""The autouse fixtures of pytest-recording and of pytest-vcr. Under another name, the block refuses to open."""


def leave_vcrpy(item: pytest.Item) -> None:
    """Where a test has both markers, the nearer one counts, and it must be ours."""
    names = getattr(item, "fixturenames", [])
    for node in reversed(item.listchain()):
        markers = {marker.name for marker in node.own_markers}
        if "vcr" in markers:
            raise ValueError(
                "two recorders can't share a test. Remove the `vcr` marker, and run pytest with "
                "--callsheet=accept to move the old cassette."
            )
        if "callsheet" in markers or "callsheet_run" in names:
            break
    if item.get_closest_marker("vcr") and isinstance(item, pytest.Function):
        item.fixturenames = [name for name in names if name not in _OPEN_VCRPY_CASSETTES]


def find(item: pytest.Item, request: pytest.FixtureRequest | None) -> list[Path]:
    """Its own cassette, and then those that its `vcr` markers add. Without a `request`, no fixture is asked."""
    folders = list(_folders(item, request))
    names = list(_names(item, request))
    own = (path for folder in folders for name in names for path in spellings_in_vcrpy(folder / name))
    extras = [str(name) for marker in item.iter_markers("vcr") for name in marker.args]
    found = [_first_file(own), *(_first_file(folder / name for folder in folders) for name in extras)]
    return list(dict.fromkeys(path for path in found if path))


def _first_file(paths: Iterator[Path]) -> Path | None:
    return next(filter(os.path.isfile, paths), None)


def _folders(item: pytest.Item, request: pytest.FixtureRequest | None) -> Iterator[Path]:
    configs = [*(marker.kwargs for marker in item.iter_markers("vcr")), _fixture(request, "vcr_config")]
    chosen = [config.get("cassette_library_dir") for config in configs if isinstance(config, dict)]
    for folder in [*chosen, _fixture(request, "vcr_cassette_dir")]:
        if isinstance(folder, str | os.PathLike):
            yield item.config.invocation_params.dir / folder
    for parent in item.path.parents:
        for name in _USUAL_FOLDERS:
            yield from (parent / name / item.path.stem, parent / name)
        if parent == item.config.rootpath or not parent.is_relative_to(item.config.rootpath):
            break
    yield item.path.parent


def _names(item: pytest.Item, request: pytest.FixtureRequest | None) -> Iterator[str]:
    marker = item.get_closest_marker("default_cassette")
    chosen = [_fixture(request, "default_cassette_name"), _fixture(request, "vcr_cassette_name")]
    yield from (str(name) for name in [*(marker.args if marker else ()), *chosen] if name)
    if marker:
        return

    test_class = getattr(item, "cls", None)
    name = f"{test_class.__name__}.{item.name}" if test_class else item.name
    rewritten = name.translate(_FORBIDDEN_IN_NAMES)
    if len(rewritten) > _LONGEST_NAME:
        digest = md5(rewritten.encode(), usedforsecurity=False).hexdigest()
        rewritten = f"{rewritten[: _LONGEST_NAME - len(digest) - 3]}...{digest}"
    yield from (rewritten, name, f"{item.path.stem}.{rewritten}")


def _fixture(request: pytest.FixtureRequest | None, name: str) -> Any:
    if request is not None:
        with suppress(pytest.FixtureLookupError):
            return request.getfixturevalue(name)
    return None
