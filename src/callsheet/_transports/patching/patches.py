"""Putting patches on libraries that may not be installed, and taking them off."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType

Patch = tuple[object, str, object]
"""An owner, the name of one of its attributes, and what stands in for that."""


@cache
def optional_module(name: str) -> ModuleType | None:
    try:
        return import_module(name)
    except ImportError:
        return None


@contextmanager
def patched(patches: Iterable[Patch]) -> Iterator[None]:
    """Like `mock.patch.object` for each, which would be a third of the cost of a short block."""
    with ExitStack() as undo:
        for owner, name, stand_in in patches:
            if name in vars(owner):
                undo.callback(setattr, owner, name, vars(owner)[name])
            else:
                undo.callback(_inherit_again, owner, name)
            setattr(owner, name, stand_in)
        yield


def _inherit_again(owner: object, name: str) -> None:
    if name in vars(owner):
        delattr(owner, name)
