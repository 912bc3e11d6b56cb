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


class Source(NamedTuple):
    path: Path
    folder: Path | None
    """The folder in which it was found, if it was not named itself."""


def find(paths: Iterable[Path]) -> list[Source]:
    """Each file once: those named, and those under the folders named that could be recordings."""
    sources: dict[str, Source] = {}
    for path in paths:
        for source in [Source(file, path) for file in _search(path)] if os.path.isdir(path) else [Source(path, None)]:
            key = os.path.realpath(source.path)
            if key not in sources or not source.folder:
                sources[key] = source
    return list(sources.values())


def _search(root: Path) -> Iterator[Path]:
    unreadable: list[OSError] = []
    for folder, folders, names in os.walk(root, onerror=unreadable.append):
        folders[:] = sorted(name for name in folders if _is_searched(Path(folder, name)))
        files = (Path(folder, name) for name in sorted(names) if name.lower().endswith(_SUFFIXES) and name[0] != ".")
        yield from filter(os.path.isfile, files)
    yield from (Path(error.filename) for error in unreadable)  # Reading them reports why.


def _is_searched(folder: Path) -> bool:
    return not (folder.name[0] == "." or folder.name in _NEVER_SEARCHED or os.path.exists(folder / "pyvenv.cfg"))


def printable_history(path: Path, document: Json = None) -> RawHistory:
    """A file's history without its secrets. They go before anything is clipped, which could leave half of one."""
    return RawHistory(recognise(read_document(path) if document is None else document, path).redacted(Redactor()))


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
