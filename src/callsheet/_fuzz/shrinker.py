"""Runs the examples near a failing one: to make it simpler, and to see that it fails again."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic

from callsheet._fuzz.budget import Deadline
from callsheet._fuzz.trials import Bug, BugKind, Example, Found, Record, Trial, TryOut, first_to_show, found_in

_MOST_SHRINKS = 2000
_MOST_SHRINKS_OF_A_CAP = 80
_SHRINK_SECONDS = 20.0
_LEAST_SHRINK_SECONDS = 2.0
_LEAST_TIMEOUT = 0.05


class TriedAnEffect(Exception):
    """Ends all work on a failure, since nothing like this example may be run again."""

    def __init__(self, found: Found[Any, Any]) -> None:
        self.found = found


@dataclass(frozen=True, kw_only=True)
class Shrinker(Generic[Example, Record]):
    """Whatever runs an example here may raise `TriedAnEffect`."""

    run_trial: Callable[[Example, float | None], Trial[Example, Record]]
    timeout: float | None
    simpler: Callable[[Example, bool], Iterable[Example]]
    tries_of: Callable[[Example, Record], Iterable[Example]]
    was_a_habit: Callable[[Found[Example, Record]], bool]

    def try_in_full(self, example: Example) -> Trial[Example, Record]:
        __tracebackhide__ = True
        return self._try(example, self.timeout)

    def trying_near(self, bug: Bug) -> TryOut[Example, Record]:
        """Each try that shows a timeout lasts until that, so it is shortened."""
        timeout = self.timeout
        if timeout is not None and bug.kind is BugKind.TIMEOUT:
            timeout = max(timeout / 10, min(timeout, _LEAST_TIMEOUT))
        return partial(self._try, timeout=timeout)

    def shrink(self, found: Found[Example, Record]) -> Found[Example, Record]:
        __tracebackhide__ = True
        try_out = self.trying_near(found.bug)
        seconds = _SHRINK_SECONDS
        if self.timeout is not None and found.bug.kind is BugKind.TIMEOUT:
            seconds = max(self.timeout, _LEAST_SHRINK_SECONDS)  # That is about one full timeout in all.
        deadline = Deadline(seconds)

        tried = {repr(found.example)}
        candidates = iter(self.simpler(found.example, found.bug.is_costly))
        while len(tried) < _MOST_SHRINKS and not deadline.has_passed:
            if found.bug.may_be_a_cap and len(tried) > _MOST_SHRINKS_OF_A_CAP:
                break
            try:
                candidate = next(candidates)
            except StopIteration:
                break
            spelling = repr(candidate)
            if spelling in tried:
                continue
            tried.add(spelling)

            tries = deadline.cut_short(self.tries_of(candidate, found.run))
            smaller = first_to_show(found.bug, map(try_out, tries))
            if smaller is None:
                continue
            if found.bug.may_be_a_cap or not smaller.bug.may_be_a_cap:
                found = smaller
                candidates = iter(self.simpler(found.example, found.bug.is_costly))
        return found

    def confirm(self, original: Found[Example, Record], shrunk: Found[Example, Record]) -> Found[Example, Record]:
        __tracebackhide__ = True
        if original.bug.took_long and shrunk is original:
            return original
        again = found_in(self.try_in_full(shrunk.example))
        if again is not None:
            return again
        if original.bug.kind is BugKind.TIMEOUT:
            return original  # The shrunk example was merely slow, and missed only the shortened timeout.
        return replace(original, repeats=False)

    def _try(self, example: Example, timeout: float | None) -> Trial[Example, Record]:
        __tracebackhide__ = True
        trial = self.run_trial(example, timeout)
        found = found_in(trial)
        if found is not None and found.bug.kind is BugKind.EFFECT:
            raise TriedAnEffect(found)
        return trial
