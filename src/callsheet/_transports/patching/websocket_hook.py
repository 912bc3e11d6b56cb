"""Gives the clients of the `websockets` package a stand-in, where they connect in WebSocket mode."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import websockets.asyncio.client
import websockets.sync.client
from websockets.datastructures import Headers

from callsheet._origins.rerouting import rerouted
from callsheet._relay.messages import Outgoing
from callsheet._transports.patching.patches import Patch, Reusable, patched
from callsheet._transports.patching.scopes import relay_for, unhooked
from callsheet._transports.patching.stand_in_sockets import AsyncStandIn, SyncStandIn, failing_as_the_library_does
from callsheet._transports.websocket.channel import Channel
from callsheet._transports.websocket.drivers import AsyncDriver, SyncDriver
from callsheet._wire.endpoints import is_socket_mode

_TARGET = "callsheet_target"
"""Noted on each of the library's objects that will connect in WebSocket mode."""


class _Target(NamedTuple):
    url: str
    headers: dict[str, str]

    @property
    def path(self) -> str:
        parts = urlsplit(self.url)
        return f"{parts.path}?{parts.query}" if parts.query else parts.path

    def channel(self) -> Channel | None:
        """None where the socket is left alone."""
        find_relay = partial(relay_for, self.url, self.headers)
        return Channel(Outgoing("GET", self.url, self.headers, b""), find_relay) if find_relay() else None


@contextmanager
def hooking() -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(patched(_reusable.patches()))
        if not hasattr(websockets.sync.client, "reconnect"):
            # Before 17.1 it is one function, to which the SDK keeps a reference of its own.
            connect: Any = websockets.sync.client.connect
            stack.enter_context(rerouted(connect, _hooked_function))
        yield


def _patches() -> Iterator[Patch]:
    connector: Any = websockets.asyncio.client.connect
    yield connector, "__init__", _noting_target(connector.__init__)
    yield connector, "__await__", _hooked_await(connector.__await__)
    if connector := getattr(websockets.sync.client, "reconnect", None):
        yield connector, "__init__", _noting_target(connector.__init__)
        yield connector, "connect", _hooked_method(connector.connect)


_reusable = Reusable(_patches)


def _target_of(uri: object, options: dict[str, Any]) -> _Target | None:
    if not isinstance(uri, str) or not uri.lower().startswith(("ws://", "wss://")) or not is_socket_mode(uri):
        return None
    given = Headers(options.get("additional_headers") or ())
    return _Target(uri, {name.lower(): value for name, value in given.raw_items()})


def _noting_target(original: Callable[..., None]) -> Callable[..., None]:
    def initialise(connector: Any, uri: Any, *args: Any, **options: Any) -> None:
        __tracebackhide__ = True
        target = _target_of(uri, options)
        if target is None:
            original(connector, uri, *args, **options)
            return
        with unhooked():  # It only parses the URL, which is where any other socket to a model is refused.
            original(connector, uri, *args, **options)
        setattr(connector, _TARGET, target)

    return initialise


def _connect_sync(target: _Target | None, connect: Callable[[], Any]) -> Any:
    __tracebackhide__ = True
    channel = target.channel() if target else None
    if target is None or channel is None:
        return connect()

    def connect_live() -> Any:
        return connect().__enter__()  # A connection that was never entered warns when it is used.

    with failing_as_the_library_does():
        return SyncStandIn(SyncDriver(channel, connect_live), target.path, target.headers)


def _hooked_method(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def connect(connector: Any) -> Any:
        __tracebackhide__ = True
        return _connect_sync(getattr(connector, _TARGET, None), partial(original, connector))

    return connect


def _hooked_function(original: Callable[..., Any]) -> Callable[..., Any]:
    def connect(uri: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        return _connect_sync(_target_of(uri, options), partial(original, uri, **options))

    return connect


class _Awaiting:
    """Awaits a connector as the library would."""

    def __init__(self, original: Callable[[Any], Generator[Any, None, Any]], connector: Any) -> None:
        self._original = original
        self._connector = connector

    def __await__(self) -> Generator[Any, None, Any]:
        return self._original(self._connector)


def _hooked_await(original: Callable[[Any], Generator[Any, None, Any]]) -> Callable[[Any], Generator[Any, None, Any]]:
    async def connect(connector: Any) -> Any:
        __tracebackhide__ = True
        target: _Target | None = getattr(connector, _TARGET, None)
        channel = target.channel() if target else None
        if target is None or channel is None:
            return await _Awaiting(original, connector)
        driver = AsyncDriver(channel, partial(_Awaiting, original, connector))
        with failing_as_the_library_does():
            await driver.open()
        # In older versions, the end of `async with` closes what the connector kept here.
        connector.connection = AsyncStandIn(driver, target.path, target.headers)
        return connector.connection

    return lambda connector: connect(connector).__await__()
