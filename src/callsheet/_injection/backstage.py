"""All that goes on in one simulation beside the wire."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from callsheet._finding import Finding
from callsheet._injection.giving_up import fault_given_up_at
from callsheet._injection.handler_faults import ArmedCall, HandlerFaults
from callsheet._injection.interrupting import Interrupter, time_to_land
from callsheet._injection.reordering import Progress, until_overtaken
from callsheet._observed import NOTHING_OBSERVED, Fault, Habits, Message, Observed
from callsheet._relay.log import Log
from callsheet._relay.messages import Hold
from callsheet._relay.waiting import Flow, Wait, current_flow
from callsheet._simulator.director import Director, Step
from callsheet._simulator.failures import Interrupt
from callsheet._simulator.fault_names import interrupts
from callsheet._simulator.parts import Call
from callsheet._simulator.script import is_endless
from callsheet._simulator.unplayed import idle_handler, unplayed_fault
from callsheet._watching.arguments import ArgumentReader
from callsheet._watching.handlers import KnownHandlers
from callsheet._watching.lineage import current_job
from callsheet._watching.run_log import RunLog

_SLOW_RESPONSE = ("reorder", "this response came after those beside it")


class Backstage:
    def __init__(
        self, director: Director, log: Log, handlers: KnownHandlers, habits: Habits = NOTHING_OBSERVED.habits
    ) -> None:
        self.runs = RunLog(handlers, partial(len, log.passages), ArgumentReader(director.argument_names))
        self.handler_faults = HandlerFaults(self.runs, self._note_fault_of_a_call, self._interrupt)
        self.messages: list[Message] = []
        self.faults: list[Fault] = []
        self.interrupter: Interrupter | None = None
        """That of the latest message."""
        self.askers: set[Flow] = set()
        """Each that has sent a request."""
        self._looping: set[Flow] = set()
        """Those of them that have sent one of the loop's own, and not just a handler's."""
        self.has_concurrent_requests = False
        self._may_hedge = False
        self.habits = habits
        self.on_setback: Callable[[], None] = lambda: None
        """Hears that a message has ended which failed, or which a fault hit."""
        self.let_off: dict[str, str] = {}
        """Each class of error with which a framework gave up on purpose, and the fault at which it did."""
        self._director = director
        self._log = log
        self._first_steps: list[int] = []
        """Of each message, its place among the director's."""
        self._hold: Hold | None = None
        self._own_thread = threading.current_thread()
        """It may send nothing itself, and only wait for the threads that do."""
        director.listeners.append(self._note_step)
        director.current_job = current_job

    @property
    def activity(self) -> int:
        """It grows whenever the app sends a request, or runs a handler."""
        return len(self._log.passages) + self.runs.count

    @property
    def has_stopped_the_app(self) -> bool:
        """Whether we refused a request, as in a runaway loop. An app may swallow that error."""
        return self._log.refusal is not None

    def close(self) -> None:
        """Unties all that calls back, so that the block's memory is freed at once and not by the garbage collector."""
        self._director.listeners.clear()
        self.askers.clear()  # A task's context leads back to the block.
        self._looping.clear()
        self.runs.flows.clear()
        self.handler_faults.close()

    # The user's messages

    def begin_message(self, text: str | None) -> Interrupter:
        self.messages.append(Message(number=len(self.messages) + 1, text=text, began=len(self._log.passages)))
        self._first_steps.append(len(self._director.steps))
        self.runs.message = len(self.messages)
        self.interrupter = Interrupter()
        return self.interrupter

    def end_message(self, error: BaseException | None) -> None:
        name = None if error is None else type(error).__name__
        self.messages[-1] = replace(self.messages[-1], ended=len(self._log.passages), error=name)
        self.handler_faults.disarm()
        if not self.has_recovered:
            self.on_setback()
        if any(is_endless(step.move) for step in self.steps_by_message()[-1]):
            self._director.pending.clear()  # The model calls for ever only on this question.

    @property
    def has_recovered(self) -> bool:
        """Whether the latest message met no fault, and ended in no error."""
        return not self.faults_of_latest_message() and self.messages[-1].error is None

    def steps_by_message(self) -> list[list[Step]]:
        """Those before the first message are left out. A block in which nobody has said one counts as one."""
        starts = self._first_steps or [0]
        return [self._director.steps[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]

    def lets_off(self, error: BaseException) -> bool:
        """Whether a framework gave up on purpose, at a fault of the model's in the latest message."""
        members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        if members:
            return all(map(self.lets_off, members))
        fault = fault_given_up_at(error, self.steps_by_message()[-1])
        if fault is not None:
            self.let_off[type(error).__name__] = fault
        return fault is not None

    def faults_of_latest_message(self) -> list[Fault]:
        return [fault for fault in self.faults if fault.message == len(self.messages) and not fault.is_harmless]

    # For the simulated source

    def hold_for_reply(self) -> Hold | None:
        self.runs.before_request()
        hold, self._hold = self._hold, None
        return hold

    def observed(self) -> Observed:
        handlers = self.runs.handlers.all()
        habits = self.habits
        if not (handlers or self.messages or self.faults or habits.own_words or self._may_hedge):
            return NOTHING_OBSERVED
        messages, faults = tuple(self.messages), tuple(self.faults)
        return Observed(handlers, self.runs.runs(), messages, faults, habits, self._may_hedge)

    def unplayed(self) -> list[Finding]:
        unplayed = self.handler_faults.unplayed()
        findings = [unplayed_fault(call, self._log.redactor.text) for call in unplayed]
        idle = self.runs.handlers.definitions.keys() - self.runs.tools_that_ran() - {call.name for call in unplayed}
        if idle:
            whole_calls = (part for step in self._director.steps if isinstance(step.move, tuple) for part in step.move)
            called = {part.name for part in whole_calls if isinstance(part, Call)}
            findings += map(idle_handler, sorted(idle & called))
        return findings

    # Faults

    def _note_step(self, step: Step) -> None:
        __tracebackhide__ = True
        if self.interrupter is None and interrupts(step.move):
            raise ValueError("the script has an interrupt, so send the message with run.say(...) or run.asay(...)")
        exchange = len(self._log.passages)
        self._note_asker(step)
        self.handler_faults.note_step(step, exchange)
        if isinstance(step.move, Interrupt):
            self._hold = _Hold(self._interrupting)
        elif step.is_slow:
            self._hold = _Hold(self._overtaken_after(exchange))
        is_worth_noting = self.messages or self._hold is not None
        if is_worth_noting and (fault := _fault_of(step)):
            name, what = fault
            if name != "endless-calls" or name not in (each.name for each in self.faults_of_latest_message()):
                self.faults.append(Fault(name=name, what=what, exchange=exchange, message=len(self.messages)))

    def _note_asker(self, step: Step) -> None:
        asker = current_flow()
        if asker not in self._looping and not step.offer.is_aside and not self.runs.running:
            self._looping.add(asker)
            self.has_concurrent_requests |= any(_may_run_beside(asker, other) for other in self.askers - {asker})
            is_a_worker = isinstance(asker, threading.Thread) and asker is not self._own_thread
            self._may_hedge |= self.has_concurrent_requests or is_a_worker
        self.askers.add(asker)

    def _note_fault_of_a_call(self, name: str, what: str, armed: ArmedCall) -> None:
        exchange = armed.round.exchange
        self.faults.append(
            Fault(name=name, what=what, exchange=exchange, message=len(self.messages), call_id=armed.key)
        )

    def _interrupt(self) -> bool:
        __tracebackhide__ = True
        assert self.interrupter is not None
        self.interrupter.fire()
        return self.interrupter.has_fired

    def _interrupting(self, in_task: bool) -> Iterator[Wait]:
        """If it lands elsewhere, as when the request is shielded, that request then times out."""
        __tracebackhide__ = True
        self._interrupt()
        if in_task:
            yield from time_to_land()

    def _overtaken_after(self, exchange: int) -> Callable[[bool], Iterator[Wait]]:
        def progress() -> Progress:
            return Progress(is_done=len(self._log.passages) > exchange + 1, is_under_way=False)

        def flows() -> list[Flow]:
            return [self._own_thread, *self.askers]

        def waits(in_task: bool) -> Iterator[Wait]:
            return until_overtaken(progress, flows, in_task=in_task, is_patient=True)

        return waits


def _fault_of(step: Step) -> tuple[str, str] | None:
    return step.fault or (_SLOW_RESPONSE if step.is_slow else None)


def _may_run_beside(asker: Flow, other: Flow) -> bool:
    """One thread's request may well be over before another thread's begins, though the app sent them together."""
    if isinstance(other, asyncio.Task):
        return not other.done()
    return isinstance(asker, threading.Thread)


class _Hold:
    finished_tick: int | None = None

    def __init__(self, waits: Callable[[bool], Iterator[Wait]]) -> None:
        self._waits = waits

    def waits(self, *, in_task: bool) -> Iterator[Wait]:
        return self._waits(in_task)

    def finish(self) -> None:
        pass
