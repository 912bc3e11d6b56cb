"""The search that every fuzzer runs. It knows nothing of handlers or of loops.

Theory of operation
-------------------

A fuzzer hands over a `Plan`. That says where examples come from, how to try one, and how to make one simpler. Trying an
example gives a `Trial`: the example, the record of its run, and the `Bug` that it showed, if any. A timeout or a
refused effect is a bug like any other, so every trial comes back, and the report needs nothing else.

The engine has three phases:

1. Search. Each source of examples has its turn, until one finds a bug. Known examples go before drawn ones, so that
   finding a classic bug is never luck. Every source hears of every trial, and may make new examples from it: that is
   how `fuzz_loop` gets to the tools behind a handoff, and to the code behind a lookup.
2. Shrink. The first simpler example that shows the same bug takes the place of the failing one, until none does.
3. Confirm. The result is run once more. If it passes now, the report says that state leaks between examples.

Some findings rest on a coincidence, as when one call's argument is also the app's default. The simpler examples are
then controls: if they show the code doing the same where nothing is wrong, the finding is dropped as a habit.

Where requests race, luck decides which gets which turn, and a needless turn may seem needed. So such a failure is
pinned, which ties each turn to a request. It is then shrunk again, and pinning the result confirms it.

The search then goes on from where it was, and passes over the bugs that it has found already.

Suppose that a handler crashes whenever `limit` is above 10:

    search    {"query": "", "limit": 1}        passes
              {"query": "a", "limit": 100}     IndexError at line 7
    shrink    {"query": "", "limit": 100}      the same bug, so go on from here
              {"query": "", "limit": 1}        passes
              ...
              {"query": "", "limit": 11}       the same bug, and nothing simpler shows it
    confirm   {"query": "", "limit": 11}       the same bug, so this trial is reported

Why a second shrinker? Hypothesis shrinks the choices from which it drew a value, so it can't shrink an example that it
did not draw, and most bugs are found by known examples. Nor may it shrink a timeout, as each try would take the full
time. Ours works on the values themselves, whatever their source.

An example that tried an effect is never shrunk or run again, since the guard is only a seat belt.
"""

from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic

from hypothesis import Phase, settings

from callsheet._fuzz.budget import Deadline
from callsheet._fuzz.sources import ExampleSource
from callsheet._fuzz.trials import (
    Bug,
    BugKind,
    Example,
    Found,
    Record,
    RunCode,
    Trial,
    TryOut,
    first_to_show,
    found_in,
    has_tried_an_effect,
)

_MOST_BUGS = 10
_MOST_SHRINKS = 2000
_MOST_SHRINKS_OF_A_CAP = 80
_SHRINK_SECONDS = 20.0
_LEAST_SHRINK_SECONDS = 2.0
_LEAST_TIMEOUT = 0.05

Remake = Callable[[Found[Example, Record], TryOut[Example, Record]], Found[Example, Record] | None]
"""Tries for a better example of a bug. It gives None if there is none."""


@dataclass(frozen=True, kw_only=True)
class Plan(Generic[Example, Record]):
    """What a fuzzer asks of the engine."""

    sources: Sequence[ExampleSource[Example, Record]]
    run_trial: Callable[[Example, RunCode], Coroutine[Any, Any, Trial[Example, Record]]]
    """It may await nothing but the `RunCode`, so that it serves sync and async tests alike."""
    simpler: Callable[[Example, bool], Iterable[Example]]
    """Strictly simpler examples, boldest first. The flag asks it to leave out any that might exhaust the machine."""
    profile: settings
    effects: Iterable[str]
    timeout: float | None
    stops_at_a_bug: bool = False
    """Whether examples are too dear to look for a second."""
    timeouts_for: Callable[[Example], int] = lambda example: 1
    """How many times the timeout an example may take."""
    on_cap: Callable[[Bug], None] = lambda bug: None
    """Told of each bug that was let off, as no short run showed it."""
    fullest: Remake[Example, Record] = lambda found, try_out: None
    """The same example, from a run that shows more of its race."""
    decided: Remake[Example, Record] = lambda found, try_out: None
    """Where threads or tasks raced in a run, the same bug from an example that is slow only where that needs it."""
    pinned: Remake[Example, Record] = lambda found, try_out: None
    """Where luck gave out an example's parts, the same bug from an example that gives them out as in that run."""
    tries_of: Callable[[Example, Record], Iterable[Example]] = lambda example, run: [example]
    """What to try before an example that is left to luck counts as passing. The run is that of one much like it."""
    was_a_habit: Callable[[Found[Example, Record], bool], bool] = lambda found, is_final: False
    """Whether later trials have shown that the code does the same when nothing is wrong. The flag marks the end."""


class Engine(Generic[Example, Record]):
    def __init__(
        self, plan: Plan[Example, Record], run_trial: Callable[[Example, float | None], Trial[Example, Record]]
    ) -> None:
        """`run_trial` is the plan's own, which a driver has made blocking. It takes an example and a timeout."""
        self._plan = plan
        self._run_trial = run_trial
        self._found: list[Found[Example, Record]] = []
        self._caps: list[Bug] = []
        self._habits: list[Bug] = []

    def run(self) -> Found[Example, Record] | None:
        """The first bug, which holds the others."""
        __tracebackhide__ = True
        most_bugs = 1 if self._plan.stops_at_a_bug else _MOST_BUGS
        for found in self._search():
            found = self._settle(found)
            if found.bug.may_be_a_cap:
                self._caps.append(found.bug)
                self._plan.on_cap(found.bug)
                continue
            if self._was_a_habit(found):
                self._habits.append(found.bug)
                continue
            is_known = self._is_known(found.bug)
            if not is_known:
                self._found.append(found)
            # Where state leaks, one example's failure may be another's doing.
            if found.bug.ends_the_search or is_known or not found.repeats or len(self._found) == most_bugs:
                break
        bugs = [found for found in self._found if not self._was_a_habit(found, is_final=True)]
        if not bugs:
            return None
        return replace(bugs[0], others=bugs[1:])

    def _was_a_habit(self, found: Found[Example, Record], *, is_final: bool = False) -> bool:
        return found.bug.may_be_a_habit and self._plan.was_a_habit(found, is_final)

    def _search(self) -> Iterator[Found[Example, Record]]:
        __tracebackhide__ = True
        for source in self._plan.sources:
            while found := source.search(self._try_for_a_new_bug):
                yield found

    def _try_for_a_new_bug(self, example: Example) -> Found[Example, Record] | None:
        __tracebackhide__ = True
        found = self._try_in_full(example)
        if found is None or self._is_known(found.bug):
            return None
        return found

    def _is_known(self, bug: Bug) -> bool:
        known = [found.bug for found in self._found]
        if bug.may_be_a_cap:
            known += self._caps
        if len(self._habits) >= _MOST_BUGS:  # The evidence on this code is too weak to be worth more time.
            known += self._habits
        return any(map(bug.is_same_as, known))

    def _settle(self, found: Found[Example, Record]) -> Found[Example, Record]:
        __tracebackhide__ = True
        must_shrink = found.bug.may_be_a_cap or found.bug.may_be_a_habit or Phase.shrink in self._plan.profile.phases
        if has_tried_an_effect(found) or not must_shrink:
            return found
        shrunk = self._shrink(found)
        if self._was_a_habit(shrunk) and not self._was_a_habit(found):
            shrunk = self._shrink(found)  # It had slipped from the bug to a habit, which it now knows for one.
        if has_tried_an_effect(shrunk) or shrunk.bug.may_be_a_cap or self._was_a_habit(shrunk):
            return shrunk
        decided = self._with_its_race_decided(shrunk)
        pinned = self._pinned(decided)
        if pinned is None:
            return self._confirm(found, decided)
        smallest = self._with_its_race_decided(self._shrink(pinned))
        if self._was_a_habit(smallest):
            return pinned
        return self._pinned(smallest) or self._confirm(pinned, smallest)

    def _fullest(self, found: Found[Example, Record]) -> Found[Example, Record]:
        __tracebackhide__ = True
        if has_tried_an_effect(found):
            return found
        return self._plan.fullest(found, partial(self._trial_of, timeout=self._plan.timeout)) or found

    def _pinned(self, found: Found[Example, Record]) -> Found[Example, Record] | None:
        __tracebackhide__ = True
        found = self._fullest(found)
        if has_tried_an_effect(found):
            return found
        return self._plan.pinned(found, partial(self._trial_of, timeout=self._plan.timeout))

    def _with_its_race_decided(self, found: Found[Example, Record]) -> Found[Example, Record]:
        """A bug that shows in only some orders was found by luck, and its test must not depend on that."""
        __tracebackhide__ = True
        found = self._fullest(found)
        if has_tried_an_effect(found):
            return found
        decided = self._plan.decided(found, partial(self._trial_of, timeout=self._timeout_near(found.bug)))
        if decided is None:
            return found
        smaller = self._shrink(decided)
        # What is left may depend on another race.
        return smaller if smaller is decided else self._with_its_race_decided(smaller)

    def _timeout_near(self, bug: Bug) -> float | None:
        """Each try that shows a timeout lasts until that, so it is shortened."""
        timeout = self._plan.timeout
        if timeout is None or bug.kind is not BugKind.TIMEOUT:
            return timeout
        return max(timeout / 10, min(timeout, _LEAST_TIMEOUT))

    def _trial_of(self, example: Example, timeout: float | None) -> Trial[Example, Record]:
        __tracebackhide__ = True
        trial = self._run_trial(example, timeout)
        for source in self._plan.sources:
            source.learn(trial)
        if trial.bug is not None and trial.bug.hides and self._is_known(trial.bug):
            return replace(trial, bug=trial.bug.hides)
        return trial

    def _try_in_full(self, example: Example) -> Found[Example, Record] | None:
        __tracebackhide__ = True
        return found_in(self._trial_of(example, self._plan.timeout))

    def _shrink(self, found: Found[Example, Record]) -> Found[Example, Record]:
        __tracebackhide__ = True
        if has_tried_an_effect(found):
            return found
        try_out = partial(self._trial_of, timeout=self._timeout_near(found.bug))
        seconds = _SHRINK_SECONDS
        if self._plan.timeout is not None and found.bug.kind is BugKind.TIMEOUT:
            seconds = max(self._plan.timeout, _LEAST_SHRINK_SECONDS)  # That is about one full timeout in all.
        deadline = Deadline(seconds)

        tried = {repr(found.example)}
        candidates = iter(self._plan.simpler(found.example, found.bug.is_costly))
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

            tries = deadline.cut_short(self._plan.tries_of(candidate, found.run))
            smaller = first_to_show(found.bug, map(try_out, tries))
            if smaller is None:
                continue
            if has_tried_an_effect(smaller):
                return smaller
            if found.bug.may_be_a_cap or not smaller.bug.may_be_a_cap:
                found = smaller
                candidates = iter(self._plan.simpler(found.example, found.bug.is_costly))
        return found

    def _confirm(self, original: Found[Example, Record], shrunk: Found[Example, Record]) -> Found[Example, Record]:
        __tracebackhide__ = True
        if original.bug.took_long and shrunk is original:
            return original
        again = self._try_in_full(shrunk.example)
        if again is not None:
            return again
        if original.bug.kind is BugKind.TIMEOUT:
            return original  # The shrunk example was merely slow, and missed only the shortened timeout.
        return replace(original, repeats=False)
