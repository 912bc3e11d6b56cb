"""What passes between the hooks and a block, and which open block a request belongs to."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from callsheet._exchange import Reply
from callsheet._wire.bodies import parse_reply
from callsheet._wire.compression import Undecodable, decompressed
from callsheet._wire.events import event_of, is_terminal

_LARGEST_BODY = 2**30

CANCELLED = "Cancelled"
"""`Reply.error` where the app's task was cancelled while it waited."""


class Outgoing(NamedTuple):
    method: str
    url: str
    headers: Mapping[str, str]
    """Looked up in any letter case."""
    content: bytes


class Answer(NamedTuple):
    """A reply to give in place of the server's."""

    reply: Reply
    overrun: Callable[[], BaseException] | None = None
    """Gives the error for an app that reads past the end of a body which it closed early when recording."""


@dataclass
class Tap:
    """Collects a live reply as the app receives it."""

    url: str
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    chunks: list[bytes] = field(default_factory=list)
    error: str | None = None
    error_text: str | None = None
    exhausted: bool = False

    def take_whole(self, status: int, headers: Mapping[str, str], content: bytes) -> None:
        """Take a reply that has all come, whether or not its client has decompressed it."""
        with suppress(Undecodable):
            content = decompressed(content, headers.get("content-encoding", ""), _LARGEST_BODY)
        self.status, self.headers = status, headers
        self.chunks.append(content)
        self.exhausted = True

    def reply(self) -> Reply:
        """The reply so far."""
        content = b"".join(self.chunks)
        reply = parse_reply(self.url, self.status, self.headers, content)
        if self.exhausted:
            return reply
        if self.error or self.status is None:
            return replace(reply, error=self.error or "ConnectError", error_text=self.error_text)
        events = reply.events
        if events and isinstance(events[-1], str) and not events[-1].endswith(("\n\n", "\r\n\r\n")):
            events = events[:-1]  # How much of the next frame had come is chance.
        whole = content.rstrip().endswith(b"[DONE]") or any(map(is_terminal, filter(None, map(event_of, events or ()))))
        return replace(reply, events=events, closed_early=not whole)


class Receiver(Protocol):
    skips_waits: bool
    """Whether the SDK may retry at once, since no server is there to spare."""

    def wants(self, url: str, headers: Mapping[str, str]) -> bool:
        """False leaves the request alone."""

    def receive(self, outgoing: Outgoing) -> Answer | Tap:
        """Answer a request, or let it go live through a tap. Raises to refuse it."""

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
def going_live() -> Iterator[None]:
    """While one hook sends a request on, those in the libraries beneath it let that through."""
    token = _live.set(True)
    try:
        yield
    finally:
        _live.reset(token)
