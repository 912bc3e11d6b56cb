"""JSON as the rest of the package reads and writes it."""

import gc
import json
from typing import Any

import orjson

Json = Any
JsonObject = dict[str, Any]

# Deeper values are kept as text, so that nothing which walks a body can overflow the stack.
MAX_DEPTH = 128

LONGEST_CACHED = 200_000
"""What comes of a longer text is not kept for the rest of the process."""

compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode
"""The shortest spelling of a value."""

fingerprint = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode
"""A spelling that is the same whatever the key order and, unlike `==`, tells `true` from `1`."""


def to_bytes(text: str) -> bytes:
    """Encode JSON text. A lone surrogate, which UTF-8 can't hold, becomes its JSON escape."""
    return text.encode("utf-8", "backslashreplace")


def encoded(value: Json, *, sort: bool = False) -> bytes:
    """`compact` or, with `sort`, `fingerprint` for the hot paths: ten times as quick, and as bytes."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort else 0)
    except orjson.JSONEncodeError:  # orjson can't write huge integers or lone surrogates.
        return to_bytes(fingerprint(value) if sort else compact(value))


def parse_or(text: str | bytes, default: Json = None) -> Json:
    """The value that `text` spells, or `default` where it is not JSON or is nested past `MAX_DEPTH`."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return default
    return default if too_deep(value, text) else value


def plainly_parsed(text: str) -> Json:
    """Quick, and rough: None where only Python would take the text for JSON, and a float for a huge integer."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return None


def starts_as_json(text: str) -> bool:
    """Whether it opens as an object or a list would. The rest is not read."""
    return text.lstrip().startswith(("{", "["))


def escaped(text: str) -> str:
    """As it stands between the quotes of a JSON string that Python wrote."""
    return json.dumps(text)[1:-1]


def too_deep(value: Json, source: str | bytes, limit: int = MAX_DEPTH) -> bool:
    """Whether `value`, parsed from `source`, is nested more than `limit` levels."""
    if len(source) <= 2 * limit:
        return False  # Each level takes two brackets.

    # Go down one level at a time, since recursion could overflow the stack. The collector lists a level at once.
    level = [value]
    for _ in range(limit):
        level = gc.get_referents(*level)
        if not level:
            return False
    return any(isinstance(each, dict | list) for each in level)


def clone(value: Json) -> Json:
    """A copy that shares no list or dict with `value`."""
    if isinstance(value, dict):
        return {key: clone(child) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [clone(child) for child in value]
    return value


def text_at(value: Json, key: str) -> str | None:
    """`value[key]`, where that is a string."""
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, str) else None


def list_at(value: Json, key: str) -> list[Json]:
    """`value[key]`, where that is a list; otherwise an empty one."""
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, list) else []


def object_at(value: Json, key: str) -> JsonObject:
    """`value[key]`, where that is an object; otherwise an empty one."""
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def count_at(value: JsonObject, key: str) -> int | None:
    """`value[key]`, where that is a whole number."""
    count = without_point(value.get(key))
    return count if type(count) is int else None


def without_point(value: Json) -> Json:
    """Some formatters write 200 as 200.0."""
    return int(value) if type(value) is float and value.is_integer() else value
