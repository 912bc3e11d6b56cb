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
3. Confirm. The result is run once more. If it passes now, the report says that state leaks between examples. A plan
   whose examples may fail by luck brings its own way to confirm them.

Some findings rest on a coincidence, as when one call's argument is also the app's default. The simpler examples are
then controls: if they show the code doing the same where nothing is wrong, the finding is dropped as a habit.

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
from typing import Any, Generic

from hypothesis import Phase, settings

from callsheet._fuzz.shrinker import Shrinker, TriedAnEffect
from callsheet._fuzz.sources import ExampleSource
from callsheet._fuzz.trials import Bug, BugKind, Example, Found, Record, RunCode, Trial, found_in

_MOST_BUGS = 10

Confirm = Callable[[Shrinker[Example, Record], Found[Example, Record], Found[Example, Record]], Found[Example, Record]]
"""Takes a failure as it was found and as it was shrunk, and gives the one to report."""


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
    confirm: Confirm[Example, Record] = Shrinker.confirm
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
        self._shrinker = Shrinker(
            run_trial=self._trial_of,
            timeout=plan.timeout,
            simpler=plan.simpler,
            tries_of=plan.tries_of,
            was_a_habit=self._was_a_habit,
        )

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
        found = found_in(self._trial_of(example, self._plan.timeout))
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
        if found.bug.kind is BugKind.EFFECT or not must_shrink:
            return found
        try:
            return self._shrink_and_confirm(found)
        except TriedAnEffect as effect:
            return effect.found

    def _shrink_and_confirm(self, found: Found[Example, Record]) -> Found[Example, Record]:
        __tracebackhide__ = True
        shrunk = self._shrinker.shrink(found)
        if self._was_a_habit(shrunk) and not self._was_a_habit(found):
            shrunk = self._shrinker.shrink(found)  # It had slipped from the bug to a habit, which it now knows for one.
        if shrunk.bug.may_be_a_cap or self._was_a_habit(shrunk):
            return shrunk
        return self._plan.confirm(self._shrinker, found, shrunk)

    def _trial_of(self, example: Example, timeout: float | None) -> Trial[Example, Record]:
        __tracebackhide__ = True
        trial = self._run_trial(example, timeout)
        for source in self._plan.sources:
            source.learn(trial)
        if trial.bug is not None and trial.bug.hides and self._is_known(trial.bug):
            return replace(trial, bug=trial.bug.hides)
        return trial
