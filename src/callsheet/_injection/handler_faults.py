"""Has the fault that a `Call` names befall the run that is for that call."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from callsheet._injection.reordering import Progress, until_overtaken
from callsheet._json import parse_or
from callsheet._observed import HandlerRun
from callsheet._relay.waiting import Flow, Wait, current_flow, is_in_asyncio, wait_out, wait_out_async
from callsheet._simulator.director import Step
from callsheet._simulator.parts import Call
from callsheet._simulator.script import calls_in
from callsheet._text import brief
from callsheet._values import likeness, values_in
from callsheet._watching.run_log import Mishap, RunLog

_MOST_ERRORS = 10
"""For a lasting error. That outlasts any sane number of retries, and still lets a retry with no cap end."""


@dataclass(eq=False)
class _Round:
    step: Step
    exchange: int
    asker: Flow
    """Whoever sent its request."""
    thread: threading.Thread = field(default_factory=threading.current_thread)
    """That of the asker, which may be a task."""
    calls: list["ArmedCall"] = field(default_factory=list)


@dataclass(eq=False)
class ArmedCall:
    """A call of a round in which some call has a fault."""

    call: Call
    round: _Round
    values: frozenset[str]
    runs: int = 0
    was_hit: bool = False

    @property
    def key(self) -> str | None:
        place = self.round.calls.index(self)
        return next(iter(self.round.step.call_keys[place:]), None)


class HandlerFaults:
    def __init__(
        self, runs: RunLog, note_fault: Callable[[str, str, ArmedCall], None], interrupt: Callable[[], bool]
    ) -> None:
        """`note_fault` takes a fault's name and a sentence on it. `interrupt` says whether it could be sent."""
        self.runs = runs
        self.note_fault = note_fault
        self.interrupt = interrupt
        self.errors: list[Exception] = []
        self.on_error: Callable[[], None] = lambda: None
        self.has_held_in_vain = False
        self._armed: list[ArmedCall] = []
        self._waiting: list[ArmedCall] = []
        self._lock = threading.Lock()
        runs.mishap_for = self._mishap_for

    def note_step(self, step: Step, exchange: int) -> None:
        if step.offer.declared:
            self.disarm()
        calls = calls_in(step.move)
        if not any(call.fault for call in calls):
            return
        this_round = _Round(step, exchange, current_flow())
        for call in calls:
            is_text = isinstance(call.arguments, str) and not isinstance(parse_or(call.text()), dict)
            values = values_in(call.text() if is_text else parse_or(call.text()))
            this_round.calls.append(ArmedCall(call, this_round, frozenset(values)))
        self._armed += this_round.calls
        self._waiting = this_round.calls

    def disarm(self) -> None:
        self._waiting = []

    def close(self) -> None:
        self.runs.mishap_for = lambda run: None
        self.note_fault = lambda name, what, armed: None
        self.interrupt = lambda: False

    def unplayed(self) -> list[Call]:
        return [armed.call for armed in self._armed if armed.call.fault and not armed.was_hit]

    def _mishap_for(self, run: HandlerRun) -> Mishap | None:
        if not self._waiting:
            return None
        with self._lock:
            armed = self._call_of(run)
            if armed is None:
                return None
            armed.runs += 1
            most_runs = _MOST_ERRORS if armed.call.fault == "lasting-error" else 1
            return _Mishap(self, armed) if armed.call.fault and armed.runs <= most_runs else None

    def _call_of(self, run: HandlerRun) -> ArmedCall | None:
        """By its values. Of equal calls it is the first that has not run, as in a loop that takes them in turn."""
        candidates = [armed for armed in self._waiting if armed.call.name in run.handler.tools]
        if run.within is not None:
            candidates = [armed for armed in candidates if armed.round.exchange >= run.within]
        return max(candidates, key=lambda armed: (likeness(armed.values, run.given), -armed.runs), default=None)


class _Mishap:
    def __init__(self, faults: HandlerFaults, armed: ArmedCall) -> None:
        self._faults = faults
        self._armed = armed
        self._fault = armed.call.fault
        self._tool = brief(armed.call.name)
        self._has_suspended = False

    def at_entry(self) -> None:
        __tracebackhide__ = True
        if self._fault in ("error", "lasting-error"):
            self._note("tool-error", f"{self._tool} raised an error" + ("" if self._fault == "error" else " each time"))
            self._faults.errors.append(RuntimeError(f"A simulated failure of {self._tool}."))
            self._faults.on_error()
            raise self._faults.errors[-1]
        if self._fault == "interrupt":
            self._interrupt(f"the user stopped the message while {self._tool} ran")
        if self._fault == "slow" and is_in_asyncio():
            asyncio.get_running_loop().call_soon(self._note_suspension)

    def at_return(self) -> None:
        __tracebackhide__ = True
        self._interrupt_if_due()
        is_on_a_worker = not is_in_asyncio() and current_flow() is not self._armed.round.asker
        if self._fault == "slow" and is_on_a_worker:
            wait_out(self._hold(in_task=False))

    async def at_async_return(self) -> None:
        __tracebackhide__ = True
        self._interrupt_if_due()
        if self._has_suspended:
            await wait_out_async(self._hold(in_task=True))

    def _note_suspension(self) -> None:
        self._has_suspended = True

    def _interrupt_if_due(self) -> None:
        __tracebackhide__ = True
        if self._fault == "interrupt-after":
            self._interrupt(f"the user stopped the message just as {self._tool} returned")

    def _interrupt(self, what: str) -> None:
        __tracebackhide__ = True
        was_sent = True
        try:
            was_sent = self._faults.interrupt()
        finally:
            if was_sent:
                self._note("interrupt", what)

    def _hold(self, *, in_task: bool) -> Iterator[Wait]:
        runs = self._faults.runs
        watched = runs.handlers.definitions
        others = [
            armed for armed in self._armed.round.calls if armed.call.fault != "slow" and armed.call.name in watched
        ]
        held = sum(armed.runs > 0 for armed in self._armed.round.calls if armed.call.fault == "slow")
        asker = self._armed.round.asker

        def progress() -> Progress:
            is_under_way = len(runs.running) > held
            return Progress(all(armed.runs for armed in others) and not is_under_way, is_under_way)

        if not others:
            return
        is_patient = current_flow() is not asker
        thread = self._armed.round.thread
        yield from until_overtaken(progress, lambda: [thread, *runs.flows], in_task=in_task, is_patient=is_patient)
        if any(armed.runs for armed in others):
            self._note("reorder", f"{self._tool} finished after the other calls of its turn")
        elif is_patient:
            self._faults.has_held_in_vain = True

    def _note(self, name: str, what: str) -> None:
        if not self._armed.was_hit:
            self._armed.was_hit = True
            self._faults.note_fault(name, what, self._armed)
