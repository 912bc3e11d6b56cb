"""Has the standard library's makers of new values note each one in the journal.

An app may hold such a function under any name, or as a field's `default_factory`. So the function itself gets other
code. An audit hook would hear of paths and ports too, but it can't be removed, and slows every call of `id` and `open`.
"""

import os
import socket
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from types import FunctionType
from typing import Any

from callsheet._origins import journal
from callsheet._origins.rerouting import rerouted

Maker = Callable[..., Any]

_OF_UUIDS = ("uuid1", "uuid4", "uuid6", "uuid7")
_OF_PATHS = ("mkdtemp", "mkstemp", "mktemp", "NamedTemporaryFile")


class Watch:
    def __init__(self) -> None:
        self._patches: ExitStack | None = None
        self._is_needed = False
        self._lock = threading.Lock()

    def start(self) -> None:
        with self._lock:
            if self._patches is None:
                self._patches = ExitStack()
                self._patches.enter_context(_noting())

    def keep(self) -> None:
        """A cassette may need any value from now on, for as long as the process lasts."""
        self._is_needed = True
        self.start()

    def stop_unless_needed(self) -> None:
        with self._lock:
            if self._patches is not None and not self._is_needed:
                self._patches.close()
                self._patches = None


watch = Watch()


@contextmanager
def _noting() -> Iterator[None]:
    with ExitStack() as stack:
        for module, names, noting in ((uuid, _OF_UUIDS, _noting_uuids), (tempfile, _OF_PATHS, _noting_paths)):
            for name in names:
                maker = getattr(module, name, None)
                if type(maker) is FunctionType and maker.__module__ == module.__name__ and not maker.__closure__:
                    stack.enter_context(rerouted(maker, noting))
        stack.enter_context(_noting_ports())
        yield


def _noting_uuids(real: FunctionType) -> Maker:
    def make(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        made = real(*args, **kwargs)
        if isinstance(made, uuid.UUID):
            journal.uuids.append(made.int)
        return made

    return make


def _noting_paths(real: FunctionType) -> Maker:
    def make(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        made = real(*args, **kwargs)
        given = dict(zip(real.__code__.co_varnames, args, strict=False)) | kwargs
        path = made[1] if isinstance(made, tuple) else getattr(made, "name", made)
        if isinstance(path, str | bytes):
            suffix, prefix = (os.fsdecode(given.get(name) or "") for name in ("suffix", "prefix"))
            _note_path(os.fsdecode(path).removesuffix(suffix), prefix, given.get("dir"))
        return made

    return make


def _note_path(path: str, prefix: str, chosen_folder: object) -> None:
    """A folder that the app chose is a constant like any other, as is the suffix."""
    folder, name = os.path.split(path)
    journal.paths.append((name, prefix))
    if chosen_folder is None or folder == tempfile.tempdir:
        journal.paths.append((path, prefix))
        journal.paths.append((os.path.join(_resolved(folder), name), prefix))


@lru_cache(maxsize=8)
def _resolved(folder: str) -> str:
    """On macOS the temporary folder lies behind a link."""
    return os.path.realpath(folder)


@contextmanager
def _noting_ports() -> Iterator[None]:
    """The class inherits `bind` from one that is written in C, which a block may patch meanwhile."""
    socket_class: Any = socket.socket
    displaced = vars(socket_class).get("bind")

    def bind(listener: Any, address: Any) -> None:
        __tracebackhide__ = True
        (displaced or socket.SocketType.bind)(listener, address)
        is_internet = listener.family in (socket.AF_INET, socket.AF_INET6)
        if is_internet and address[1] == 0:
            journal.ports.add(listener.getsockname()[1])

    socket_class.bind = bind
    try:
        yield
    finally:
        if vars(socket_class).get("bind") is bind:
            del socket_class.bind
            if displaced:
                socket_class.bind = displaced
