"""What the fuzzers read from the stack, and from a traceback."""

from collections.abc import Iterator
from types import FrameType

from callsheet._tracebacks import PACKAGE, hops_of, module_of, owner

# The engine is in a higher layer, so its name can't be imported here. A test holds this spelling to the real one.
_FUZZERS = (f"{__package__}.", f"{PACKAGE}._fuzz.")


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def is_the_fuzzers(frame: FrameType) -> bool:
    """Whether a frame runs the fuzzer itself, and not the code that is being fuzzed."""
    return module_of(frame).startswith(_FUZZERS)


def fuzzed_stack(frame: FrameType) -> list[FrameType]:
    """The way from the fuzzed call down to `frame`."""
    stack = []
    for caller in outwards(frame):
        if is_the_fuzzers(caller):
            break
        stack.append(caller)
    return stack[::-1]


def origin(error: BaseException) -> tuple[object, ...]:
    """What tells one bug from another: the type of the error, and the user's last line."""
    for hop in reversed(hops_of(error)):
        if owner(hop.frame) == "user":
            return (type(error), hop.frame.f_code, hop.line)
    return (type(error),)
