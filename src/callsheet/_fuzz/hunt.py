"""The order of a search: fixed examples, then Hypothesis, then shrinking whatever either found."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from hypothesis import Phase, given, settings
from hypothesis.errors import Flaky

from callsheet._fuzz.plan import Fault, Found, Plan

T = TypeVar("T")

Attempt = Callable[[T, float | None], Fault | None]
"""Tries an example, with a timeout."""

EFFECT, TIMEOUT = "effect", "timeout"

_MAX_SHRINKS = 2000
_SHRINK_SECONDS = 20.0


class _Failed(Exception):
    pass


class _Halt(BaseException):
    """Leaves Hypothesis at once, where it would go on to shrink."""


class Hunt(Generic[T]):
    def __init__(self, plan: Plan[T], profile: settings, attempt: Attempt[T]) -> None:
        self._plan, self._profile, self._attempt = plan, profile, attempt

    def run(self) -> Found[T] | None:
        __tracebackhide__ = True
        found = self._try_fixed() or self._try_random()
        if found is None or found.fault.kind == EFFECT or Phase.shrink not in self._profile.phases:
            return found
        shrunk = self._shrink(found)
        if shrunk.fault.kind == EFFECT or (shrunk is found and found.fault.kind == TIMEOUT):
            return shrunk
        if again := self._attempt(shrunk.example, self._plan.timeout):
            return Found(shrunk.example, again)
        # A timeout is shrunk under a shorter limit, which a merely slow example can miss too.
        return Found(found.example, found.fault, repeats=found.fault.kind == TIMEOUT)

    def _try_fixed(self) -> Found[T] | None:
        __tracebackhide__ = True
        for example in self._plan.fixed:
            if fault := self._attempt(example, self._plan.timeout):
                return Found(example, fault)
        return None

    def _try_random(self) -> Found[T] | None:
        __tracebackhide__ = True
        if not {Phase.reuse, Phase.generate} & set(self._profile.phases):
            return None
        last: Found[T] | None = None

        @self._profile
        @given(self._plan.strategy)
        def fuzz(example: T) -> None:
            __tracebackhide__ = True
            nonlocal last
            fault = self._attempt(example, self._plan.timeout)
            if fault and (fault.kind == EFFECT or _exhausts(fault)):
                last = Found(example, fault)
                raise _Halt
            if fault and (last is None or fault.kind == last.fault.kind):
                last = Found(example, fault)
                raise _Failed

        try:
            with suppress(_Failed, _Halt):
                fuzz()
        except Flaky:
            if last is None:
                raise
        return last

    def _shrink(self, found: Found[T]) -> Found[T]:
        """Take each simpler example that shows the same fault, until none does."""
        __tracebackhide__ = True
        timeout, seconds = self._plan.timeout, _SHRINK_SECONDS
        if timeout and found.fault.kind == TIMEOUT:
            timeout, seconds = max(timeout / 10, min(timeout, 0.05)), max(timeout, 2)
        deadline, tried = time.monotonic() + seconds, {repr(found.example)}
        candidates = iter(self._plan.simpler(found.example, _exhausts(found.fault)))
        while len(tried) < _MAX_SHRINKS and time.monotonic() < deadline:
            try:
                candidate = next(candidates)
            except StopIteration:
                break
            if (spelling := repr(candidate)) in tried:
                continue
            tried.add(spelling)
            fault = self._attempt(candidate, timeout)
            if fault and fault.kind == EFFECT:
                return Found(candidate, fault)
            if fault and fault.kind == found.fault.kind:
                found = Found(candidate, fault)
                candidates = iter(self._plan.simpler(candidate, _exhausts(fault)))
        return found


def _exhausts(fault: Fault) -> bool:
    """Whether closing in on this fault would take long, or would allocate all the memory that there is."""
    return fault.kind == TIMEOUT or isinstance(fault.cause, MemoryError | OverflowError)
