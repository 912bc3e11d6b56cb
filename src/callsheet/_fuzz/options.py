"""Checks the arguments that every fuzzer takes."""

import math
from collections.abc import Iterable
from typing import Any

Raises = type[BaseException] | Iterable[type[BaseException]]


def checked_raises(raises: Any) -> tuple[type[BaseException], ...]:
    """One exception class or several, as a tuple."""
    members = tuple(raises) if isinstance(raises, tuple | list | set | frozenset) else (raises,)
    for member in members:
        if not (isinstance(member, type) and issubclass(member, BaseException)):
            raise TypeError(f"raises must be an exception class or a tuple of them, not {member!r}")
    return members


def checked_max_examples(max_examples: object) -> int | None:
    """None leaves it to the Hypothesis profile."""
    if max_examples is None:
        return None
    if type(max_examples) is not int or max_examples < 0:
        raise ValueError(f"max_examples must be a whole number, 0 or more, not {max_examples!r}")
    return max_examples


def checked_timeout(timeout: object) -> float | None:
    if timeout is None:
        return None
    if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
        raise ValueError(f"timeout must be a number of seconds above 0, or None for no limit, not {timeout!r}")
    return timeout


def checked_seconds(seconds: object) -> float | None:
    if seconds is None:
        return None
    if not isinstance(seconds, int | float) or not 0 < seconds < math.inf:
        raise ValueError(f"seconds must be a number above 0, or None to go by max_examples, not {seconds!r}")
    return seconds
