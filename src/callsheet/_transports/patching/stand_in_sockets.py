"""What a `websockets` client gets in place of a connection in WebSocket mode.

Each is of the library's own class, with none of its insides. So anything that is not spelt out here fails loudly.
"""

import asyncio
import logging
import threading
import uuid
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import websockets.asyncio.client
import websockets.sync.client
from websockets.datastructures import Headers
from websockets.exceptions import ConnectionClosed, ConnectionClosedError, ConnectionClosedOK, InvalidStatus
from websockets.frames import OK_CLOSE_CODES, Close
from websockets.http11 import Request, Response
from websockets.protocol import State

from callsheet._relay import failures
from callsheet._relay.waiting import Wait, task_switches, wait_out, wait_out_async
from callsheet._transports.websocket.channel import Closed, HandshakeFailed
from callsheet._transports.websocket.drivers import AsyncDriver, Message, SyncDriver
from callsheet._wire.bodies import reason_of, reply_content
from callsheet._wire.websocket import CLOSED_NORMALLY, CLOSED_WITHOUT_A_WORD, Closing

_GLANCE = 0.1
_SWITCHES_BETWEEN_EVENTS = 3


@contextmanager
def failing_as_the_library_does() -> Iterator[None]:
    """For a handshake."""
    __tracebackhide__ = True
    try:
        yield
    except HandshakeFailed as failed:
        reply = failed.reply
        if reply.status is None:
            raise failures.error_for(reply, failures.PlayedFailure) from None
        response = Response(reply.status, reason_of(reply), Headers(reply.headers), reply_content(reply))
        raise InvalidStatus(response) from None


def _error_for(closed: Closed) -> ConnectionClosed:
    if closed.closing.code == CLOSED_WITHOUT_A_WORD:
        return ConnectionClosedError(None, None)
    frame = Close(*closed.closing)
    kind = ConnectionClosedOK if frame.code in OK_CLOSE_CODES else ConnectionClosedError
    return kind(frame, frame, closed.by_server)


def _whole(message: Any) -> Message:
    """A message may be given in fragments."""
    if isinstance(message, str | bytes):
        return message
    if isinstance(message, bytearray | memoryview):
        return bytes(message)
    if isinstance(message, Mapping) or not isinstance(message, Iterable):
        raise TypeError("data must be str, bytes, or iterable")
    fragments = list(message)
    return "".join(fragments) if all(isinstance(each, str) for each in fragments) else b"".join(fragments)


def _decoded(message: Message, decode: bool | None) -> Message:
    """Every event is a text message."""
    if decode is False:
        return message.encode() if isinstance(message, str) else message
    return message if isinstance(message, str) else message.decode(errors="replace")


class _StandIn:
    _driver: SyncDriver | AsyncDriver

    latency = 0.0
    subprotocol = None
    local_address = None
    remote_address = None
    logger = logging.getLogger("websockets.client")

    def _set_up(self, path: str, headers: Mapping[str, str]) -> None:
        self.id = uuid.uuid4()
        self.request = Request(path, Headers(headers))
        live = self._driver.live
        self.response = Response(101, "Switching Protocols", Headers()) if live is None else live.response

    def _closed(self) -> Closed | None:
        self._driver.notice_closing()
        return self._driver.channel.closed

    @property
    def state(self) -> State:
        return State.CLOSED if self._closed() else State.OPEN

    @property
    def close_code(self) -> int | None:
        closed = self._closed()
        return closed.closing.code if closed else None

    @property
    def close_reason(self) -> str | None:
        closed = self._closed()
        return closed.closing.reason if closed else None

    def _check_it_is_open(self) -> None:
        if closed := self._closed():
            raise _error_for(closed)


# Typed as `Any`, since their signatures differ from one version of the library to the next.
_SyncConnection: Any = websockets.sync.client.ClientConnection
_AsyncConnection: Any = websockets.asyncio.client.ClientConnection


class SyncStandIn(_StandIn, _SyncConnection):  # type: ignore[misc]
    _driver: SyncDriver

    def __init__(self, driver: SyncDriver, path: str, headers: Mapping[str, str]) -> None:
        self._driver = driver
        self._set_up(path, headers)

    def send(self, message: Any, **options: Any) -> None:
        __tracebackhide__ = True
        try:
            self._driver.send(_whole(message), **options)
        except Closed as closed:
            raise _error_for(closed) from closed.__cause__

    def recv(self, timeout: float | None = None, decode: bool | None = None) -> Message:
        __tracebackhide__ = True
        try:
            return _decoded(self._driver.receive(timeout), decode)
        except Closed as closed:
            raise _error_for(closed) from None

    def recv_streaming(self, decode: bool | None = None) -> Iterator[Message]:
        yield self.recv(decode=decode)

    def close(self, code: int = CLOSED_NORMALLY, reason: str = "") -> None:
        self._driver.close(Closing(int(code), reason))

    def wait_closed(self, timeout: float | None = None) -> bool:
        waited = 0.0
        while not self._closed() and (timeout is None or waited < timeout):
            wait_out([Wait(self._driver.channel.next_change(), _GLANCE)])
            waited += _GLANCE
        return self._closed() is not None

    def ping(self, *args: Any, **kwargs: Any) -> threading.Event:
        self._check_it_is_open()
        pong = threading.Event()
        pong.set()
        return pong

    def pong(self, *args: Any, **kwargs: Any) -> None:
        self._check_it_is_open()


class _Transport:
    """All that clients use of one."""

    def __init__(self, driver: AsyncDriver) -> None:
        self.abort = self.close = driver.abort
        self.is_closing = lambda: driver.channel.closed is not None


class AsyncStandIn(_StandIn, _AsyncConnection):  # type: ignore[misc]
    _driver: AsyncDriver

    def __init__(self, driver: AsyncDriver, path: str, headers: Mapping[str, str]) -> None:
        self._driver = driver
        self._set_up(path, headers)
        self.transport = _Transport(driver)

    async def send(self, message: Any, **options: Any) -> None:
        __tracebackhide__ = True
        if isinstance(message, AsyncIterable):
            message = [fragment async for fragment in message]
        try:
            await self._driver.send(_whole(message), **options)
        except Closed as closed:
            raise _error_for(closed) from closed.__cause__

    async def recv(self, decode: bool | None = None) -> Message:
        __tracebackhide__ = True
        # Played events are all there at once. A reader that let no other task run would overflow its queue.
        await wait_out_async(task_switches(_SWITCHES_BETWEEN_EVENTS))
        try:
            return _decoded(await self._driver.receive(), decode)
        except Closed as closed:
            raise _error_for(closed) from None

    async def recv_streaming(self, decode: bool | None = None) -> AsyncIterator[Message]:
        yield await self.recv(decode)

    async def close(self, code: int = CLOSED_NORMALLY, reason: str = "") -> None:
        await self._driver.close(Closing(int(code), reason))

    async def wait_closed(self) -> None:
        while not self._closed():
            await wait_out_async([Wait(self._driver.channel.next_change(), _GLANCE)])

    async def ping(self, *args: Any, **kwargs: Any) -> asyncio.Future[float]:
        self._check_it_is_open()
        pong = asyncio.get_running_loop().create_future()
        pong.set_result(0.0)
        return pong

    async def pong(self, *args: Any, **kwargs: Any) -> None:
        self._check_it_is_open()
