"""One run of a watched function, and the tracing that records it."""

from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, Self, TypeVar

from callsheet._fuzz.tracing.comparisons import Clue, all_at_once, clues_at
from callsheet._fuzz.tracing.hooks import OnEvent, Tracer
from callsheet._fuzz.tracing.peeking import Peeker, Scalar
from callsheet._fuzz.tracing.source import SourceFile
from callsheet._tracebacks import hops_of

T = TypeVar("T")

_MOST_EVENTS = 50_000
"""Tracing makes a tight loop many times slower, which must never turn into a timeout. This is about 50 ms of it."""
_MOST_READINGS = 40
"""Of one line's comparisons in one visit."""
_MOST_CLUES = 200


@dataclass(eq=False)
class OwnCode:
    """The code of a function that is the user's own. There is one of these for each, so it can be a key."""

    code: CodeType
    source: SourceFile


Arc = tuple[OwnCode, int, int]
"""A step from one line to the next. The step into a function is from line 0."""


@dataclass(eq=False)
class Visit:
    entry: OwnCode
    received: set[str]
    """The values that it was called with, folded."""
    is_nested: bool
    """Whether another handler called it."""
    visible: list[tuple[tuple[str, ...], Scalar]] = field(default_factory=list)
    """Some of the data that it could see. Most visits don't look."""
    arcs: dict[Arc, None] = field(default_factory=dict)
    """A set that keeps its order."""
    clues: dict[tuple[OwnCode, int, Clue], None] = field(default_factory=dict)
    last_lines: dict[OwnCode, int] = field(default_factory=dict)
    error: BaseException | None = None
    error_place: tuple[OwnCode, int] | None = None
    """The last line of the user's own on the way that `error` took."""
    was_cut_short: bool = False
    """Whether it went on for too long to be traced to its end."""

    def lines(self) -> list[tuple[OwnCode, int]]:
        return list(dict.fromkeys((own, line) for own, _, line in list(self.arcs)))


class Recorder:
    """Fills in a visit while its code runs."""

    def __init__(self, visit: Visit, own_code_of: Callable[[FrameType], OwnCode | None], *, reads_values: bool) -> None:
        self._visit = visit
        self._own_code_of = own_code_of
        self._reads_values = reads_values
        self._tracer = Tracer(self._on_call)
        self._events = 0
        self._readings: Counter[tuple[OwnCode, int]] = Counter()

    def run(self, step: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Run the function or, if it is a coroutine, its next stretch."""
        __tracebackhide__ = True
        if not self._visit.was_cut_short:
            self._tracer.start()
        try:
            return step(*args, **kwargs)
        except (StopIteration, GeneratorExit):
            raise
        except BaseException as error:
            self._tracer.stop()
            self._note_error(error)
            raise
        finally:
            self._tracer.stop()

    def _note_error(self, error: BaseException) -> None:
        self._visit.error = error
        for hop in hops_of(error):
            own = self._own_code_of(hop.frame)
            if own is not None:
                self._visit.error_place = (own, hop.line)

    def _on_call(self, frame: FrameType) -> OnEvent | None:
        self._count_event()
        own = self._own_code_of(frame)
        if own is None:
            return None
        visit = self._visit
        comparisons = own.source.comparisons if self._reads_values else {}
        previous = 0

        def on_event(frame: FrameType, event: str, argument: Any) -> None:
            nonlocal previous
            if event != "line":
                return
            self._count_event()
            line = frame.f_lineno
            visit.arcs[own, previous, line] = None
            visit.last_lines[own] = previous = line
            if line in comparisons:
                self._read_comparisons(frame, own, line)

        return on_event

    def _count_event(self) -> None:
        self._events += 1
        if self._events > _MOST_EVENTS:
            self._visit.was_cut_short = True
            self._tracer.stop()

    def _read_comparisons(self, frame: FrameType, own: OwnCode, line: int) -> None:
        self._readings[own, line] += 1
        if self._readings[own, line] > _MOST_READINGS or len(self._visit.clues) > _MOST_CLUES:
            return
        peeker = Peeker(frame)
        clues = [clue for node in own.source.comparisons[line] for clue in clues_at(node, peeker)]
        for clue in [*clues, *all_at_once(clues, self._visit.received)]:
            self._visit.clues[own, line, clue] = None


class Stepped:
    """A coroutine or a generator that is traced while it runs, and not while other tasks do."""

    def __init__(self, inner: Generator[Any, Any, Any], run: Callable[..., Any]) -> None:
        self._inner = inner
        self._run = run

    def __await__(self) -> Self:
        return self

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        __tracebackhide__ = True
        return self.send(None)

    def send(self, value: Any) -> Any:
        __tracebackhide__ = True
        return self._run(self._inner.send, value)

    def throw(self, *error: Any) -> Any:
        __tracebackhide__ = True
        return self._run(self._inner.throw, *error)

    def close(self) -> None:
        __tracebackhide__ = True
        self._inner.close()
