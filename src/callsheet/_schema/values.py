"""Facts about JSON values."""

import math
from collections.abc import Hashable

from callsheet._json import Json


def is_text(value: object) -> bool:
    """Whether this is a string that UTF-8 can hold."""
    return isinstance(value, str) and (value.isascii() or not any("\ud800" <= char <= "\udfff" for char in value))


def is_number(value: object) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def is_json(value: object) -> bool:
    """Whether a model could have sent this."""
    if isinstance(value, dict):
        return all(is_text(key) and is_json(child) for key, child in value.items())
    if isinstance(value, list):
        return all(map(is_json, value))
    return value is None or isinstance(value, bool) or is_number(value) or is_text(value)


def identity(value: Json) -> Hashable:
    """A key under which values are equal as JSON Schema has it: 1 is 1.0, but is not true."""
    if isinstance(value, dict):
        return frozenset((key, identity(child)) for key, child in value.items())
    if isinstance(value, list):
        return tuple(map(identity, value))
    return (bool, value) if isinstance(value, bool) else value


def size_of(value: Json) -> int:
    """The values and characters in `value`. Null, the simplest of all, counts for nothing."""
    if isinstance(value, dict | list):
        return 2 + sum(1 + size_of(child) for child in (value.values() if isinstance(value, dict) else value))
    return 1 + len(value) if isinstance(value, str) else int(value is not None)
