"""What passes between the hooks and a block, and which open block a request belongs to."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit

import anyio

from callsheet._exchange import Reply
from callsheet._relay.tap import Tap
from callsheet._relay.waiting import Wait, wait_out, wait_out_async


class Outgoing(NamedTuple):
    method: str
    url: str
    headers: Mapping[str, str]
    """Looked up in any letter case."""
    content: bytes
    through_aiohttp: bool = False


class Hold(Protocol):
    """Keeps a reply from finishing sooner than it did while recording."""

    def waits(self, *, in_task: bool) -> Iterator[Wait]:
        """What to wait for, one after another. Raises where the reply must not finish at all."""

    def finish(self) -> None:
        """The app has its reply, or no longer wants it."""


class Answer(NamedTuple):
    """A reply to give in place of the server's. A hook waits on it before it gives the app the last of it."""

    reply: Reply
    overrun: Callable[[], BaseException] | None = None
    """Gives the error for an app that reads past the end of a body which it closed early when recording."""
    hold: Hold | None = None

    def wait(self) -> None:
        __tracebackhide__ = True
        if self.hold:
            try:
                wait_out(self.hold.waits(in_task=False))
            finally:
                self.hold.finish()

    async def wait_async(self) -> None:
        __tracebackhide__ = True
        try:
            await anyio.sleep(0)  # A real request always lets other tasks run.
            if self.hold:
                await wait_out_async(self.hold.waits(in_task=True))
        finally:
            if self.hold:
                self.hold.finish()


class Receiver(Protocol):
    skips_waits: bool
    """Whether the SDK may retry at once, since no server is there to spare."""

    def wants(self, url: str, headers: Mapping[str, str]) -> bool:
        """False leaves the request alone."""

    def receive(self, outgoing: Outgoing) -> Answer | Tap | None:
        """Answer a request, let it go live through a tap, or give None to leave it alone. Raises to refuse it."""

    def refuse(self, reason: str) -> BaseException:
        """Remember that the test must fail, and give the error to raise."""


@dataclass(eq=False)
class Scope:
    receiver: Receiver
    parent: "Scope | None"


_entered: ContextVar[Scope | None] = ContextVar("callsheet_scope", default=None)
_live: ContextVar[bool] = ContextVar("callsheet_live", default=False)
_open: list[Scope] = []
_ambient: list[Scope] = []
_live_hosts: set[str | None] = set()


def open_scope(receiver: Receiver, *, ambient: bool) -> Scope:
    """Start sending requests to `receiver`. An ambient scope also holds scopes opened in other threads and tasks."""
    scope = Scope(receiver, _enclosing() or next(reversed(_ambient), None))
    _open.append(scope)
    if ambient:
        _ambient.append(scope)
    _entered.set(scope)
    return scope


def close_scope(scope: Scope) -> None:
    _open.remove(scope)
    if not _open:
        _live_hosts.clear()
    if scope in _ambient:
        _ambient.remove(scope)
    for other in _open:
        if other.parent is scope:
            other.parent = scope.parent
    if _entered.get() is scope:
        _entered.set(scope.parent)


def _enclosing() -> Scope | None:
    scope = _entered.get()
    while scope and scope not in _open:
        scope = scope.parent
    return scope


def innermost() -> list[Receiver]:
    """The innermost open blocks that the caller could be in. Threads inherit no context, so there may be several."""
    scopes = list(_open)
    if len(scopes) > 1:
        enclosing = _enclosing()
        parents = {scope.parent for scope in scopes}
        scopes = [scope for scope in scopes if scope not in parents and _is_within(scope, enclosing)]
    return [scope.receiver for scope in scopes]


def _is_within(scope: Scope | None, outer: Scope | None) -> bool:
    while scope and scope is not outer:
        scope = scope.parent
    return scope is outer


def receiver_of(url: str, headers: Mapping[str, str]) -> Receiver | None:
    if _live.get():
        return None
    receivers = [receiver for receiver in innermost() if receiver.wants(url, headers)]
    if len(receivers) > 1:
        reason = (
            "a request came from outside several blocks that are open side by side, so its own is unknown. "
            "Open one block around all the threads or tasks, or send from the one that opened the block."
        )
        errors = [receiver.refuse(reason) for receiver in receivers]
        raise errors[0]
    return receivers[0] if receivers else None


@contextmanager
def going_live(url: str) -> Iterator[None]:
    """While one hook sends a request on, those in the libraries beneath it let that through."""
    _live_hosts.add(urlsplit(url).hostname)
    token = _live.set(True)
    try:
        yield
    finally:
        _live.reset(token)


def is_going_live() -> bool:
    return _live.get()


def has_gone_live(host: str) -> bool:
    """Whether a hook has sent any request on to this host since the first open block began."""
    return host.lower() in _live_hosts
