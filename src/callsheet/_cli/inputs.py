"""From the command line's paths and names to files, histories and a policy."""

import argparse
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from callsheet._importers.detect import read_document, recognise
from callsheet._json import Json
from callsheet._ledger import RawHistory
from callsheet._redaction.redactor import Redactor
from callsheet._rules import Policy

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


def _search(root: Path) -> Iterator[Path]:
    unreadable: list[OSError] = []
    for folder, subfolders, names in os.walk(root, onerror=unreadable.append):
        subfolders[:] = sorted(name for name in subfolders if _is_searched(Path(folder, name)))
        for name in sorted(names):
            path = Path(folder, name)
            if name.lower().endswith(_SUFFIXES) and not name.startswith(".") and os.path.isfile(path):
                yield path
    # The command will fail to read these too, and will then say why.
    for error in unreadable:
        yield Path(error.filename)


def _is_searched(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _NEVER_SEARCHED:
        return False
    is_virtual_environment = os.path.exists(folder / "pyvenv.cfg")
    return not is_virtual_environment


def printable_history(path: Path, document: Json = None) -> RawHistory:
    """A file's history without its secrets. They go before anything is clipped, which could leave half of one.

    `document` is the file's parsed content, if the caller has read it already.
    """
    if document is None:
        document = read_document(path)
    return RawHistory(recognise(document, path).redacted(Redactor()))


def add_policy_arguments(parser: argparse.ArgumentParser) -> None:
    for flag, effect in (("--allow", "silence a rule"), ("--deny", "make a rule's advice fail")):
        parser.add_argument(
            flag,
            action="extend",
            type=lambda names: names.split(","),
            default=[],
            metavar="RULE[:TOOL]",
            help=f"{effect}, for one tool or for all; may be repeated",
        )


def policy_of(options: argparse.Namespace) -> Policy:
    try:
        return Policy.of(options.allow, options.deny)
    except ValueError as error:
        parser: argparse.ArgumentParser = options.parser
        parser.error(f"--{error}")
