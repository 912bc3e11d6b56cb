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
        yield from until_threads_wait(flows)
        if in_task:
            yield from task_switches()


def until_threads_wait(flows: Callable[[], Iterable[Flow]]) -> Iterator[Wait]:
    for _ in range(_PATIENCE):
        if not any(is_busy(flow) for flow in flows() if isinstance(flow, threading.Thread)):
            return
        yield pause(GLANCE)
