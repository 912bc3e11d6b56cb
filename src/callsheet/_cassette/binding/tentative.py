"""Entries in tables that can be taken back."""

from collections.abc import Hashable
from typing import Any

_ABSENT = object()


class Tentative:
    def __init__(self) -> None:
        self._displaced: list[tuple[dict[Any, Any], Hashable, object]] = []

    def put(self, table: dict[Any, Any], key: Hashable, value: object) -> None:
        self._displaced.append((table, key, table.get(key, _ABSENT)))
        table[key] = value

    def mark(self) -> int:
        return len(self._displaced)

    def undo(self, since: int = 0) -> None:
        """`since` is from `mark`."""
        while len(self._displaced) > since:
            table, key, value = self._displaced.pop()
            if value is _ABSENT:
                del table[key]
            else:
                table[key] = value

    def keep(self) -> None:
        self._displaced.clear()
