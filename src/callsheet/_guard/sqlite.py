"""All that the guard knows of SQLite.

SQLite writes from C, where no audit event tells a query from a change. An authorizer can, so while a guard is active,
`sqlite3.connect` is replaced by a function that gives each connection one. A connection that is made in any other way
has no authorizer, and so is refused as it opens a file that it could change.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from types import FrameType
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from callsheet._guard.folders import Folders

RefusesWrite = Callable[[str, FrameType], bool]
"""Is given a database's file, and the frame that is about to write to it."""

OPENING = "sqlite3.connect"
"""The audit event of each new connection, however it is made."""

_judges: list[RefusesWrite] = []
_replacement = ExitStack()
_lock = threading.Lock()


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


def _is_available() -> bool:
    """Python can be built without SQLite."""
    try:
        import sqlite3  # noqa: F401
    except ImportError:
        return False
    return True


@contextmanager
def watching(refuses_write: RefusesWrite) -> Iterator[None]:
    """Fuzzers that overlap may end in any order, so they share one stand-in, which the last of them removes."""
    with _lock:
        if not _judges and _is_available():
            _replacement.enter_context(_connect_replaced())
        _judges.append(refuses_write)
    try:
        yield
    finally:
        with _lock:
            _judges.remove(refuses_write)
            if not _judges:
                _replacement.close()


@contextmanager
def _connect_replaced() -> Iterator[None]:
    import sqlite3

    original = sqlite3.connect

    @wraps(original)
    def connect(database: Any, *args: Any, **kwargs: Any) -> Any:
        connection = original(database, *args, **kwargs)
        file = _writable_file(database)
        latest = _judges[-1:]  # There is none if someone has kept this function past the end of the fuzzers.
        if file and latest:
            connection.set_authorizer(_authorizer(file, latest[0]))
        return connection

    for module in (sqlite3, sqlite3.dbapi2):
        vars(module)["connect"] = connect
    try:
        yield
    finally:
        for module in (sqlite3, sqlite3.dbapi2):
            vars(module)["connect"] = original


def _authorizer(file: str, refuses_write: RefusesWrite) -> Callable[..., int]:
    import sqlite3

    def is_write(action: int, table: str | None, schema: str | None) -> bool:
        if action == sqlite3.SQLITE_ALTER_TABLE:
            return True
        if action == sqlite3.SQLITE_UPDATE and table == "sqlite_master":
            return False  # SQLite reports an update of its catalogue when it merely reads a virtual table.
        return schema == "main" and action in (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)

    def authorize(action: int, table: str | None, column: object, schema: str | None, trigger: object) -> int:
        # SQLite calls this from C, so the frame above is the one that ran the statement.
        if is_write(action, table, schema) and refuses_write(file, sys._getframe(1)):
            return sqlite3.SQLITE_DENY
        return sqlite3.SQLITE_OK

    return authorize
