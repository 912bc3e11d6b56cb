"""Finds the files under some folders that could be recordings."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

_SUFFIXES = (".json", ".yaml", ".yml", ".har")
_NEVER_SEARCHED = ("node_modules", "__pycache__", "site-packages")


class InputFile(NamedTuple):
    path: Path
    folder: Path | None
    """The folder in which it was found, if it was not named itself."""


def find(paths: Iterable[Path]) -> list[InputFile]:
    """Each file once: those named, and those under the folders named that could be recordings."""
    by_real_path: dict[str, InputFile] = {}
    for path in paths:
        if os.path.isdir(path):
            for found in _search(path):
                by_real_path.setdefault(os.path.realpath(found), InputFile(found, folder=path))
        else:
            # This replaces the same file from a search, since a file that was named must not be passed over.
            by_real_path[os.path.realpath(path)] = InputFile(path, folder=None)
    return list(by_real_path.values())


def without_gz(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _search(root: Path) -> Iterator[Path]:
    unreadable: list[OSError] = []
    for folder, subfolders, names in os.walk(root, onerror=unreadable.append):
        subfolders[:] = sorted(name for name in subfolders if _is_searched(Path(folder, name)))
        for name in sorted(names):
            path = Path(folder, name)
            if without_gz(path).suffix.lower() in _SUFFIXES and not name.startswith(".") and os.path.isfile(path):
                yield path
    # The command will fail to read these too, and will then say why.
    for error in unreadable:
        yield Path(error.filename)


def _is_searched(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _NEVER_SEARCHED:
        return False
    is_virtual_environment = os.path.exists(folder / "pyvenv.cfg")
    return not is_virtual_environment
