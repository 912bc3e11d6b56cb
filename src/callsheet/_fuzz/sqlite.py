"""All that the guard knows of SQLite.

SQLite writes from C, where no audit event tells a query from a change. An authorizer can, so while a guard is active,
`sqlite3.connect` is replaced by a function that gives each connection one. A connection that is made in any other way
has no authorizer, and so is refused as it opens a file that it could change.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import FrameType
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from callsheet._fuzz.folders import Folders

OPENING = "sqlite3.connect"
"""The audit event of each new connection, however it is made."""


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
        if {"ro", "memory"} & set(parse_qs(address.query).get("mode", ())):
            return None
        name = unquote(address.path)
    return None if name in ("", ":memory:") or "\0" in name else os.path.abspath(name)


def _is_watched(caller: FrameType) -> bool:
    """Whether a connection is being opened by `watching`, and so will have its writes judged."""
    return caller.f_globals is globals()


def _is_available() -> bool:
    """Python can be built without SQLite."""
    try:
        import sqlite3  # noqa: F401
    except ImportError:
        return False
    return True


@contextmanager
def watching(refuses_write: Callable[[str, FrameType], bool]) -> Iterator[None]:
    if not _is_available():
        yield
        return
    import sqlite3

    original = sqlite3.connect
    writes = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)

    @wraps(original)
    def connect(database: Any, *args: Any, **kwargs: Any) -> Any:
        connection = original(database, *args, **kwargs)
        if file := _writable_file(database):

            def authorize(action: int, table: str | None, column: object, schema: str | None, trigger: object) -> int:
                # SQLite reports an update of its catalogue when it merely reads a virtual table.
                is_write = action in writes and schema == "main" and (action, table) != (writes[1], "sqlite_master")
                denied = (is_write or action == sqlite3.SQLITE_ALTER_TABLE) and refuses_write(file, sys._getframe(1))
                return sqlite3.SQLITE_DENY if denied else sqlite3.SQLITE_OK

            connection.set_authorizer(authorize)
        return connection

    for module in (sqlite3, sqlite3.dbapi2):
        vars(module)["connect"] = connect
    try:
        yield
    finally:
        for module in (sqlite3, sqlite3.dbapi2):
            vars(module)["connect"] = original
