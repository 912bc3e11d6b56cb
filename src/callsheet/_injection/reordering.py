"""Holds one piece of work back until those beside it have finished."""

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from callsheet._injection.threads import is_busy
from callsheet._relay.waiting import GLANCE, Flow, Wait, pause, task_switches

# These count glances, and not seconds, so that a busy machine gets more time.
_PATIENCE = 200
"""For other work to begin. The app may do one thing at a time, if on other threads."""
_LONGEST_HOLD = 2000
"""While other work runs. It may be waiting for a lock that the held work has."""
_GLANCES_TO_WAKE = 5
"""A thread that has been woken looks as if it still waits, until it gets to run."""


class Progress(NamedTuple):
    """How the work beside the held one stands."""

    is_done: bool
    is_under_way: bool


def until_overtaken(
    progress: Callable[[], Progress], flows: Callable[[], Iterable[Flow]], *, in_task: bool, is_patient: bool
) -> Iterator[Wait]:
    """`flows` are those that may have to act on the other work's end. Only a patient hold waits for work to begin."""
    if in_task:
        yield from task_switches()
    patience = _PATIENCE if is_patient else 0
    for _ in range(_LONGEST_HOLD):
        now = progress()
        if not now.is_under_way:
            if now.is_done or not patience:
                break
            patience -= 1
        yield pause(GLANCE)
    if progress().is_done:
        yield from until_threads_wait(flows, quiet_glances=_GLANCES_TO_WAKE)
        if in_task:
            yield from task_switches()


def until_threads_wait(flows: Callable[[], Iterable[Flow]], *, quiet_glances: int = 0) -> Iterator[Wait]:
    """Until they have all been waiting for that many glances."""
    quiet = 0
    for _ in range(_PATIENCE):
        threads = [
            flow for flow in flows() if isinstance(flow, threading.Thread) and flow is not threading.current_thread()
        ]
        quiet = 0 if any(map(is_busy, threads)) else quiet + 1
        if quiet > quiet_glances or not threads:
            return
        yield pause(GLANCE)
