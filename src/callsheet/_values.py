"""Recognises a value after it has passed through the app's code."""

import re
from collections.abc import Iterable, Iterator

from callsheet._json import Json

Scalar = str | int | float

_WORD = re.compile(r"[^\W_]+")


def folded(value: Scalar) -> str:
    """One spelling for a value, whatever its case, its padding, and whether it is a number or the text of one."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int) and value.bit_length() > 1000:
        return hex(value)  # Python refuses to spell a huge number in decimal.
    return str(value).strip().casefold()


def values_in(data: Json) -> Iterator[str]:
    """Its strings, numbers and booleans, folded. Keys are no values."""
    if isinstance(data, dict):
        data = list(data.values())
    if isinstance(data, list):
        for member in data:
            yield from values_in(member)
    elif data is not None:
        yield folded(data)


def words_in(values: Iterable[str]) -> set[str]:
    return {word for value in values for word in _WORD.findall(value)}


def letters_of(value: str) -> str:
    """The same for `b-12`, `b 12` and `b12`."""
    return "".join(_WORD.findall(value))
