"""The process's one audit hook. Python can't remove it, so between fuzzers it runs no Python code at all."""

import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

_IDLE = operator.is_
"""Any function in C would do that takes two arguments and has no effect."""


@contextmanager
def listening(listener: Callable[[str, tuple[Any, ...]], None]) -> Iterator[None]:
    _point_at(listener)
    try:
        yield
    finally:
        _point_at(_IDLE)


@cache
def _hook() -> Any:
    hook = partial(_IDLE)
    sys.addaudithook(hook)
    return hook


def _point_at(function: Callable[..., object]) -> None:
    # This is how `pickle` fills in a `partial`: its function, arguments, keywords and attributes.
    _hook().__setstate__((function, (), {}, None))
