"""The tracing that fills in a visit."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, TypeVar

from callsheet._fuzz.tracing.comparisons import clues_in
from callsheet._fuzz.tracing.expressions import Peeker
from callsheet._fuzz.tracing.frames import can_read_variables, variables_of
from callsheet._fuzz.tracing.hooks import OnEvent, Tracer
from callsheet._fuzz.tracing.visits import OwnCode, Visit
from callsheet._tracebacks import hops_of
from callsheet._watching.peeking import MOST_MEMBERS

T = TypeVar("T")

_MOST_REREAD = 1000
"""The values that one visit may read at lines which it has read before. A loop must not use up a later line's turn."""


@dataclass
class Stretch:
    """A part of a visit that runs on one thread without a break: a whole function, or up to an `await` that waits."""

    recorder: "Recorder"
    passes: Counter[int] = field(default_factory=Counter)
    """How often it has called each watched function."""
    at_its_end: ExitStack = field(default_factory=ExitStack)


class _Thread(threading.local):
    stretches: tuple[Stretch, ...] = ()


_thread = _Thread()


def stretches_here() -> list[Stretch]:
    """Those that the caller is within, the outermost first."""
    return [stretch for stretch in _thread.stretches if not stretch.recorder.is_finished]


class Recorder:
    def __init__(
        self, visit: Visit, own_code_of: Callable[[FrameType], OwnCode | None], most_events: int, *, reads_values: bool
    ) -> None:
        self.visit = visit
        self.own_code_of = own_code_of
        self.events = 0
        self.is_finished = False
        self._most_events = most_events
        self._reads_values = reads_values
        self._tracers: set[Tracer] = set()
        self._readings: Counter[Hashable] = Counter()
        self._reread = 0

    def run(self, step: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Run the visit's function or, if it is a coroutine, its next stretch."""
        __tracebackhide__ = True
        try:
            return self.trace(step, *args, **kwargs)
        except BaseException as error:
            self._note_error(error)
            raise

    def trace(self, step: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Run anything as a part of the visit, on any thread."""
        __tracebackhide__ = True
        outer = _thread.stretches
        stretch = Stretch(self)
        tracer = Tracer(self._on_call)
        self._tracers.add(tracer)
        try:
            _thread.stretches = (*outer, stretch)
            if not self.is_finished and self.events <= self._most_events:
                tracer.start()
            return step(*args, **kwargs)
        finally:
            if tracer.was_displaced:
                self.visit.was_cut_short = True
            tracer.stop()
            self._tracers.discard(tracer)
            _thread.stretches = outer
            stretch.at_its_end.close()

    def finish(self) -> None:
        """What still runs after this, on any thread, is not traced."""
        self.is_finished = True
        self._stop_tracing()

    def _stop_tracing(self) -> None:
        for tracer in list(self._tracers):
            tracer.expire()

    def _note_error(self, error: BaseException) -> None:
        for hop in hops_of(error):
            own = self.own_code_of(hop.frame)
            if own is not None:  # There is none for the `StopIteration` with which a coroutine returns.
                self.visit.error = error
                self.visit.error_place = (own, hop.line)

    def _on_call(self, frame: FrameType) -> OnEvent | None:
        self._count_event()
        own = self.own_code_of(frame)
        if own is None:
            return None
        visit = self.visit
        previous = 0

        def on_event(frame: FrameType, event: str, argument: Any) -> None:
            nonlocal previous
            if event == "line":
                self._count_event()
                line = frame.f_lineno
                visit.arcs[own, previous, line] = None
                visit.last_lines[own] = previous = line
                if self._reads_values and line in own.source.comparisons:
                    self._read_comparisons(frame, own, line, results={})
            elif event == "return" and self._reads_values and frame.f_back is not None:
                self._read_result(frame.f_back, frame.f_code.co_name, argument)

        return on_event

    def _count_event(self) -> None:
        self.events += 1
        if self.events > self._most_events:
            self.visit.was_cut_short = True
            self._stop_tracing()

    def _read_result(self, caller: FrameType, function: str, result: Any) -> None:
        """In `if code in load_codes():` the other side is known only when the function returns."""
        own = self.own_code_of(caller)
        if own is None:
            return
        line = own.source.compared_results.get((caller.f_lineno, function))
        if line is not None:
            self._read_comparisons(caller, own, line, results={function: result})

    def _read_comparisons(self, frame: FrameType, own: OwnCode, line: int, results: dict[str, Any]) -> None:
        if not can_read_variables(frame.f_code):
            return
        reading = (own, line, *results)
        times_read = self._readings[reading]
        if times_read > MOST_MEMBERS or (times_read and self._reread > _MOST_REREAD):
            return
        self._readings[reading] += 1
        peeker = Peeker(variables_of(frame), frame.f_globals, results)
        clues = clues_in(own.source.comparisons[line], peeker, self.visit.received)
        for clue in clues:
            self.visit.clues[own, line, clue] = None
        if times_read:
            self._reread += 1 + sum(len(clue.wanted) for clue in clues)
