"""Turn vcrpy cassettes and HAR files into callsheet cassettes.

Secrets are removed, and the originals are left as they are. A pytest-recording cassette,
tests/cassettes/test_x/test_y.yaml, goes where the marker of tests/test_x.py::test_y looks.
Any other file keeps its name, under the same folder.

Exit status: 0 if all went well, 2 if any file could not be imported.
"""

import argparse
import os
import re
from pathlib import Path

from callsheet._cassette import files
from callsheet._cassette.format import Recording, encode
from callsheet._cassette.names import cassette_path
from callsheet._cli.terminal import CLEAN, UNUSABLE, Terminal
from callsheet._errors import CassetteError
from callsheet._importers.converting import converted
from callsheet._importers.detect import NotACassette
from callsheet._importers.searching import InputFile, find, without_gz
from callsheet._redaction.redactor import Redactor
from callsheet._text import counted, plain, shown_from

_MARKS_A_ROOT = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file, or a folder to search")
    parser.add_argument(
        "-o",
        "--out",
        type=Path,
        help="the folder to write to (default: cassettes/ in the project's root) or, for one file, a .json file",
    )
    parser.add_argument("--force", action="store_true", help="replace cassettes that exist and differ")
    parser.add_argument(
        "--redact", action="append", default=[], metavar="JSON_PATH", help="also remove this value; may be repeated"
    )
    parser.add_argument(
        "--redact-pattern",
        action="append",
        dest="redact",
        type=_pattern,
        metavar="REGEX",
        help="also remove text that matches; may be repeated",
    )


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"not a regular expression: {error}") from None


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    try:
        Redactor(options.redact)  # A bad selector is reported before any file is read.
    except ValueError as error:
        options.parser.error(str(error))
    sources = find(options.paths)
    if _is_one_file(options.out) and (len(sources) != 1 or sources[0].folder):
        options.parser.error("--out must be a folder, unless one file is imported")
    importer = _Importer(options, sources)
    done = []
    errors = []
    for source in terminal.progress(sources, "Importing"):
        try:
            line = importer.import_file(source)
        except CassetteError as error:
            errors.append(str(error))
        else:
            if line:
                done.append(line)
    if not done and not errors:
        errors.append("found no vcrpy cassette and no HAR file")

    for line in done:
        terminal.line(plain(line))
    for message in errors:
        terminal.error(message)
    if done:
        failures = f"; {counted(len(errors), 'file')} could not be imported" if errors else ""
        terminal.line(f"Imported {counted(len(done), 'cassette')}{failures}.", "heading")
    return UNUSABLE if errors else CLEAN


class _Importer:
    """Imports the files of one command, and keeps them from overwriting each other."""

    def __init__(self, options: argparse.Namespace, sources: list[InputFile]) -> None:
        self._options = options
        self._originals = {os.path.realpath(source.path) for source in sources}
        self._source_of_target: dict[str, Path] = {}

    def import_file(self, source: InputFile) -> str | None:
        """Returns a line that says where it went, or None for a file that is passed over."""
        recording = _read(source, Redactor(self._options.redact))
        if not recording:
            return None
        target = _target(source, self._options.out)
        self._claim(target, source.path)
        if os.path.exists(target):
            existing = self._read_existing(target, source.path)
            if existing and encode(existing)["exchanges"] == encode(recording)["exchanges"]:
                return f"{source.path} -> {target} (unchanged)"
            if not self._options.force:
                raise CassetteError(f"{source.path}: {target} exists and differs. --force replaces it.")
        files.write(target, recording)
        return f"{source.path} -> {target}"

    def _claim(self, target: Path, source: Path) -> None:
        # Names that differ only in case are one file on macOS and Windows.
        first = self._source_of_target.setdefault(os.path.realpath(target).casefold(), source)
        if first != source:
            raise CassetteError(f"{source}: {target} is already taken by {first}")

    def _read_existing(self, target: Path, source: Path) -> Recording | None:
        """The cassette at `target`, or None if the file there is not one."""
        try:
            return files.read(target)
        except CassetteError:
            if os.path.realpath(target) in self._originals:
                raise CassetteError(f"{source}: {target} is an original. Choose another folder with --out.") from None
            return None


def _read(source: InputFile, redactor: Redactor) -> Recording | None:
    try:
        return converted([source.path], redactor)
    except NotACassette:
        if source.folder:
            return None
        raise


def _is_one_file(out: Path | None) -> bool:
    return out is not None and out.suffix.lower() == ".json" and not out.is_dir()


def _target(source: InputFile, out: Path | None) -> Path:
    if out and _is_one_file(out):
        return out
    path = without_gz(Path(os.path.abspath(source.path)))
    module = _test_module(path)
    root = _root_above(module.parent if module else Path.cwd())
    folder = out or shown_from(root / "cassettes", Path.cwd())
    if module:
        # pytest-recording joins a class and its method with a dot.
        function, bracket, parameters = path.stem.partition("[")
        name = function.replace(".", "::") + bracket + parameters
        return cassette_path(folder, f"{module.relative_to(root).as_posix()}::{name}")
    relative = without_gz(source.path).relative_to(source.folder or source.path.parent)
    return folder / relative.with_suffix(".json")


def _test_module(cassette: Path) -> Path | None:
    """`tests/test_x.py`, for `tests/cassettes/test_x/test_y.yaml`."""
    if len(cassette.parents) < 3:
        return None
    name = cassette.parent.name
    store = cassette.parents[1]
    module = store.parent / f"{name}.py"
    is_named_so = store.name == "cassettes" and (name.startswith("test_") or name.endswith("_test"))
    return module if is_named_so or module.is_file() else None


def _root_above(start: Path) -> Path:
    """pytest's root directory for a folder: the nearest with its settings, or else where pytest would be run."""
    for folder in [start, *start.parents]:
        if any((folder / name).is_file() for name in _MARKS_A_ROOT):
            return folder
    return Path.cwd() if start.is_relative_to(Path.cwd()) else start
