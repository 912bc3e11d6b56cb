"""Remembers what follows from a value that many requests share, as they do their `tools`."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

Value = TypeVar("Value")
Result = TypeVar("Result")

_MOST_VALUES = 16


def cached_by_identity(function: Callable[[Value], Result]) -> Callable[[Value], Result]:
    """Like `lru_cache`, for a list or a dict that nothing will change."""
    known: dict[int, tuple[Value, Result]] = {}  # Holding each value keeps its id its own.

    @wraps(function)
    def cached(value: Value) -> Result:
        entry = known.get(id(value))
        if entry is None:
            if len(known) >= _MOST_VALUES:
                known.clear()
            entry = known[id(value)] = (value, function(value))
        return entry[1]

    return cached
