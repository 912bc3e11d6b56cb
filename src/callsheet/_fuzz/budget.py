"""How long one fuzzer may search: a number of examples, or else a number of seconds."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from hypothesis import settings

from callsheet import _settings
from callsheet._fuzz.options import checked_max_examples, checked_seconds

T = TypeVar("T")

_USUAL_EXAMPLES = 100


class _Stopwatch:
    # freezegun replaces the clocks that modules hold, and a frozen clock would never end the search.
    _now = staticmethod(time.monotonic)

    def __init__(self) -> None:
        self._began = self._now()

    @property
    def elapsed(self) -> float:
        return self._now() - self._began


class Budget(_Stopwatch):
    def __init__(self, max_examples: object = None, seconds: object = None) -> None:
        """These are the user's arguments."""
        super().__init__()
        given_examples = checked_max_examples(max_examples)
        self.seconds = checked_seconds(seconds) or _settings.current().seconds
        self.examples = settings().max_examples if given_examples is None else given_examples
        """What the searches that are bounded by count go by."""
        if self.seconds is not None:
            self.examples = _USUAL_EXAMPLES

    def has_spent(self, share: float = 1.0) -> bool:
        """Whether this share of the seconds has gone. Without seconds, it never has."""
        return self.seconds is not None and self.elapsed >= share * self.seconds


class Deadline(_Stopwatch):
    """The end of a step that only makes a report better, such as shrinking."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._seconds = seconds

    @property
    def has_passed(self) -> bool:
        return self.elapsed >= self._seconds

    def cut_short(self, steps: Iterable[T]) -> Iterator[T]:
        """The first is taken in any case."""
        for step in steps:
            yield step
            if self.has_passed:
                return
