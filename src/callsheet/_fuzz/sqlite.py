"""SQLite writes from C, where no audit event tells a query from a change. An authorizer can."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from importlib.util import find_spec
from types import FrameType
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit


def writable_file(database: Any) -> str | None:
    """The file that a connection could change, if any."""
    name = os.fsdecode(database)
    if name.startswith("file:"):
        address = urlsplit(name)
        if {"ro", "memory"} & set(parse_qs(address.query).get("mode", ())):
            return None
        name = unquote(address.path)
    return None if name in ("", ":memory:") or "\0" in name else os.path.abspath(name)


def is_watched(caller: FrameType) -> bool:
    """Whether a connection is being opened by `watching_sqlite`, and so will have its writes judged."""
    return caller.f_globals is globals()


@contextmanager
def watching_sqlite(refuses_write: Callable[[str, FrameType], bool]) -> Iterator[None]:
    if not find_spec("_sqlite3"):
        yield
        return
    import sqlite3

    original = sqlite3.connect
    writes = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)

    @wraps(original)
    def connect(database: Any, *args: Any, **kwargs: Any) -> Any:
        connection = original(database, *args, **kwargs)
        if file := writable_file(database):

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
