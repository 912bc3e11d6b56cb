"""Copies a handler's arguments and its result as plain data, at once, since the app may change them later."""

import sys
from functools import lru_cache
from typing import Any

from callsheet._json import Json
from callsheet._tracebacks import owner_of
from callsheet._values import folded
from callsheet._watching.peeking import (
    as_scalar,
    class_attribute,
    fields_of,
    is_a,
    is_record,
    items_of,
    members_of,
    unwrapped,
)

_MOST_VALUES = 200
_DEEPEST = 8
_LONGEST_NUMBER = 1000
"""In bits. JSON can't spell every integer."""
_SEQUENCES = (list, tuple, set, frozenset)


def plain_copy(value: Any, *, most: int = _MOST_VALUES) -> Json:
    """None stands for each part that is no data, or lies past the limits."""
    if type(value) is str:
        return value
    try:
        if type(value) is dict and len(value) < most and _is_flat(flat := value.copy()):
            return flat
        return _Copier(most).copy(value, depth=0)
    except RuntimeError:  # Another thread changed the data.
        return None


def is_plain(value: Any) -> bool:
    """Whether it is its own copy."""
    kind = type(value)
    if kind is str or kind is bool or kind is float or value is None:
        return True
    return kind is int and value.bit_length() <= _LONGEST_NUMBER


def _is_flat(fields: dict[Any, Any]) -> bool:
    """Most results are, and this is several times as quick as a walk."""
    for name, value in fields.items():
        if type(name) is not str or not (type(value) is str or is_plain(value)):
            return False
    return True


class _Copier:
    def __init__(self, most: int) -> None:
        self._left = most

    def copy(self, value: Any, depth: int) -> Json:
        self._left -= 1
        kind = type(value)
        if kind is str or kind is bool or kind is float or value is None:
            return value
        if kind is not dict and kind is not list and (scalar := as_scalar(value)) is not None:
            is_huge = isinstance(scalar, int) and scalar.bit_length() > _LONGEST_NUMBER
            return folded(scalar) if is_huge else scalar
        if depth == _DEEPEST:
            return None
        if is_a(value, _SEQUENCES):
            return [self.copy(member, depth + 1) for member in members_of(value) if self._left > 0]
        fields = _fields_of(value)
        if fields is None:
            return None
        return {name: self.copy(field, depth + 1) for name, field in fields if self._left > 0}


def _fields_of(value: Any) -> list[tuple[str, Any]] | None:
    if type(value) is dict and len(value) <= _MOST_VALUES and all(type(key) is str for key in value):
        return list(value.items())
    if is_a(unwrapped(value), dict):
        return [(key if type(key) is str else str(plain_copy(key)), child) for key, child in items_of(value)]
    if is_record(type(value)):
        return [(name, field) for name, field in fields_of(value).items() if not name.startswith("_")]
    return None


def is_a_frameworks_context(value: Any) -> bool:
    """Such an object is new in each run, and may hold every call of the conversation."""
    module = class_attribute(type(value), "__module__")
    return type(module) is str and _is_installed(module) and is_record(type(value))


@lru_cache(maxsize=256)
def _is_installed(module: str) -> bool:
    file = fields_of(sys.modules.get(module)).get("__file__")
    return type(file) is str and owner_of(module, file) == "library"
