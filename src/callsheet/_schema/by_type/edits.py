"""Simpler versions of a number, a text or a list, boldest first. Each is strictly simpler, so shrinking ends."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from callsheet._json import Json

Sliceable = TypeVar("Sliceable", str, list[Json])

_ROUND_NUMBERS = (0, 1, 2, 10, 100, 1000, 10**4, 10**6)
_SURELY_TOO_LARGE = (2**63, 10**30, 10**100)


def smaller(value: float, *, cautious: bool) -> Iterator[float]:
    """`cautious` leaves out the numbers that a handler might really try to allocate, or count up to."""
    size = abs(value)
    sign = 1
    if value < 0:
        sign = -1
        yield size
    for number in (*_ROUND_NUMBERS, *_SURELY_TOO_LARGE):
        if number < size:
            yield sign * number
    if isinstance(value, float):
        if size < 2**53:  # Larger floats have no fraction.
            yield from _with_fewer_digits(value, sign)
        return
    largest_to_bisect = _ROUND_NUMBERS[-1] if cautious else 2**64
    if size <= largest_to_bisect:
        step = int(size) // 2
        while step:
            yield sign * (size - step)
            step //= 2


def _with_fewer_digits(value: float, sign: int) -> Iterator[float]:
    yield int(value)
    for digits in (1, 2, 4):
        rounded = round(value, digits)
        if rounded != value:
            yield rounded
    if abs(value) > 0.5:
        yield sign * 0.5
        yield sign * (abs(value) % 1)


def plainer(text: str) -> Iterator[str]:
    """Shorter texts, then texts in which characters have become "a", or digits "0"."""
    yield from shorter(text)
    if text.strip("a"):
        yield "a" * len(text)
        distinct = [char for char in dict.fromkeys(text) if char != "a"][:50]
        yield from (text.replace(char, "a") for char in distinct)
        yield from (text.replace(char, "0") for char in distinct if char in "123456789")


def shorter(run: Sliceable) -> Iterator[Sliceable]:
    """Nothing, then each element alone, then the whole without a half, without a quarter, and so on."""
    if not run:
        return
    yield run[:0]
    if len(run) > 1:
        yield from (run[index : index + 1] for index in spread(range(len(run))))
    width = len(run) // 2
    while width:
        for start in spread(range(0, len(run), width)):
            yield run[:start] + run[start + width :]
        width //= 2


def spread(places: Sequence[int]) -> Sequence[int]:
    """All of `places` if they are few, or else two from each end."""
    if len(places) <= 64:
        return places
    return [*places[:2], *places[-2:]]
