"""Puts a function of ours in the place of one of Python's for a while."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def wrapped(owner: object, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Replaces an attribute with `wrap(original)`.

    The fuzzed code may put a hook of its own on top, as an error tracker does at its first use. That hook stays, and
    may go on calling ours, so a stand-in must do nothing of its own once its fuzzer has ended.
    """
    original = getattr(owner, name)
    is_inherited = name not in vars(owner)
    stand_in = wrap(original)
    setattr(owner, name, stand_in)
    try:
        yield
    finally:
        if vars(owner).get(name) is stand_in:
            if is_inherited:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
