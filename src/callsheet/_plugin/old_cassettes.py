"""The vcrpy cassettes of a test that has no cassette of ours yet, and how it leaves a module that is marked `vcr`."""

import json
import os
from collections import ChainMap
from collections.abc import Iterator
from contextlib import suppress
from hashlib import md5
from pathlib import Path
from typing import Any

import pytest

from callsheet._cassette.names import spellings_in_vcrpy
from callsheet._cassette.old_cassettes import OldCassettes

_MARKERS = {"vcr", "callsheet"}
_FORBIDDEN_IN_NAMES = str.maketrans(dict.fromkeys("<>?%*:|\"'/\\", "-"))
_LONGEST_NAME = 255 - len(".yaml")
_USUAL_FOLDERS = ("cassettes", "vcr_cassettes", "fixtures/cassettes", "fixtures/vcr_cassettes")
_OPEN_VCRPY_CASSETTES = ("vcr", "_vcr_marker")
"""The autouse fixtures of pytest-recording and of pytest-vcr. Under another name, the block refuses to open."""


def stays_with_vcrpy(item: pytest.Item) -> bool:
    """Where a test has both markers, the nearer one counts."""
    return _nearest_markers(item) == {"vcr"}


def leave_vcrpy(item: pytest.Item) -> None:
    """For a test that asks for a cassette of ours."""
    is_own = any(marker.name == "vcr" for marker in item.own_markers)
    if is_own or _nearest_markers(item) == _MARKERS:
        raise ValueError(
            "two recorders can't share a test. Remove the `vcr` marker, and run pytest with "
            "--callsheet=accept to move the old cassette."
        )
    if item.get_closest_marker("vcr") and isinstance(item, pytest.Function):
        item.fixturenames = [name for name in item.fixturenames if name not in _OPEN_VCRPY_CASSETTES]


def _nearest_markers(item: pytest.Item) -> set[str]:
    on_each_node = ({marker.name for marker in node.own_markers} & _MARKERS for node in reversed(item.listchain()))
    return next(filter(None, on_each_node), set())


def find(item: pytest.Item, request: pytest.FixtureRequest | None) -> OldCassettes:
    """Its own cassette, and then those that its `vcr` markers add. A `request` is given only to move them."""
    configs = [*(marker.kwargs for marker in item.iter_markers("vcr")), _fixture(request, "vcr_config")]
    config = ChainMap(*(each for each in configs if isinstance(each, dict)))
    folders = list(_folders(item, [config.get("cassette_library_dir"), _fixture(request, "vcr_cassette_dir")]))
    names = list(_names(item, request))
    own = (path for folder in folders for name in names for path in spellings_in_vcrpy(folder / name))
    extras = [str(name) for marker in item.iter_markers("vcr") for name in marker.args]
    found = [_first_file(own), *(_first_file(folder / name for folder in folders) for name in extras)]
    paths = list(dict.fromkeys(path for path in found if path))
    if not paths or request is None:
        return OldCassettes(paths)

    filtered = [f"?{name}" for name in _names_in(config.get("filter_query_parameters"))]
    filtered += [f"[{json.dumps(name)}]" for name in _names_in(config.get("filter_post_data_parameters"))]
    hooks = config.get("before_record_request") or config.get("before_record") or []
    return OldCassettes(paths, filtered, [hooks] if callable(hooks) else list(hooks))


def _names_in(filters: Any) -> list[str]:
    """A filter is a name, or a name with what to put in place of its value."""
    return [each if isinstance(each, str) else str(each[0]) for each in filters or ()]


def _first_file(paths: Iterator[Path]) -> Path | None:
    return next(filter(os.path.isfile, paths), None)


def _folders(item: pytest.Item, chosen: list[object]) -> Iterator[Path]:
    """Above the module, it leaves out what may belong to another module."""
    for choice in chosen:
        if isinstance(choice, str | os.PathLike):
            yield item.config.invocation_params.dir / choice
    for parent in item.path.parents:
        is_own = parent == item.path.parent
        for folder in filter(os.path.isdir, (parent / name for name in _USUAL_FOLDERS)):
            if is_own or not (parent / item.path.name).exists():
                yield folder / item.path.stem
            if is_own or not any(any(parent.glob(pattern)) for pattern in item.config.getini("python_files")):
                yield folder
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
