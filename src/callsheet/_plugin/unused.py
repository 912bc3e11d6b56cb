"""The cassettes that a run proves no test uses."""

import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatch
from pathlib import Path

import pytest

from callsheet._cassette.names import FIXTURE_PREFIX, module_folder
from callsheet._errors import CassetteError
from callsheet._plugin import places


def find_unused(
    config: pytest.Config, whole_files: Collection[str], in_doubt: Collection[str], claimed: Collection[str]
) -> Iterator[Path]:
    """The cassettes that no test uses.

    `whole_files` had all their tests collected. `claimed` cassettes were opened, or their tests did not pass.

    Only a cassette in the very place where the marker would look is judged. Any other could be meant for
    `use_cassette` in a test or a script that did not run. For that reason, a file `in_doubt`, in which an unmarked
    test did not pass, also keeps each cassette whose name it holds.
    """
    folder = places.folder(config)
    collected = {module_folder(folder, file): file for file in whole_files}
    for path in sorted(folder.rglob("*.json")):
        if str(path) in claimed or _is_behind_a_link(path, folder):
            continue
        if not _is_named_for_a_test(config, path.name):
            continue
        if path.parent in collected:
            file = collected[path.parent]
            if file in in_doubt and _mentions(config.rootpath / file, path):
                continue
        elif not _module_is_gone(config, path):
            continue
        if _is_cassette(path):
            yield path


def _is_behind_a_link(path: Path, folder: Path) -> bool:
    return path.resolve() != folder.resolve() / path.relative_to(folder)


def _is_named_for_a_test(config: pytest.Config, name: str) -> bool:
    if FIXTURE_PREFIX in name:
        return False
    name_in_class = name.partition(".")[2]
    for pattern in [*config.getini("python_functions"), *config.getini("python_classes")]:
        if fnmatch(name, f"{pattern}*") or fnmatch(name_in_class, f"{pattern}*"):
            return True
    return False


def _mentions(module: Path, cassette: Path) -> bool:
    name = re.split(r"\W", cassette.name)[0]
    return bool(re.search(rf"\b{name}\b", module.read_text(encoding="utf-8", errors="replace")))


def _module_is_gone(config: pytest.Config, cassette: Path) -> bool:
    """Whether the cassette's test module no longer exists, and this run would have collected it if it did."""
    mirrored = config.rootpath / cassette.parent.relative_to(places.folder(config))
    module = mirrored.parent / f"{mirrored.name}.py"
    if not any(fnmatch(module.name, pattern) for pattern in config.getini("python_files")):
        return False
    if "~" in places.from_root(config, module):
        return False  # A folder's name that was given a hash can't be traced back to its module.
    if module.exists() or mirrored.exists():
        return False
    asked_for = [(config.invocation_params.dir / argument).resolve() for argument in config.args]
    return any(module.resolve().is_relative_to(place) for place in asked_for)


def _is_cassette(path: Path) -> bool:
    from callsheet._cassette import files

    try:
        files.read(path)
    except CassetteError:
        return False
    return True
