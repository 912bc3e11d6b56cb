"""Putting patches on libraries that may not be installed, and taking them off."""

import gc
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib import import_module
from operator import is_
from types import ModuleType
from typing import Any

Patch = tuple[object, str, object]
"""An owner, the name of one of its attributes, and what stands in for that."""

Wrap = Callable[[Any], Any]

_INHERITED = object()


@cache
def optional_module(name: str) -> ModuleType | None:
    try:
        return import_module(name)
    except ImportError:
        return None


@contextmanager
def patched(patches: Iterable[Patch]) -> Iterator[None]:
    """Like `mock.patch.object` for each, which would be a third of the cost of a short block."""
    displaced: list[Patch] = []
    try:
        for owner, name, stand_in in patches:
            displaced.append((owner, name, vars(owner).get(name, _INHERITED)))
            _put(owner, name, stand_in)
        yield
    finally:
        for owner, name, original in reversed(displaced):
            if original is not _INHERITED:
                _put(owner, name, original)
            elif name in vars(owner):
                delattr(owner, name)


class Reusable:
    """Patches that are made once, and again only when someone has replaced what they stand in for."""

    def __init__(self, make: Callable[[], Iterable[Patch]]) -> None:
        self._make = make
        self._patches: list[Patch] = []
        self._originals: list[object] = []

    def patches(self) -> list[Patch]:
        if not self._patches or not all(map(is_, self._originals, self._in_their_places())):
            self._patches = list(self._make())
            self._originals = self._in_their_places()
        return self._patches

    def _in_their_places(self) -> list[object]:
        return [getattr(owner, name, None) for owner, name, _ in self._patches]


def wrapped(owner: object, name: str, wrap: Wrap) -> AbstractContextManager[None]:
    """Replaces an attribute with `wrap(original)`.

    The fuzzed code may put a hook of its own on top, as an error tracker does at its first use. That hook stays, and
    may go on calling ours, so a stand-in must do nothing of its own once its fuzzer has ended.
    """
    return _all_wrapped((owner, name, wrap))


def wrapping_new_work(*, job: Wrap, thread: Wrap, task: Wrap) -> AbstractContextManager[None]:
    """Wraps the three methods by which code starts work beside itself."""
    import asyncio  # The plugin loads this file in every run.
    import concurrent.futures

    return _all_wrapped(
        (concurrent.futures.ThreadPoolExecutor, "submit", job),
        (threading.Thread, "start", thread),
        (asyncio.BaseEventLoop, "create_task", task),
    )


@contextmanager
def _all_wrapped(*wraps: tuple[object, str, Wrap]) -> Iterator[None]:
    displaced = []
    try:
        for owner, name, wrap in wraps:
            original = getattr(owner, name)
            stand_in = wrap(original)
            displaced.append((owner, name, original if name in vars(owner) else _INHERITED, stand_in))
            setattr(owner, name, stand_in)
        yield
    finally:
        for owner, name, original, stand_in in reversed(displaced):
            if vars(owner).get(name) is not stand_in:
                continue
            if original is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, original)


def _put(owner: object, name: str, value: object) -> None:
    try:
        setattr(owner, name, value)
    except TypeError:
        _put_on_extension_type(owner, name, value)


def _put_on_extension_type(owner: object, name: str, value: object) -> None:
    """Python won't change a type that is written in C. So change its dict, and have Python forget what it cached."""
    import ctypes  # The plugin loads this file in every run.

    (attributes,) = gc.get_referents(vars(owner))
    displaced = attributes[name]  # The cache holds no reference, so this one must last until that is cleared.
    attributes[name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))
    del displaced


class Shared:
    """A context that is entered by its first user, and left by its last. Blocks may overlap, on any threads."""

    def __init__(self, make_context: Callable[[], AbstractContextManager[None]]) -> None:
        self._make_context = make_context
        self._context: AbstractContextManager[None] = nullcontext()
        self._users = 0
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._context = self._make_context()
                self._context.__enter__()
            self._users += 1

    def __exit__(self, *failure: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._context.__exit__(None, None, None)
