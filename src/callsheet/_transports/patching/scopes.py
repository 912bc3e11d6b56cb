"""Which open block a request belongs to, and handing it to that block's relay.

Each open block has a scope, and scopes nest. A request belongs to the innermost scope of the code that sent it.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from urllib.parse import urlsplit

from callsheet._relay.messages import Answer, Forward, Outgoing, Refuse
from callsheet._relay.relay import Relay
from callsheet._transports.patching.masters import current_master
from callsheet._wire.served import served_at

LEFT_ALONE = Forward(None)


@dataclass(eq=False)
class Scope:
    relay: Relay
    parent: "Scope | None"


_entered: ContextVar[Scope | None] = ContextVar("callsheet_scope", default=None)
_open: list[Scope] = []
_ambient: list[Scope] = []
_lock = threading.RLock()

_live: ContextVar[bool] = ContextVar("callsheet_live", default=False)
_live_hosts: set[str | None] = set()


def open_scope(relay: Relay, *, ambient: bool) -> Scope:
    """Start sending requests to `relay`. An ambient scope also holds scopes opened in other threads and tasks."""
    with _lock:
        parent = _enclosing()
        if parent is None and _ambient:
            parent = _ambient[-1]
        scope = Scope(relay, parent)
        _open.append(scope)
        if ambient:
            _ambient.append(scope)
    _entered.set(scope)
    return scope


def close_scope(scope: Scope) -> None:
    with _lock:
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


def innermost() -> list[Relay]:
    """The innermost open blocks that the caller could be in. Threads inherit no context, so there may be several."""
    scopes = list(_open)
    if len(scopes) > 1:
        enclosing = _enclosing()
        parents = {scope.parent for scope in scopes}
        scopes = [scope for scope in scopes if scope not in parents and _is_within(scope, enclosing)]
    return [scope.relay for scope in scopes]


def relay_for(url: str, headers: Mapping[str, str]) -> Relay | None:
    """None where the request is to be left alone."""
    __tracebackhide__ = True
    if _live.get() or served_at(url):
        return None
    relays = [relay for relay in innermost() if relay.wants(url, headers)]
    if len(relays) > 1:
        reason = (
            "a request came from outside several blocks that are open side by side, so its own is unknown. "
            "Open one block around all the threads or tasks, or send from the one that opened the block."
        )
        refusals = [relay.refuse(reason) for relay in relays]
        raise refusals[0].error
    return relays[0] if relays else None


def ask(
    relay: Relay, method: str, url: str, headers: Mapping[str, str], content: bytes, *, through_aiohttp: bool = False
) -> Answer | Forward:
    """For a request from the app's own thread or task."""
    __tracebackhide__ = True
    return decision_on(relay, Outgoing(method, url, headers, content, through_aiohttp, current_master()))


def decision_on(relay: Relay, outgoing: Outgoing) -> Answer | Forward:
    """A refusal is raised."""
    __tracebackhide__ = True
    decision = relay.receive(outgoing)
    if isinstance(decision, Refuse):
        raise decision.error
    return decision


@contextmanager
def going_live(url: str) -> Iterator[None]:
    """While one hook sends a request on, those in the libraries beneath it let that through."""
    _live_hosts.add(urlsplit(url).hostname)
    with unhooked():
        yield


@contextmanager
def unhooked() -> Iterator[None]:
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


def _enclosing() -> Scope | None:
    scope = _entered.get()
    while scope and scope not in _open:
        scope = scope.parent
    return scope


def _is_within(scope: Scope | None, outer: Scope | None) -> bool:
    while scope and scope is not outer:
        scope = scope.parent
    return scope is outer
