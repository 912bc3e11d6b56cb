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
from callsheet._cassette.format import Recording
from callsheet._cassette.names import cassette_path
from callsheet._cli.inputs import Source, find
from callsheet._cli.terminal import CLEAN, UNUSABLE, Terminal
from callsheet._errors import CassetteError
from callsheet._importers.detect import NotACassette, read_document, recognise
from callsheet._redaction.redactor import Redactor
from callsheet._text import counted, plain
from callsheet._wire.endpoints import is_trace_upload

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
        Redactor(options.redact)
    except ValueError as error:
        options.parser.error(str(error))
    sources = find(options.paths)
    if _is_one_file(options.out) and (len(sources) != 1 or sources[0].folder):
        options.parser.error("--out must be a folder, unless one file is imported")
    originals = {os.path.realpath(source.path) for source in sources}
    written: dict[str, Path] = {}
    done, errors = [], []
    for source in terminal.progress(sources, "Importing"):
        try:
            if recording := _read(source, Redactor(options.redact)):
                target = _target(source, options.out)
                # Names that differ only in case are one file on macOS and Windows.
                if (first := written.setdefault(os.path.realpath(target).casefold(), source.path)) != source.path:
                    raise CassetteError(f"{source.path}: {target} is already taken by {first}")
                note = _write(source.path, target, recording, force=options.force, originals=originals)
                done.append(f"{source.path} -> {target}{note}")
        except CassetteError as error:
            errors.append(str(error))
    for line in done:
        terminal.line(plain(line))
    for message in errors or ([] if done else ["found no vcrpy cassette and no HAR file"]):
        terminal.error(message)
    if done:
        failures = f"; {counted(len(errors), 'file')} could not be imported" if errors else ""
        terminal.line(f"Imported {counted(len(done), 'cassette')}{failures}.", "heading")
    return CLEAN if done and not errors else UNUSABLE


def _read(source: Source, redactor: Redactor) -> Recording | None:
    try:
        imported = recognise(read_document(source.path), source.path)
        if imported.format == "callsheet":
            raise NotACassette(f"{source.path}: this is a callsheet cassette already")
    except NotACassette:
        if source.folder:
            return None
        raise
    # Replay drops the Agents SDK's trace uploads, so they would be left unplayed.
    kept = (exchange for exchange in imported.redacted(redactor) if not is_trace_upload(exchange.url))
    # Like format 1, these files say nothing of the order of finishing, and have aiohttp's forms as vcrpy saw them.
    return Recording(tuple(kept), imported.recorded_at, version=1)


def _write(source: Path, target: Path, recording: Recording, *, force: bool, originals: set[str]) -> str:
    if os.path.exists(target):
        try:
            existing = files.read(target)
        except CassetteError:
            if os.path.realpath(target) in originals:
                raise CassetteError(f"{source}: {target} is an original. Choose another folder with --out.") from None
            existing = None
        if existing and existing.exchanges == recording.exchanges:
            return " (unchanged)"
        if not force:
            raise CassetteError(f"{source}: {target} exists and differs. --force replaces it.")
    files.write(target, recording)
    return ""


def _is_one_file(out: Path | None) -> bool:
    return out is not None and out.suffix.lower() == ".json" and not out.is_dir()


def _target(source: Source, out: Path | None) -> Path:
    if out and _is_one_file(out):
        return out
    path = Path(os.path.abspath(source.path))
    module = _test_module(path)
    root = _root_of(module) if module else _root_of(Path.cwd() / "-")
    folder = out or _shortest(root / "cassettes")
    if module:
        # pytest-recording joins a class and its method with a dot.
        function, bracket, parameters = path.stem.partition("[")
        name = function.replace(".", "::") + bracket + parameters
        return cassette_path(folder, f"{module.relative_to(root).as_posix()}::{name}")
    return folder / source.path.relative_to(source.folder or source.path.parent).with_suffix(".json")


def _test_module(cassette: Path) -> Path | None:
    """`tests/test_x.py`, for `tests/cassettes/test_x/test_y.yaml`."""
    if len(cassette.parents) < 3:
        return None
    name, store = cassette.parent.name, cassette.parents[1]
    module = store.parent / f"{name}.py"
    is_named_so = store.name == "cassettes" and (name.startswith("test_") or name.endswith("_test"))
    return module if is_named_so or module.is_file() else None


def _root_of(file: Path) -> Path:
    """pytest's root directory for a file: the nearest with its settings, or else where pytest would be run."""
    marked = (folder for folder in file.parents if any((folder / name).is_file() for name in _MARKS_A_ROOT))
    return next(marked, Path.cwd() if file.is_relative_to(Path.cwd()) else file.parent)


def _shortest(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
