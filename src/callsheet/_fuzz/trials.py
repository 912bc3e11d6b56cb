"""The result of trying one example: what ran, and the bug that it showed."""

from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Generic, TypeVar

from hypothesis.errors import UnsatisfiedAssumption

from callsheet._fuzz.snippets import headline
from callsheet._fuzz.tracing.visits import Visit
from callsheet._guard.effects import Effect
from callsheet._guard.frames import origin
from callsheet._guard.runner import Outcome, Overran, Raised, Refused, Returned

Example = TypeVar("Example")
"""What a fuzzer varies: a handler's arguments, or a loop's scenario."""
Record = TypeVar("Record")
"""What a fuzzer keeps of one trial, to learn from and to report."""

RunCode = Callable[[Callable[[], Any]], Awaitable[Outcome]]
"""Runs a piece of the user's code under the guard and the timeout."""


class BugKind(Enum):
    EFFECT = auto()
    TIMEOUT = auto()
    CRASH = auto()
    INVARIANT = auto()
    # Only in a handler:
    SIGNATURE = auto()
    OUTPUT = auto()
    # Only in a loop:
    RULE = auto()
    REFUSED_REQUEST = auto()
    NO_REQUEST = auto()
    NO_TOOLS = auto()


@dataclass(frozen=True)
class Bug:
    """What was wrong with the user's code in one trial."""

    kind: BugKind
    summary: str
    """The rest of a sentence about the code, such as "raised KeyError: 'a'"."""
    advice: str = ""
    cause: BaseException | None = None
    identity: Hashable = None
    """Tells two bugs of one kind apart, as a rule's name or the line of a crash does. It is only ever compared."""

    place_in_handler: Hashable = None
    """Where a watched handler raised. It tells apart the crashes in an installed package, which `identity` can't."""
    may_be_a_cap: bool = False
    """Whether the app may only have stopped a long run on purpose. It counts only if a short run shows it too."""
    may_be_a_habit: bool = False
    """Whether simpler examples may yet show that the app means to do this."""
    hides: "Bug | None" = None
    """Another bug of the same trial. It counts once this one is known."""

    took_long: bool = False
    """Whether its run went on until we stopped it, so that it is not worth running again only to confirm it."""

    def is_same_as(self, other: "Bug") -> bool:
        places = {self.place_in_handler, other.place_in_handler} - {None}
        return self.kind is other.kind and self.identity == other.identity and len(places) < 2

    @property
    def is_costly(self) -> bool:
        """Whether examples near this one would take long, or would allocate all the memory that there is."""
        return self.kind is BugKind.TIMEOUT or isinstance(self.cause, MemoryError | OverflowError)

    @property
    def ends_the_search(self) -> bool:
        """Whether looking for other bugs would be slow, unsafe or pointless."""
        pointless = (BugKind.SIGNATURE, BugKind.NO_REQUEST, BugKind.NO_TOOLS)
        has_stalled = self.kind is BugKind.REFUSED_REQUEST and self.took_long
        is_slow = self.kind is BugKind.TIMEOUT or has_stalled or isinstance(self.cause, MemoryError)
        return is_slow or self.kind is BugKind.EFFECT or self.kind in pointless


@dataclass(frozen=True)
class Trial(Generic[Example, Record]):
    example: Example
    run: Record
    bug: Bug | None
    visits: Sequence[Visit] = ()
    """The runs of the handlers that are watched."""
    was_discarded: bool = False
    """Whether the user's code turned the example down with `assume`."""

    def shows(self, bug: Bug) -> bool:
        return self.bug is not None and self.bug.is_same_as(bug)


TryOut = Callable[[Example], Trial[Example, Record]]
"""Tries one more example."""


@dataclass(frozen=True)
class Found(Generic[Example, Record]):
    """A trial that showed a bug."""

    example: Example
    run: Record
    bug: Bug
    repeats: bool = True
    """False where the example passed on being run again, as when state leaks from one example to the next."""
    others: Sequence["Found[Example, Record]"] = ()
    """The further bugs of the same search."""


def found_in(trial: Trial[Example, Record]) -> Found[Example, Record] | None:
    if trial.bug is None:
        return None
    return Found(trial.example, trial.run, trial.bug)


def first_to_show(bug: Bug, trials: Iterable[Trial[Example, Record]]) -> Found[Example, Record] | None:
    __tracebackhide__ = True
    for trial in trials:
        if trial.shows(bug):
            return found_in(trial)
    return None


def is_discarded(outcome: Outcome) -> bool:
    """Whether the code turned the example down with Hypothesis's `assume`. That is neither a pass nor a bug."""
    return isinstance(outcome, Raised) and isinstance(outcome.error, UnsatisfiedAssumption)


def effect_bug(effect: Effect) -> Bug:
    return Bug(BugKind.EFFECT, f"tried to {effect.action}, which was refused", effect.advice, effect.error)


def guard_bug(outcome: Overran | Refused, timeout_advice: str) -> Bug:
    """The bug of code that we had to stop."""
    if isinstance(outcome, Refused):
        return effect_bug(outcome.effect)
    return Bug(
        BugKind.TIMEOUT,
        f"outlasted the timeout of {outcome.seconds:g} s",
        timeout_advice,
        outcome.error,
        took_long=True,
    )


def invariant_bug(outcome: Outcome, timeout_advice: str) -> Bug | None:
    """An invariant holds if it returns a true value, or returns nothing, as one made of `assert`s does."""
    if isinstance(outcome, Overran | Refused):
        return guard_bug(outcome, timeout_advice)
    if is_discarded(outcome):
        return None
    if isinstance(outcome, Returned):
        if outcome.value is None or outcome.value:
            return None
        return Bug(BugKind.INVARIANT, "broke the invariant, which returned a false value")
    error = outcome.error
    return Bug(BugKind.INVARIANT, f"broke the invariant: {headline(error)}", cause=error, identity=origin(error))
