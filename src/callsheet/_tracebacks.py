"""The only code that builds or edits a traceback.

A failure should end at the user's line. `__tracebackhide__` does that for pytest alone, and only for our own frames.
The functions here do it for every reader, and for the frames of libraries too.
"""

import inspect
import os
import sys
import sysconfig
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from types import FrameType, TracebackType
from typing import Literal, NamedTuple, TypeVar

from callsheet._collector import without_collecting

E = TypeVar("E", bound=BaseException)

Owner = Literal["ours", "library", "stdlib", "user"]

PACKAGE = __name__.partition(".")[0]
OUR_MADE_UP_FILE = f"<{PACKAGE}>"
"""Starts the file name of code that we compile to run in the user's modules."""

_STDLIB = (sysconfig.get_path("stdlib") + os.sep, os.path.dirname(os.__file__) + os.sep, "<frozen ")
HTTP_CLIENTS = ("openai", "httpx", "httpx2", "requests", "urllib", "urllib3", "http", "aiohttp", "httplib2", "vcr")
_NO_INSTRUCTION = -1
"""With this as its instruction, an entry of a traceback underlines no part of its line."""


class Hop(NamedTuple):
    """One entry of a traceback: a frame, with the instruction and the line that it was at."""

    frame: FrameType
    instruction: int
    line: int


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def caller(depth: int = 1) -> FrameType | None:
    """The frame that called the function which asks, or one that is further out."""
    try:
        return sys._getframe(depth + 1)
    except ValueError:  # The stack is not that deep.
        return None


def frames_by_thread() -> dict[int, FrameType]:
    """The innermost of each.

    Python 3.11 may collect garbage while it holds its lock on the list of threads. If a finalizer then lets another
    thread run, and that starts a third, the process hangs for good.
    """
    with without_collecting():
        return sys._current_frames()


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def owner(frame: FrameType) -> Owner:
    """Whose code a frame runs."""
    return owner_of(module_of(frame), frame.f_code.co_filename)


@lru_cache(maxsize=4096)
def owner_of(module: str, file: str) -> Owner:
    if module.startswith(f"{PACKAGE}.") or file.startswith(OUR_MADE_UP_FILE):
        return "ours"
    if not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts):
        return "library"
    builds_a_named_tuple = file == "<string>" and module.startswith("namedtuple_")
    if file.startswith(_STDLIB) or builds_a_named_tuple:
        return "stdlib"
    return "user"


def package_of(frame: FrameType) -> str:
    return module_of(frame).partition(".")[0]


def libraries_on_stack() -> frozenset[str]:
    """The installed packages through which the caller was reached, but for HTTP clients."""
    # To keep the frames would make a cycle, which holds all that they refer to until the next collection.
    modules = {frame.f_code.co_filename: frame.f_globals.get("__name__") for frame in outwards(inspect.currentframe())}
    libraries = (str(module) for file, module in modules.items() if owner_of(str(module), file) == "library")
    return frozenset(module.partition(".")[0] for module in libraries).difference(HTTP_CLIENTS)


def library_line_of(error: BaseException) -> str | None:
    """The last line of an installed package, other than an HTTP client, that lies past all of the user's."""
    for hop in reversed(_before_the_http_client(hops_of(error))):
        if owner(hop.frame) == "user":
            break
        if owner(hop.frame) == "library":
            return f"{module_of(hop.frame)}, line {hop.line}, in {hop.frame.f_code.co_name}"
    return None


def hops_of(error: BaseException) -> list[Hop]:
    """The traceback of `error`, from the outermost frame to the one that raised it."""
    hops = []
    entry = error.__traceback__
    while entry is not None:
        hops.append(Hop(entry.tb_frame, entry.tb_lasti, entry.tb_lineno))
        entry = entry.tb_next
    return hops


def trimmed(error: E, *, to_user: bool = False) -> E:
    """`error` with none of our frames. `to_user` keeps only those from the user's first to their last.

    The errors that are printed with it lose our frames too: a framework raises its own from that of a watched handler.
    """
    for related in _printed_with(error):
        _with_hops(related, _without_ours(hops_of(related)))
    if to_user:
        _with_hops(error, _within_the_users(hops_of(error)))
    return error


def placed_like(error: E, other: BaseException) -> E:
    """`error`, as if the user's code had raised it on the way that `other` took."""
    return trimmed(_with_hops(error, hops_of(other)), to_user=True)


def placed_on_stack(error: E, stack: Iterable[FrameType]) -> E:
    """`error`, as if the user's last line in a running `stack` had raised it. The outermost frame comes first."""
    hops = [Hop(frame, frame.f_lasti, frame.f_lineno) for frame in stack]
    return trimmed(_with_hops(error, hops), to_user=True)


def placed_at_line(error: E, file: str, line: int, function: str) -> E:
    """`error`, as if it had been raised at a line of a function that is not running."""
    # A traceback needs a frame, and only running code makes one. So a stub runs under the function's name and place.
    stub = compile("currentframe()", file, "eval").replace(co_name=function, co_firstlineno=line)
    frame = eval(stub, {"currentframe": inspect.currentframe}, {})
    return _with_hops(error, [Hop(frame, _NO_INSTRUCTION, line)])


def end_at(entry: TracebackType) -> None:
    """Drop all that follows `entry`. Unlike a new traceback, this holds for an error that is passing `__exit__`."""
    entry.tb_next = None


def take_over(verdict: BaseException, error: BaseException | None) -> None:
    """Give `verdict` the traceback of the app's `error`, or none if the app raised nothing.

    The app's frames show where a request was made. Those of the HTTP client say nothing more, and their arguments hold
    secrets. They are therefore cut from `error`, and from each error that led to it.
    """
    if error is None:
        _with_hops(verdict, [])
        return
    for link in chain_of(error):
        _with_hops(link, _before_the_http_client(hops_of(link)))
    _with_hops(verdict, hops_of(error))


def chain_of(error: BaseException) -> list[BaseException]:
    """`error`, and then each that led to it, as its cause or else its context.

    A group out of which one of them was unwrapped is left out, so that a walk into groups comes to an end.
    """
    links: dict[int, BaseException] = {}
    link: BaseException | None = error
    while link is not None and id(link) not in links:
        links[id(link)] = link
        link = link.__cause__ or link.__context__
    return [link for link in links.values() if link is error or not _holds_any(link, links)]


def errors_within(error: BaseException) -> Iterator[BaseException]:
    """Its chain, and the chain of each member of a group in that."""
    for link in chain_of(error):
        yield link
        for member in link.exceptions if isinstance(link, BaseExceptionGroup) else ():
            yield from errors_within(member)


def _holds_any(group: BaseException, ids: Container[int]) -> bool:
    members = group.exceptions if isinstance(group, BaseExceptionGroup) else ()
    return any(id(member) in ids or _holds_any(member, ids) for member in members)


def _printed_with(error: BaseException) -> list[BaseException]:
    """`error`, its cause, its context and the members of its group, and theirs in turn."""
    found: dict[int, BaseException] = {}
    waiting: list[BaseException | None] = [error]
    while waiting:
        each = waiting.pop()
        if each is None or id(each) in found:
            continue
        found[id(each)] = each
        waiting += [each.__cause__, each.__context__]
        if isinstance(each, BaseExceptionGroup):
            waiting += each.exceptions
    return list(found.values())


def _before_the_http_client(hops: Sequence[Hop]) -> Sequence[Hop]:
    for index, hop in enumerate(hops):
        if package_of(hop.frame) in HTTP_CLIENTS:
            return hops[:index]
    return hops


def _without_ours(hops: Sequence[Hop]) -> Sequence[Hop]:
    return [hop for hop in hops if owner(hop.frame) != "ours"]


def _within_the_users(hops: Sequence[Hop]) -> Sequence[Hop]:
    users = [index for index, hop in enumerate(hops) if owner(hop.frame) == "user"]
    if not users:
        return hops
    return hops[users[0] : users[-1] + 1]


def _with_hops(error: E, hops: Sequence[Hop]) -> E:
    head = None
    for frame, instruction, line in reversed(hops):
        # Some instructions belong to no line, and an entry must have one.
        head = TracebackType(head, frame, instruction, line or frame.f_code.co_firstlineno)
    return error.with_traceback(head)
