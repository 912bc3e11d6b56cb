"""Where the engine gets its examples."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Generic

from hypothesis import Phase, given, settings
from hypothesis.errors import Flaky
from hypothesis.strategies import SearchStrategy

from callsheet._fuzz.budget import Budget
from callsheet._fuzz.trials import BugKind, Example, Found, Record, Trial

TryExample = Callable[[Example], Found[Example, Record] | None]
"""Runs one trial, and gives it back if it showed a bug."""


class ExampleSource(ABC, Generic[Example, Record]):
    @abstractmethod
    def search(self, try_example: TryExample[Example, Record]) -> Found[Example, Record] | None:
        """Try examples until one shows a bug or none is left. It is then called again, to go on from there.

        The source runs the loop, and not the engine, because Hypothesis can't be asked for one example at a time.
        """

    def learn(self, trial: Trial[Example, Record]) -> None:
        """Hear of a trial as soon as it ends, whichever source its example came from."""


class Listed(ExampleSource[Example, Record]):
    """Examples in order. A generator may choose each from what it has learnt of those before."""

    def __init__(self, examples: Iterable[Example]) -> None:
        self._examples = iter(examples)

    def search(self, try_example: TryExample[Example, Record]) -> Found[Example, Record] | None:
        __tracebackhide__ = True
        for example in self._examples:
            found = try_example(example)
            if found is not None:
                return found
        return None


class Drawn(ExampleSource[Example, Record]):
    """Examples that Hypothesis draws, or remembers from an earlier failure. It shrinks what it finds."""

    def __init__(self, strategy: SearchStrategy[Example], profile: settings, budget: Budget) -> None:
        self._strategy = strategy
        self._profile = profile
        self._budget = budget

    def search(self, try_example: TryExample[Example, Record]) -> Found[Example, Record] | None:
        __tracebackhide__ = True
        phases = self._profile.phases
        if Phase.reuse not in phases and Phase.generate not in phases:
            return None
        latest: Found[Example, Record] | None = None

        @self._profile
        @given(self._strategy)
        def fuzz(example: Example) -> None:
            __tracebackhide__ = True
            nonlocal latest
            if latest is None and self._budget.has_spent():
                raise _StopUnshrunk
            found = try_example(example)
            if found is None:
                return
            if found.bug.kind is BugKind.EFFECT or found.bug.is_costly:
                latest = found
                raise _StopUnshrunk
            # To Hypothesis, any other bug than the first is a pass, so that shrinking can't slip from one to another.
            if latest is None or found.bug.is_same_as(latest.bug):
                latest = found
                raise _ShrinkThis

        try:
            with suppress(_ShrinkThis, _StopUnshrunk):
                fuzz()
        except Flaky:
            # The engine runs the example again, and words its own report if it then passes.
            if latest is None:
                raise
        # A bug that has been found counts as a pass from now on, so Hypothesis would delete its saved example.
        self._profile = settings(self._profile, database=None)
        return latest


class _ShrinkThis(Exception):
    """Tells Hypothesis that an example failed."""


class _StopUnshrunk(BaseException):
    """Leaves Hypothesis at once. It would go on to shrink after an `Exception`."""
