"""Where a generator's decisions come from: Hypothesis, or a seeded generator. Lower always means simpler."""

import threading
from collections.abc import Callable
from functools import lru_cache
from random import Random
from typing import Any, TypeVar

from hypothesis import strategies as st

T = TypeVar("T")

_CONTAINERS = 40
# Hypothesis gives up on an example that takes 8 KiB of choices, and its health checks object well before that.
_ALLOWANCE = 2000


class Choices:
    """Seeded decisions. Seed 0 makes the simplest one each time."""

    def __init__(self, seed: int) -> None:
        self._random = Random(seed) if seed else None
        self.room = _CONTAINERS
        """How many more arrays and objects may grow past their minimum. It is what ends recursion."""

    def pick(self, count: int) -> int:
        """An index into `count` things."""
        if count <= 1:
            return 0
        return self.between(0, count - 1)

    def between(self, low: int, high: int) -> int:
        if self._random:
            return self._random.randint(low, high)
        return min(max(low, 0), high)  # The nearest to zero.

    def real(self, low: float, high: float) -> float:
        share = self._random.random() if self._random else 0
        return low * (1 - share) + high * share

    def noise(self, shortest: int, longest: int) -> bytes:
        """Bytes to spell a text with."""
        size = self.between(shortest, min(longest, shortest + 10))
        if self._random:
            return self._random.randbytes(size)
        return bytes(size)

    def together(self, build: Callable[[], T]) -> T:
        """Run `build`, whose decisions belong together."""
        return build()


class DrawnChoices(Choices):
    """Decisions that Hypothesis makes and shrinks. A value too large for it is finished from one drawn seed."""

    def __init__(self, draw: st.DrawFn) -> None:
        super().__init__(0)
        self._draw = draw
        self._left = _ALLOWANCE

    def between(self, low: int, high: int) -> int:
        size_in_bytes = max(-low, high).bit_length() // 8
        if self._affords(2 + size_in_bytes):
            return self._draw(_integers(low, high))
        return super().between(low, high)

    def real(self, low: float, high: float) -> float:
        if self._affords(9):
            return self._draw(_floats(low, high))
        return super().real(low, high)

    def noise(self, shortest: int, longest: int) -> bytes:
        if self._affords(shortest + 8):
            return self._draw(_binary(shortest, longest))
        return super().noise(shortest, longest)

    def together(self, build: Callable[[], T]) -> T:
        # A draw of its own lets the shrinker delete the group whole. Making a strategy for each would triple the cost.
        _next_group.build = lambda draw: build()
        built: T = self._draw(_GROUP)
        return built

    def _affords(self, cost: int) -> bool:
        """Whether Hypothesis makes the next decision, which takes about `cost` of its bytes."""
        if self._left <= 0:
            return False
        self._left -= cost
        if self._left <= 0:
            seed = self._draw(_integers(0, 2**32))
            self._random = Random(seed) if seed else None
        return True


_integers: Callable[[int, int], st.SearchStrategy[int]] = lru_cache(maxsize=1024)(st.integers)
_floats: Callable[[float, float], st.SearchStrategy[float]] = lru_cache(maxsize=256)(st.floats)
_next_group = threading.local()


@lru_cache(maxsize=256)
def _binary(shortest: int, longest: int) -> st.SearchStrategy[bytes]:
    return st.binary(min_size=shortest, max_size=longest)


@st.composite
def _groups(draw: st.DrawFn) -> Any:
    # Not `st.builds`, whose function the shrinker may call outside any example.
    return _next_group.build(draw)


_GROUP = _groups()
