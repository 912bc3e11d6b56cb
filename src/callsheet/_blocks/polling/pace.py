"""Lets no real time pass between an app's polls.

Each reply that says "queued" or "in_progress" excuses one sleep. If the response will never finish, the app's clocks
move on as well, so that it meets its deadline if it has one.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from callsheet._blocks.polling.clocks import MovedClocks
from callsheet._blocks.polling.sleeps import skipping
from callsheet._relay.relay import Relay
from callsheet._relay.waiting import Flow, current_flow
from callsheet._simulator.runaway import MOST_SLEPT
from callsheet._tracebacks import module_of, outwards

_LEAST_PER_POLL = 1.0
_STEADY_POLLS = 100
_GROWTH = 0.05
"""After the steady polls, each adds this share of the time so far. An hour then takes under 200 polls."""
_MOST_HASTENED = 2 * 24 * 3600


@dataclass
class _Excuse:
    sender: Flow
    requests: int
    """How many had been sent before this one."""
    is_stuck: bool
    used_by: set[Flow] = field(default_factory=set)


class Pace:
    def __init__(self, has_awaited: Callable[[Flow, int], bool] = lambda flow, requests: False) -> None:
        """`has_awaited` says whether a job that a flow started has ended with more than so many requests sent."""
        self.stuck_polls = 0
        self.slept = 0.0
        """The seconds of sleep that were skipped while a response was stuck."""
        self._has_awaited = has_awaited
        self._clocks = MovedClocks()
        self._lead_at_last_poll = 0.0
        self._excuses: dict[str, _Excuse] = {}
        """By response."""
        self._patches: ExitStack | None = None
        self._is_skipping = False

    @contextmanager
    def active(self, relay: Relay, *, moves_clocks: bool) -> Iterator[None]:
        with ExitStack() as self._patches:
            if moves_clocks:
                self._patches.enter_context(self._clocks.active(relay))
                self._begin_to_skip()
            try:
                yield
            finally:
                self._patches = None

    def note_unfinished(self, response: str, requests: int, *, is_stuck: bool, is_poll: bool) -> None:
        """For the thread or the task that sent the request."""
        self._begin_to_skip()
        self._excuses[response] = _Excuse(current_flow(), requests, is_stuck)
        self._clocks.adopt_caller()
        if is_stuck and is_poll:
            self.stuck_polls += 1
            self._clocks.jump(self._seconds_for_this_poll())
            self._lead_at_last_poll = self._clocks.lead

    def let_pass(self, seconds: float) -> None:
        self._clocks.skip(seconds)

    def note_finished(self, response: str) -> None:
        self._excuses.pop(response, None)

    def _begin_to_skip(self) -> None:
        if not self._is_skipping and self._patches is not None:  # Most apps never poll, and need no patch.
            self._is_skipping = True
            self._patches.enter_context(skipping(self._skips))

    def _seconds_for_this_poll(self) -> float:
        lead = self._clocks.lead
        if self.stuck_polls > _STEADY_POLLS and lead < _MOST_HASTENED:
            return lead * _GROWTH
        return max(_LEAST_PER_POLL - (lead - self._lead_at_last_poll), 0)

    def _skips(self, seconds: float) -> bool:
        flow = current_flow()
        excuses = [excuse for excuse in list(self._excuses.values()) if self._serves(excuse, flow)]
        for excuse in excuses:
            excuse.used_by.add(flow)
        if any(excuse.is_stuck for excuse in excuses):
            seconds = min(seconds, MOST_SLEPT)  # No clock can hold what a backoff with no ceiling comes to.
            self.slept += seconds
            self._clocks.skip(seconds)
        return bool(excuses)

    def _serves(self, excuse: _Excuse, flow: Flow) -> bool:
        """An app may send each request from a task or a thread of its own, as with `wait_for` or `to_thread`."""
        if flow in excuse.used_by:
            return False
        return flow is excuse.sender or self._has_awaited(flow, excuse.requests) or _is_inside_a_poller()


def _is_inside_a_poller() -> bool:
    """Tells the task that will poll from one that sleeps until the deadline, though neither has sent a request yet."""
    for frame in outwards(inspect.currentframe()):
        if module_of(frame) == "asyncio.events":
            break  # What lies beyond that is no part of the task.
        if "retrieve" in frame.f_code.co_names:
            return True
    return False
