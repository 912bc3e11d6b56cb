"""The history in a file, whichever tool wrote it."""

import os
import re
from datetime import UTC, datetime
from pathlib import Path

from callsheet._cassette import files
from callsheet._cassette.format import decode
from callsheet._cassette.git_leftovers import LFS_POINTER, is_lfs_pointer
from callsheet._errors import CassetteError
from callsheet._history import History, public_history
from callsheet._importers import har, vcrpy
from callsheet._importers.common import Imported, Unusable
from callsheet._importers.searching import without_gz
from callsheet._json import Json
from callsheet._text import brief

_STARTS_AS_JSON = re.compile(r"\s*[{\[]")
_METHOD = re.compile(r"[A-Z_-]+")


class NotACassette(CassetteError):
    """The file is sound, but holds something else."""


def load(path: str | os.PathLike[str]) -> History:
    """The history in a callsheet cassette, a vcrpy cassette or a HAR file. Raises `CassetteError` for anything else.

    The history holds the bodies as the file has them, secrets included.

    Args:
        path: The file, in JSON or YAML, plain or gzipped. Its content tells which tool wrote it, whatever its name.
    """
    path = Path(path)
    return public_history(recognise(read_document(path), path).exchanges)


def read_document(path: Path) -> Json:
    """A JSON or YAML file as plain data. YAML may also hold bytes."""
    text = files.read_text(path, may_be_gzipped=True)
    if is_lfs_pointer(text):
        raise CassetteError(f"{path}: the file is {LFS_POINTER}")
    suffix = without_gz(path).suffix.lower()
    if not text.strip():
        return files.parse_json(text, path)  # This raises, and says that the file is empty.
    if _STARTS_AS_JSON.match(text):
        try:
            return files.parse_json(text, path)
        except CassetteError:
            if suffix not in (".yaml", ".yml"):  # YAML may start with a bracket too.
                raise
    elif suffix in (".json", ".har") and not text.lstrip().startswith(("interactions:", "version:")):
        return files.parse_json(text, path)
    return _parse_yaml(text, path)


def _parse_yaml(text: str, path: Path) -> Json:
    from callsheet._importers.inert_yaml import parse_yaml  # Most files are JSON, and need not wait for PyYAML.

    try:
        return parse_yaml(text)
    except Unusable as error:
        raise CassetteError(f"{path}: {error}") from None


def recognise(document: Json, path: Path) -> Imported:
    """The exchanges in a document from `read_document`. Raises `NotACassette` if it is in no known format."""
    imported = _import(document, path)
    for number, exchange in enumerate(imported.exchanges, 1):
        # A request with a spoilt method would not count as a turn, so no rule would check it.
        if not _METHOD.fullmatch(exchange.method):
            raise CassetteError(f"{path}: request {number} has '{brief(exchange.method, 20)}' for its HTTP method")
    return imported


def _import(document: Json, path: Path) -> Imported:
    if isinstance(document, dict) and "callsheet" in document:
        recording = decode(document, path)
        return Imported("callsheet", recording.exchanges, recording.recorded_at)
    for importer in (vcrpy, har):
        if importer.is_one(document):
            modified = datetime.fromtimestamp(path.stat().st_mtime, UTC)
            try:
                imported: Imported = importer.read(document, modified)
            except Unusable as error:
                raise CassetteError(f"{path}: {error}") from None
            return imported
    raise NotACassette(f"{path}: this is not a callsheet cassette, a vcrpy cassette or a HAR file")
