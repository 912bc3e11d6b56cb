"""Simpler versions of a JSON value, for shrinking one that Hypothesis did not draw."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from callsheet._json import Json

Run = TypeVar("Run", str, list[Json])

_ROUND_NUMBERS = (0, 1, 2, 10, 100, 1000, 10**4, 10**6)
_SURELY_TOO_LARGE = (2**63, 10**30, 10**100)


def simpler_values(value: Json, *, cautious: bool = False) -> Iterator[Json]:
    """Boldest first, and not all valid. Each is strictly simpler, so shrinking ends.

    `cautious` leaves out the numbers that a handler might really try to allocate, or count up to.
    """
    if value is not None:
        yield None
    if isinstance(value, bool):
        yield from [False] * value
    elif isinstance(value, int | float):
        yield from _numbers(value, cautious)
    elif isinstance(value, str):
        yield from _shorter(value)
        if value.strip("a"):
            yield "a" * len(value)
            distinct = [char for char in dict.fromkeys(value) if char != "a"][:50]
            yield from (value.replace(char, "a") for char in distinct)
            yield from (value.replace(char, "0") for char in distinct if char in "123456789")
    elif isinstance(value, list):
        yield from _shorter(value)
        for index, item in enumerate(value):
            for other in simpler_values(item, cautious=cautious):
                yield [*value[:index], other, *value[index + 1 :]]
    elif isinstance(value, dict):
        yield from (child for child in value.values() if isinstance(child, dict))
        for names in _shorter(list(value)):
            yield {name: value[name] for name in names}
        for name, child in value.items():
            for other in simpler_values(child, cautious=cautious):
                yield value | {name: other}


def _numbers(value: float, cautious: bool) -> Iterator[float]:
    size, sign = abs(value), -1 if value < 0 else 1
    if value < 0:
        yield size
    yield from (sign * number for number in (*_ROUND_NUMBERS, *_SURELY_TOO_LARGE) if number < size)
    if isinstance(value, float):
        if size < 2**53:
            yield int(value)
            yield from (rounded for digits in (1, 2, 4) if (rounded := round(value, digits)) != value)
        if 0.5 < size < 2**53:
            yield from (sign * 0.5, sign * (size % 1))
    elif not (cautious and size > _ROUND_NUMBERS[-1]) and size <= 2**64:
        step = int(size) // 2
        while step:
            yield sign * (size - step)
            step //= 2


def _shorter(run: Run) -> Iterator[Run]:
    if not run:
        return
    yield run[:0]
    if len(run) > 1:
        yield from (run[index : index + 1] for index in _spread(range(len(run))))
    width = len(run) // 2
    while width:
        for start in _spread(range(0, len(run), width)):
            yield run[:start] + run[start + width :]
        width //= 2


def _spread(places: Sequence[int]) -> Sequence[int]:
    """All of a few places; of many, some at each end."""
    return places if len(places) <= 64 else [*places[:2], *places[-2:]]
