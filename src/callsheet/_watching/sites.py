"""Reads from the stack which line asked for a run, and which function started a job."""

import inspect
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FrameType
from typing import Literal

from callsheet._observed import Line, Site
from callsheet._tracebacks import module_of, owner_of

_Role = Literal["user", "library", "wrapper", "event loop", "pool", "plumbing"]

_MOST_CALLERS = 3
_MOST_CODES = 4096
_roles: dict[int, tuple[CodeType, _Role]] = {}
"""Each run of a loop goes through the same codes. Holding one keeps its `id` its own."""


def site_of(frame: FrameType | None, handed_down: Site) -> tuple[Site, FrameType | None]:
    """That of what a frame is calling, and the user's frame there."""
    nearest = None
    while frame:
        code, role = _roles.get(id(frame.f_code)) or _note_role_of(frame)
        if role == "user":
            return _users_site(nearest, code.co_filename, frame.f_lineno), frame
        if role == "event loop":
            break  # Beyond this lies whoever runs it.
        if role == "library":
            nearest = nearest or Line(code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return Site(nearest or handed_down.nearest, handed_down.users), None


@lru_cache(maxsize=256)
def _users_site(nearest: Line | None, file: str, number: int) -> Site:
    line = Line(file, number)
    return Site(nearest or line, line)


def lines_that_called(frame: FrameType | None) -> tuple[int, ...]:
    numbers: list[int] = []
    while frame and len(numbers) < _MOST_CALLERS and (frame := frame.f_back):
        numbers.append(frame.f_lineno)
    return tuple(numbers)


def starter_of(frame: FrameType | None) -> str | None:
    """The name of the function that is starting work. A lambda or a comprehension has none of its own."""
    while frame:
        code, role = _roles.get(id(frame.f_code)) or _note_role_of(frame)
        if role == "event loop" or role == "pool":
            break
        if role != "plumbing" and code.co_name.isidentifier():
            return code.co_name
        frame = frame.f_back
    return None


def frames_of_the_job(frame: FrameType | None) -> Iterator[FrameType]:
    """From this one outwards, as far as the pool or the event loop that runs it."""
    while frame:
        _, role = _roles.get(id(frame.f_code)) or _note_role_of(frame)
        if role == "event loop" or role == "pool":
            return
        yield frame
        frame = frame.f_back


def is_a_pools_doing(frame: FrameType | None) -> bool:
    """Whether a pool made the call, with only the standard library and our own hooks in between."""
    while frame:
        _, role = _roles.get(id(frame.f_code)) or _note_role_of(frame)
        if role != "plumbing":
            return role == "pool"
        frame = frame.f_back
    return False


def _note_role_of(frame: FrameType) -> tuple[CodeType, _Role]:
    if len(_roles) >= _MOST_CODES:
        _roles.clear()
    code = frame.f_code
    entry = _roles[id(code)] = (code, _role_of(code, module_of(frame)))
    return entry


def _role_of(code: CodeType, module: str) -> _Role:
    if module == "asyncio.events":
        return "event loop"
    if module == "concurrent.futures.thread":
        return "pool"
    whose = owner_of(module, code.co_filename)
    if whose == "ours" or whose == "stdlib":
        return "plumbing"
    return "wrapper" if _is_a_wrapper(code) else whose


def _is_a_wrapper(code: CodeType) -> bool:
    """A decorator's line says nothing, since every caller of the function goes through it."""
    if code.co_flags & inspect.CO_VARARGS:
        return True
    passes_all_on = code.co_flags & inspect.CO_VARKEYWORDS or "wrap" in code.co_name
    return bool(passes_all_on and (code.co_freevars or code.co_name == "__call__"))
