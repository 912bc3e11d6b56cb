"""Which of several fuzzers that run at once the running code answers to."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Generic, TypeVar

T = TypeVar("T")


class Roster(Generic[T]):
    def __init__(self, name: str) -> None:
        self._members: list[T] = []
        self._own: ContextVar[T | None] = ContextVar(name, default=None)

    @contextmanager
    def including(self, member: T) -> Iterator[None]:
        self._members.append(member)
        token = self._own.set(member)
        try:
            yield
        finally:
            self._own.reset(token)
            self._members.remove(member)

    def members(self) -> list[T]:
        """A copy, since another thread may end its fuzzer at any moment."""
        return list(self._members)

    def on_duty(self) -> T | None:
        """The caller's own. A new thread has none, and answers to the latest."""
        members = self.members()
        own = self._own.get()
        if own in members:
            return own
        return members[-1] if members else None
