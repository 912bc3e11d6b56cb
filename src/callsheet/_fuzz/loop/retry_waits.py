"""Skips the wait with which an app answers a failure that we played, since there is no server to spare.

Each failure excuses one sleep, in the thread or the task that met it. Every other sleep takes its time, and no clock
is changed.
"""

import asyncio
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, wraps
from types import ModuleType
from typing import Any

from callsheet._fuzz.loop.giving_up import holds_fault
from callsheet._fuzz.loop.witness import Flow, Witness, current_flow
from callsheet._guard.stand_ins import wrapped
from callsheet._simulator.director import Step
from callsheet._simulator.failures import Failure
from callsheet._transports.patching.patches import Shared


class RetryWaits:
    def __init__(self, witness: Witness) -> None:
        self._witness = witness
        self._steps: list[Step] = []
        self._may_skip: set[Flow] = set()
        self._jobs_seen = 0
        self._patches = ExitStack()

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
        if self not in _skippers:  # Most trials play no failure, and need no patch.
            _skippers.append(self)
            self._patches.callback(_skippers.remove, self)
            self._patches.enter_context(_hooks.used())

    def skips_this_wait(self) -> bool:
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


_skippers: list[RetryWaits] = []
_REAL_SLEEPS = (time.sleep, asyncio.sleep)


def _shortened(seconds: Any) -> Any:
    is_a_wait = isinstance(seconds, int | float) and 0 < seconds < float("inf")
    if is_a_wait and any(skipper.skips_this_wait() for skipper in list(_skippers)):
        return 0
    return seconds


def _shortening(original: Any) -> Any:
    @wraps(original)
    def sleep(seconds: float, /) -> None:
        original(_shortened(seconds))

    @wraps(original)
    async def async_sleep(delay: float, result: Any = None) -> Any:
        return await original(_shortened(delay), result)

    return sleep if original is _REAL_SLEEPS[0] else async_sleep


@contextmanager
def _installed() -> Iterator[None]:
    with ExitStack() as patches:
        for module, name in _names_of_sleeps(len(sys.modules)):
            if _is_a_sleep(vars(module).get(name)):  # A test's own mock is left alone.
                patches.enter_context(wrapped(module, name, _shortening))
        yield


_hooks = Shared(_installed)


@lru_cache(maxsize=1)
def _names_of_sleeps(module_count: int) -> list[tuple[ModuleType, str]]:
    """Many modules have their own, by `from time import sleep`. They are looked for again after any import."""
    places = []
    for module in list(sys.modules.values()):
        if type(module) is ModuleType:  # Any other may be lazy, and would be loaded by a look.
            places += [(module, name) for name in list(vars(module)) if "sleep" in name]
    return places


def _is_a_sleep(value: object) -> bool:
    return any(value is sleep for sleep in _REAL_SLEEPS)
