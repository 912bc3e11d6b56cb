"""Whose code a stack frame is, and tracebacks without ours."""

import os
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path
from traceback import walk_tb
from types import FrameType, TracebackType
from typing import Literal, TypeVar

E = TypeVar("E", bound=BaseException)
Place = tuple[FrameType, int, int]
"""A frame, with the instruction and the line that it was at."""

_STDLIB = (sysconfig.get_path("stdlib") + os.sep, os.path.dirname(os.__file__) + os.sep, "<frozen ")


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def owner(frame: FrameType) -> Literal["callsheet", "library", "stdlib", "user"]:
    file = frame.f_code.co_filename
    if module_of(frame).startswith("callsheet."):
        return "callsheet"
    if not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts):
        return "library"
    return "stdlib" if file.startswith(_STDLIB) else "user"


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def trimmed(error: E, *, to_user: bool = False) -> E:
    """`error` with none of our frames. `to_user` keeps only those from the user's first to their last."""
    places, entry = [], error.__traceback__
    while entry:
        places.append((entry.tb_frame, entry.tb_lasti, entry.tb_lineno))
        entry = entry.tb_next
    return error.with_traceback(_traceback(places, to_user))


def stack_as_traceback(frame: FrameType) -> TracebackType | None:
    """The way from the fuzzed call down to the user's last line above `frame`, whoever catches what is raised there."""
    places: list[Place] = []
    for caller in outwards(frame):
        if module_of(caller) == "callsheet._fuzz.calls":
            break
        places.append((caller, caller.f_lasti, caller.f_lineno))
    return _traceback(places[::-1], to_user=True)


def origin(error: BaseException) -> tuple[object, ...]:
    """What tells one bug from another: the type of the error, and the user's last line."""
    lines = [(frame.f_code, line) for frame, line in walk_tb(error.__traceback__) if owner(frame) == "user"]
    return type(error), *lines[-1:]


def _traceback(places: Sequence[Place], to_user: bool) -> TracebackType | None:
    places = [place for place in places if owner(place[0]) != "callsheet"]
    users = [index for index, place in enumerate(places) if owner(place[0]) == "user"]
    if to_user and users:
        places = places[users[0] : users[-1] + 1]
    head = None
    for frame, instruction, line in reversed(places):
        head = TracebackType(head, frame, instruction, line or frame.f_code.co_firstlineno)
    return head
