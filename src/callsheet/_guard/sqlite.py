"""How the guard gets to watch SQLite's connections.

SQLite writes from C, where no audit event tells a query from a change. An authorizer can, so while a guard is active,
`sqlite3.connect` is replaced by a function that gives each connection one. A connection that is made in any other way
has no authorizer, and so is refused as it opens a file that it could change.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import FrameType
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from callsheet._guard.folders import Folders
from callsheet._transports.patching.patches import wrapped

OPENING = "sqlite3.connect"
"""The audit event of each new connection, however it is made."""

_PLACE_OF_FACTORY = 5
"""Among the arguments of `connect` that follow the database, counting from 1."""


def opening(folders: Folders, args: tuple[Any, ...], *, caller: FrameType) -> str | None:
    """What a new connection amounts to, as the end of "tried to ...", or None where it is harmless."""
    file = _writable_file(args[0])
    if file is None or folders.may_write(file):
        return None
    if _is_watched(caller) and os.path.exists(file):
        return None  # Opening it changes nothing, and the authorizer will judge each write.
    return f"open the database {file!r} for writing"


def opener(caller: FrameType) -> FrameType:
    """The frame that asked for a connection, which is never that of our stand-in for `connect`."""
    if _is_watched(caller) and caller.f_back:
        return caller.f_back
    return caller


def _writable_file(database: Any) -> str | None:
    """The file that a connection could change, if any."""
    name = os.fsdecode(database)
    if name.startswith("file:"):
        address = urlsplit(name)
        modes = parse_qs(address.query).get("mode", [])
        if "ro" in modes or "memory" in modes:
            return None
        name = unquote(address.path)
    if name in ("", ":memory:") or "\0" in name:
        return None
    return os.path.abspath(name)


def _is_watched(caller: FrameType) -> bool:
    """Whether a connection is being opened by our stand-in for `connect`, and so will have its writes judged."""
    return caller.f_globals is globals()


@contextmanager
def watching(refuses_write: Callable[[str | None, FrameType], bool]) -> Iterator[None]:
    try:
        import sqlite3
    except ImportError:  # Python can be built without SQLite.
        yield
        return
    from callsheet._guard.sqlite_writes import Connection, Watch

    def watched(original: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(original)
        def connect(database: Any, *args: Any, **kwargs: Any) -> Any:
            if len(args) < _PLACE_OF_FACTORY:
                kwargs.setdefault("factory", Connection)
            connection = original(database, *args, **kwargs)
            Watch(_writable_file(database), _writable_file, refuses_write).begin(connection)
            return connection

        return connect

    with wrapped(sqlite3, "connect", watched), wrapped(sqlite3.dbapi2, "connect", watched):
        yield
