"""Finds the last entry with some key in a context, without walking the context.

The tree of contexts is cut into branches, each a run of entries with no fork in it. A look-up asks the entry's own
branch, then the branch that this forked from, and so on. Most runs have few forks.
"""

from bisect import bisect_right
from operator import attrgetter
from typing import Generic, Protocol, TypeVar

Key = str | tuple[str]
"""A call's key, or an item's id. An id is put in a tuple, so that it never equals a key."""


class _HasLength(Protocol):
    length: int


E = TypeVar("E", bound=_HasLength)

_length_of = attrgetter("length")


class Branch(Generic[E]):
    __slots__ = ("_entries", "_fork_length", "_keys_in_tree", "_trunk", "length")

    def __init__(self, trunk: "Branch[E] | None" = None, length: int = 0) -> None:
        """A branch that leaves `trunk` after the first `length` entries of a context."""
        self.length = length
        """The length of the context that ends at the branch's tip."""
        self._trunk = trunk
        self._fork_length = length
        self._entries: dict[Key, list[E]] = {}
        # Most keys are new. One set for the whole tree tells that without a search.
        self._keys_in_tree: set[Key] = trunk._keys_in_tree if trunk else set()

    def add(self, key: Key, entry: E) -> E | None:
        """Index the entry at the tip. Returns the last entry before it with the same key."""
        if key not in self._keys_in_tree:
            self._keys_in_tree.add(key)
            self._entries[key] = [entry]
            return None
        earlier = self.find(key, entry.length)
        self._entries.setdefault(key, []).append(entry)
        return earlier

    def find(self, key: Key, length: int) -> E | None:
        """The last entry with this key among the first `length` of the context that this branch ends."""
        if key not in self._keys_in_tree:
            return None
        branch: Branch[E] | None = self
        while branch:
            entries = branch._entries.get(key)
            if entries:
                if entries[-1].length <= length:
                    return entries[-1]
                within_reach = bisect_right(entries, length, key=_length_of)
                if within_reach:
                    return entries[within_reach - 1]
            length = branch._fork_length
            branch = branch._trunk
        return None
