"""Putting patches on libraries that may not be installed, and taking them off."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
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


class Shared:
    """A context that is entered by its first user, and left by its last. Blocks may overlap, on any threads."""

    def __init__(self, make_context: Callable[[], AbstractContextManager[None]]) -> None:
        self._make_context = make_context
        self._entered = ExitStack()
        self._users = 0
        self._lock = threading.RLock()

    @contextmanager
    def used(self) -> Iterator[None]:
        with self._lock:
            if self._users == 0:
                self._entered.enter_context(self._make_context())
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._entered.close()
