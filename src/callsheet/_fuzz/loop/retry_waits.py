"""Skips the wait with which an app answers a failure that we played, since there is no server to spare.

Each failure excuses one sleep, in the thread or the task that met it. No clock is changed.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from callsheet._blocks.polling.sleeps import skipping
from callsheet._fuzz.loop.witness import Witness
from callsheet._injection.giving_up import holds_fault
from callsheet._relay.waiting import Flow, current_flow
from callsheet._simulator.director import Step
from callsheet._simulator.failures import Failure

_SHORTEST_BACKOFF = 0.1


class RetryWaits:
    def __init__(self, witness: Witness) -> None:
        self._witness = witness
        self._steps: list[Step] = []
        self._may_skip: set[Flow] = set()
        self._may_skip_a_backoff = False
        self._jobs_seen = 0
        self._patches = ExitStack()
        self._is_skipping = False

    @contextmanager
    def active(self) -> Iterator[None]:
        with self._patches:
            yield

    def note_step(self, step: Step) -> None:
        """For the thread or the task that sent the request."""
        self._steps.append(step)
        if not isinstance(step.move, Failure):
            self._may_skip.discard(current_flow())
            return
        self._may_skip.add(current_flow())
        self._start_skipping()

    def note_handler_error(self) -> None:
        """The handler may run in another flow than its retry loop. A short sleep is left, as it may order a race."""
        self._may_skip_a_backoff = True
        self._start_skipping()

    def _start_skipping(self) -> None:
        if not self._is_skipping:  # Most trials play no failure, and need no patch.
            self._is_skipping = True
            self._patches.enter_context(skipping(self._skips))

    def _skips(self, seconds: float) -> bool:
        if self._may_skip_a_backoff and seconds >= _SHORTEST_BACKOFF:
            self._may_skip_a_backoff = False
            return True
        flow = current_flow()
        if flow in self._may_skip:
            self._may_skip.discard(flow)
            return True
        return isinstance(self._steps[-1].move, Failure) and self._was_handed_a_fault(flow)

    def _was_handed_a_fault(self, flow: Flow) -> bool:
        """A retry loop may send each request from a task or a thread of its own, as with `wait_for` or `to_thread`."""
        jobs = list(self._witness.jobs)
        for job in jobs[self._jobs_seen :]:
            error = job.error() if job.starter is flow else None
            if error is not None and holds_fault(error, self._steps):
                self._jobs_seen = len(jobs)
                return True
        return False
