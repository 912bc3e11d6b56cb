"""Judges the statements of one SQLite connection, which may change its own file and any that it attaches."""

import os
import re
import sqlite3
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

RefusesWrite = Callable[[str | None, FrameType], bool]
"""Is given a database's file, or None if that is unknown, and the frame that is about to write to it."""
WritableFile = Callable[[str], str | None]

_GAP = r"(?:\s|--[^\n]*|/\*.*?\*/)*+"
_SCHEMA = r"""["'`\[]?(?P<schema>\w+)["'`\]]?"""
_END = rf"{_GAP};?{_GAP}"
_FLAGS = re.IGNORECASE | re.DOTALL
_ATTACH = re.compile(rf"{_GAP}attach\s*(?:database\s*)?'(?P<file>(?:[^']|'')*)'\s*as\s*{_SCHEMA}{_END}", _FLAGS)
_DETACH = re.compile(rf"{_GAP}detach\s*(?:database\s+)?{_SCHEMA}{_END}", _FLAGS)
_VACUUM = re.compile(rf"{_GAP}vacuum(?:\s+{_SCHEMA})?{_END}", _FLAGS)
_ANY_VACUUM = re.compile(rf"{_GAP}vacuum\b", _FLAGS)
_DESERIALIZE = re.compile(r"ATTACH x AS '(?P<schema>.*)'")
"""`Connection.deserialize` runs this, but opens no file named x. It puts the database in memory."""
_CHANGES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_STORED_PRAGMAS = ("user_version", "schema_version", "application_id")
_VACUUMS_COPY = "vacuum_"
"""How the name begins under which `VACUUM` attaches the file that it fills."""


class Connection(sqlite3.Connection):
    """Unlike its base, it takes a weak reference."""


class Watch:
    """The authorizer can deny a statement, but is not told an `ATTACH`'s parameters or its schema. The trace is."""

    def __init__(self, file: str | None, writable_file: WritableFile, refuses_write: RefusesWrite) -> None:
        self._writable_file = writable_file
        self._refuses_write = refuses_write
        self._files = {"main": file, "temp": None}
        """By schema. None is one that can't be changed, or is in memory."""
        self._attached: list[str | None] = []
        """All that were ever attached, for a schema that we could not tie to its file. None is an unknown one."""
        self._latest: str | None = None
        self._vacuumed: str | None = None
        self._is_vacuuming = False
        self._connection: Callable[[], sqlite3.Connection | None] = lambda: None

    def begin(self, connection: sqlite3.Connection) -> None:
        with suppress(TypeError):
            # A strong one would keep a forgotten connection open, with its locks, until the next collection.
            self._connection = weakref.ref(connection)
        connection.set_authorizer(self._authorize)
        connection.set_trace_callback(self._trace)

    def _authorize(self, action: int, first: str | None, second: str | None, schema: str | None, *_: object) -> int:
        caller = sys._getframe(1)  # SQLite calls this from C, so the frame above is the one that ran the statement.
        if action == sqlite3.SQLITE_ATTACH:
            files = self._changed_by_attaching(first)
        else:
            files = self._files_of(_changed_schema(action, first, second, schema))
        if any(self._refuses_write(file, caller) for file in files):
            return sqlite3.SQLITE_DENY
        return sqlite3.SQLITE_OK

    def _changed_by_attaching(self, name: str | None) -> list[str | None]:
        if name is None:  # It is a parameter, or an expression.
            self._attached.append(None)
            return []
        if name == "x" and not self._is_vacuuming:  # It may be `deserialize`. The trace will tell.
            self._attached.append(None)
            return []
        if self._vacuumed is not None and not name:
            self._latest = None
            return self._files_of(self._vacuumed)
        self._latest = file = self._writable_file(name)
        if file is None:
            return []
        self._attached.append(file)
        return [] if os.path.exists(file) else [file]

    def _files_of(self, schema: str | None) -> list[str | None]:
        if schema is None:
            return []
        if schema.lower() in self._files:
            file = self._files[schema.lower()]
        elif schema.startswith(_VACUUMS_COPY):
            file = self._latest
        else:
            return self._attached
        return [file] if file else []

    def _trace(self, statement: str) -> None:
        """Is given each statement as it starts, with its parameters filled in."""
        vacuum = _VACUUM.fullmatch(statement)
        self._vacuumed = (vacuum["schema"] or "main") if vacuum else None
        self._is_vacuuming = bool(_ANY_VACUUM.match(statement))
        if loaded := _DESERIALIZE.fullmatch(statement):
            self._files[loaded["schema"].lower()] = None
        elif detach := _DETACH.fullmatch(statement):
            self._forget(detach["schema"].lower())
        elif attach := _ATTACH.fullmatch(statement):
            file = self._writable_file(attach["file"].replace("''", "'"))
            schema = attach["schema"].lower()
            if self._files.setdefault(schema, file) != file:
                self._forget(schema)  # One of the two statements failed, and we aren't told which.
            if file and not os.path.exists(file) and self._refuses_write(file, sys._getframe(1)):
                self._forbid_attaching()

    def _forget(self, schema: str) -> None:
        if schema not in ("main", "temp"):
            self._files.pop(schema, None)

    def _forbid_attaching(self) -> None:
        """The one way to fail an `ATTACH` that has begun, before it creates its file."""
        connection = self._connection()
        if connection is not None:
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)


def _changed_schema(action: int, first: str | None, second: str | None, schema: str | None) -> str | None:
    """What `first` and `second` mean depends on the action."""
    if action == sqlite3.SQLITE_ALTER_TABLE:
        return first
    if action == sqlite3.SQLITE_PRAGMA and second is not None and str(first).lower() in _STORED_PRAGMAS:
        return schema or "main"
    if action == sqlite3.SQLITE_UPDATE and first == "sqlite_master":
        return None  # SQLite reports an update of its catalogue when it merely reads a virtual table.
    return schema if action in _CHANGES else None
