"""Recognises a value after it has passed through the app's code."""

import re
from collections.abc import Iterable, Set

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


def values_in(data: Json) -> list[str]:
    """Its strings, numbers and booleans, folded, in no order. Keys are no values."""
    values = []
    members = list(data.values()) if type(data) is dict else [data]
    for member in members:  # The list grows as it is read.
        if type(member) is str:
            values.append(member.strip().casefold())
        elif type(member) is bool:
            values.append("true" if member else "false")
        elif isinstance(member, dict):
            members += member.values()
        elif isinstance(member, list):
            members += member
        elif member is not None:
            values.append(folded(member))
    return values


def likeness(asked: Set[str], given: Set[str]) -> tuple[int, int]:
    """How well the values that a run was given fit those of a call. More is better."""
    return len(asked & given), -len(asked - given)


def words_in(values: Iterable[str]) -> set[str]:
    return {word for value in values for word in _WORD.findall(value)}


def letters_of(value: str) -> str:
    """The same for `b-12`, `b 12` and `b12`."""
    return "".join(_WORD.findall(value))
