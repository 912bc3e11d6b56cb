"""What the fuzzers read from the stack, and from a traceback."""

import inspect
from types import FrameType

from callsheet._tracebacks import PACKAGE, hops_of, module_of, outwards, owner

# The drivers are in a higher layer, so their name can't be imported here. A test holds this spelling to the real one.
_RUNNERS = (f"{__package__}.runner", f"{PACKAGE}._fuzz.drivers")


def is_the_fuzzers(frame: FrameType) -> bool:
    """Whether a frame runs the fuzzer itself. A stand-in or a tracer that fuzzed code calls is part of that code."""
    for caller in outwards(frame):
        if module_of(caller) in _RUNNERS:
            return True
        if owner(caller) != "ours":
            return False
    return False


def past_stand_ins(frame: FrameType) -> FrameType:
    """The frame that made a call which functions of ours have passed on."""
    while owner(frame) == "ours" and frame.f_back and not is_the_fuzzers(frame):
        frame = frame.f_back
    return frame


def fuzzed_stack(frame: FrameType) -> list[FrameType]:
    """The way from the fuzzed call down to `frame`."""
    stack = []
    for caller in outwards(frame):
        if module_of(caller) in _RUNNERS:
            break
        stack.append(caller)
    return stack[::-1]


def waiting_frames(coroutine: object) -> list[FrameType]:
    """Those of a suspended coroutine, and of each that it awaits in turn."""
    frames = []
    while inspect.iscoroutine(coroutine) and coroutine.cr_frame is not None:
        frames.append(coroutine.cr_frame)
        coroutine = coroutine.cr_await
    return frames


def origin(error: BaseException) -> tuple[object, ...]:
    """What tells one bug from another: the type of the error, and the user's last line."""
    for hop in reversed(hops_of(error)):
        if owner(hop.frame) == "user":
            return (type(error), hop.frame.f_code.co_filename, hop.line)
    return (type(error),)
