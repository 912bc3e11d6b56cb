"""Cassettes on disk."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from callsheet._cassette.format import Recording, decode, encode, lay_out
from callsheet._errors import CassetteError
from callsheet._exchange import Pool
from callsheet._json import MAX_DEPTH, Json, to_bytes, too_deep

MAX_BYTES = 256 * 2**20
MAX_FILE_DEPTH = MAX_DEPTH + 16

_CONFLICT = re.compile(r"^<{7} ", re.MULTILINE)


def read(path: Path, pool: Pool | None = None) -> Recording:
    text = read_text(path)
    if text.lstrip().startswith(("interactions:", "version", "- ", "---")):
        cause = "a Git LFS pointer: run `git lfs pull`" if "git-lfs" in text[:80] else "YAML: try `callsheet import`"
        raise CassetteError(f"{path}: this is not a callsheet cassette, but {cause}")
    return decode(parse_json(text, path), path, pool)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise CassetteError(f"{path}: the file is past the limit of {MAX_BYTES // 2**20} MiB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise CassetteError(f"{path}: the file can't be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        cause = "is cut short" if error.reason == "unexpected end of data" else "is not UTF-8 text"
        raise CassetteError(f"{path}: the file {cause} (at byte {error.start})") from None


def parse_json(text: str, path: Path) -> Json:
    try:
        document = json.loads(text)
        if not too_deep(document, text, MAX_FILE_DEPTH):
            return document
    except RecursionError:
        pass
    except ValueError as error:
        raise CassetteError(f"{path}: {_why_not_json(text, error)}") from None
    raise CassetteError(f"{path}: the file is nested past the limit of {MAX_FILE_DEPTH} levels")


def _why_not_json(text: str, error: ValueError) -> str:
    if conflict := _CONFLICT.search(text):
        line = text.count("\n", 0, conflict.start()) + 1
        return f"the file holds a merge conflict at line {line}. Take one side whole, or record it again."
    if not text.strip():
        return "the file is empty"
    if isinstance(error, json.JSONDecodeError) and text.lstrip()[0] in "{[" and error.msg != "Extra data":
        rest = text[error.pos :].strip()
        if "\n" not in rest and (error.msg.startswith("Unterminated") or not rest.endswith(("}", "]"))):
            return f"the file is cut short at line {error.lineno}. Restore it, or record it again."
    return f"the file is not valid JSON: {error}"


def write(path: Path, recording: Recording) -> None:
    """Replace `path` in one step, so that a crash leaves the old file or the new one."""
    text = lay_out(encode(recording))
    content = to_bytes(text)
    if len(content) > MAX_BYTES:
        raise CassetteError(f"{path}: the cassette would be past the limit of {MAX_BYTES // 2**20} MiB")
    decode(parse_json(text, path), path)  # What can't be read back must not replace what can.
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
