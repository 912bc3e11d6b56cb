"""The process's one audit hook. It runs Python code only for the events that are listened for.

Python can't remove an audit hook, and audits operations as common as `id()`, so the hook must be cheap. There is a
second reason. On Python 3.11, if one thread is in a hook for `sys.settrace`, that call fails on every other thread.

So the hook is `setattr(switchboard, event, args)`, which is all in C. Each event is a property of the switchboard.
"""

import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from types import FrameType
from typing import Any

Listener = Callable[[str, tuple[Any, ...], FrameType], None]
"""Is given an event, its arguments, and the frame that caused it."""

_IDLE: Callable[[Any, Any], Any] = operator.is_
"""Any function in C would do that takes two arguments and has no effect."""

_WITH_LIVE_OBJECTS = [
    "code.__new__",
    "compile",
    "exec",
    "function.__new__",
    "gc.get_referents",
    "gc.get_referrers",
    "marshal.dumps",
    "mmap.__new__",
    "object.__delattr__",
    "object.__getattr__",
    "object.__setattr__",
    "sys._getframe",
    "sys.excepthook",
    "sys.unraisablehook",
    "_thread.start_joinable_thread",
    "_thread.start_new_thread",
    "ctypes.call_function",
    "ctypes.dlsym",
    "ctypes.PyObj_FromPtr",
    "ftplib.connect",
    "ftplib.sendcmd",
    "http.client.connect",
    "http.client.send",
    "imaplib.open",
    "imaplib.send",
    "poplib.connect",
    "poplib.putline",
    "smtplib.connect",
    "smtplib.send",
    "socket.__new__",
    "socket.bind",
    "sqlite3.connect/handle",
    "sqlite3.enable_load_extension",
    "sqlite3.load_extension",
    "urllib.Request",
]
"""An event with no property leaves its latest arguments on the switchboard. For these, that would keep a frame, a
thread or a connection alive, so they get a property that does nothing."""


@contextmanager
def listening(events: Iterable[str], listener: Listener) -> Iterator[None]:
    properties = dict.fromkeys(_WITH_LIVE_OBJECTS, property(fset=_IDLE))
    for event in events:
        properties[event] = property(fset=partial(_pass_on, listener, event))
    switchboard = type("Switchboard", (), properties)()
    _point_at(partial(setattr, switchboard))
    try:
        yield
    finally:
        _point_at(_IDLE)


def _pass_on(listener: Listener, event: str, switchboard: object, args: tuple[Any, ...]) -> None:
    # A variable that held our own frame would make a cycle, and keep the caller's objects alive.
    listener(event, args, sys._getframe().f_back or sys._getframe())


@cache
def _hook() -> Any:
    hook = partial(_IDLE)
    sys.addaudithook(hook)
    return hook


def _point_at(function: Callable[..., object]) -> None:
    # This is how `pickle` fills in a `partial`: its function, arguments, keywords and attributes.
    _hook().__setstate__((function, (), {}, None))
