"""Cassettes on disk."""

import io
import json
import os
from contextlib import suppress
from pathlib import Path

from callsheet._cassette.format import Recording, decode, encode, lay_out
from callsheet._cassette.git_leftovers import LFS_POINTER, is_lfs_pointer, merge_conflict
from callsheet._collector import without_collecting
from callsheet._errors import CassetteError
from callsheet._exchange import Pool
from callsheet._json import MAX_DEPTH, Json, starts_as_json, to_bytes, too_deep
from callsheet._wire.compression import Undecodable, decompressed

MAX_BYTES = 256 * 2**20
MAX_FILE_DEPTH = MAX_DEPTH + 16

TOO_DEEP = f"the file is nested past the limit of {MAX_FILE_DEPTH} levels"

_YAML_STARTS = ("interactions:", "version", "- ", "---")


def read(path: Path, pool: Pool | None = None) -> Recording:
    """The recording in a callsheet cassette. Raises `CassetteError`, with the cause, for any other file."""
    text = read_text(path)
    if is_lfs_pointer(text):
        raise CassetteError(f"{path}: this is not a callsheet cassette, but {LFS_POINTER}")
    if text.lstrip().startswith(_YAML_STARTS):
        raise CassetteError(f"{path}: this is not a callsheet cassette, but YAML: try `callsheet import`")
    with without_collecting():  # It would go over all that is made here again and again, and find no garbage.
        return decode(parse_json(text, path), path, pool)


def read_text(path: Path, *, may_be_gzipped: bool = False) -> str:
    too_large = CassetteError(f"{path}: the file is past the limit of {MAX_BYTES // 2**20} MiB")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise too_large
        content = path.read_bytes()
        if may_be_gzipped:
            content = decompressed(content, "gzip", MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise too_large
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except Undecodable:
        raise CassetteError(f"{path}: the file is gzipped, and is cut short or spoilt") from None
    except OSError as error:
        raise CassetteError(f"{path}: the file can't be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        cause = "is cut short" if error.reason == "unexpected end of data" else "is not UTF-8 text"
        raise CassetteError(f"{path}: the file {cause} (at byte {error.start})") from None


def parse_json(text: str, path: Path) -> Json:
    """The JSON in `text`. `path` is only for the message of a `CassetteError`."""
    try:
        document = json.loads(text)
    except RecursionError:
        raise CassetteError(f"{path}: {TOO_DEEP}") from None
    except ValueError as error:
        raise CassetteError(f"{path}: {_why_not_json(text, error)}") from None
    if too_deep(document, text, MAX_FILE_DEPTH):
        raise CassetteError(f"{path}: {TOO_DEEP}")
    return document


def _why_not_json(text: str, error: ValueError) -> str:
    conflict = merge_conflict(text)
    if conflict:
        return conflict
    if not text.strip():
        return "the file is empty"
    if isinstance(error, json.JSONDecodeError) and _is_cut_short(text, error):
        return f"the file is cut short at line {error.lineno}. Restore it, or record it again."
    return f"the file is not valid JSON: {error}"


def _is_cut_short(text: str, error: json.JSONDecodeError) -> bool:
    """Whether the text starts as JSON, goes wrong only on its last line, and is never closed."""
    if not starts_as_json(text) or error.msg == "Extra data":
        return False
    rest = text[error.pos :].strip()
    if "\n" in rest:
        return False
    return error.msg.startswith("Unterminated") or not rest.endswith(("}", "]"))


def write(path: Path, recording: Recording) -> None:
    """Replace `path` in one step, so that a crash leaves the old file or the new one."""
    text = lay_out(encode(recording))
    content = to_bytes(text)
    if len(content) > MAX_BYTES:
        raise CassetteError(f"{path}: the cassette would be past the limit of {MAX_BYTES // 2**20} MiB")
    # Read the text back first, so that a good cassette is never replaced by one that can't be read.
    decode(parse_json(text, path), path)
    target = path.resolve()
    draft = target.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise CassetteError(f"{path}: the cassette can't be written: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()
