"""Facts about JSON values."""

import math
from collections.abc import Hashable

from callsheet._json import Json


def is_text(value: object) -> bool:
    """Whether this is a string that UTF-8 can hold, which is one without a lone surrogate."""
    if not isinstance(value, str):
        return False
    if value.isascii():
        return True
    return not any("\ud800" <= char <= "\udfff" for char in value)


def is_number(value: object) -> bool:
    """Whether this is a number that JSON can hold. A boolean is none."""
    if type(value) is float:
        return math.isfinite(value)
    return type(value) is int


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
    if isinstance(value, bool):
        return (bool, value)
    scalar: Hashable = value
    return scalar


def size_of(value: Json) -> int:
    """The values and characters in `value`. Null, the simplest of all, counts for nothing."""
    if value is None:
        return 0
    if isinstance(value, str):
        return 1 + len(value)
    if isinstance(value, dict):
        return 2 + len(value) + sum(map(size_of, value.values()))
    if isinstance(value, list):
        return 2 + len(value) + sum(map(size_of, value))
    return 1
