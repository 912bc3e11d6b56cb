"""Whether another thread has nothing to do but wait."""

import threading
from itertools import islice
from types import FrameType

from callsheet._tracebacks import frames_by_thread, module_of, outwards

_WAITS = {
    ("threading", "wait"),
    ("threading", "join"),
    ("threading", "_wait_for_tstate_lock"),
    ("selectors", "select"),
    ("concurrent.futures.thread", "_worker"),
}
_DEPTH_OF_A_START = 4

Place = tuple[int, int]
"""A frame's `id`, and its instruction."""


def place_of_wait(frame: FrameType | None) -> Place | None:
    """None unless the innermost frame of a thread waits for more than a new thread to start."""
    names = [(module_of(each), each.f_code.co_name) for each in islice(outwards(frame), _DEPTH_OF_A_START)]
    if frame is None or names[0] not in _WAITS or ("threading", "start") in names:
        return None
    return id(frame), frame.f_lasti


def where_it_waits(thread: threading.Thread) -> Place | None:
    return place_of_wait(frames_by_thread().get(thread.ident or 0))


def is_busy(thread: threading.Thread) -> bool:
    return thread is not threading.current_thread() and thread.is_alive() and where_it_waits(thread) is None
