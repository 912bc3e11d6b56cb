"""Our hook for aiohttp. vcrpy's stub can't copy an upload, hold a reply back, or see a session's base URL.

The hook sits where a request gets its connection. By then aiohttp has built the URL and the body, and it comes here
again for each redirect. A request that the block answers gets a connection in memory, from which aiohttp parses the
reply as it would any other. A live request gets a real connection, and its reply is copied as it starts.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection

from callsheet._exchange import Reply
from callsheet._relay import failures
from callsheet._relay.messages import Answer
from callsheet._relay.playhead import Playhead
from callsheet._relay.tap import Tap
from callsheet._transports.patching.holding import wait_until_due_async
from callsheet._transports.patching.patches import Patch
from callsheet._transports.patching.scopes import ask, going_live, relay_for
from callsheet._transports.patching.websockets import refuse_websocket
from callsheet._wire.bodies import reason_of, reply_content
from callsheet._wire.recompression import compressed

_DESCRIBE_THE_WIRE = ("content-encoding", "transfer-encoding")
_NO_LIMIT = 2**30  # In bytes, on what a reader may hold.


class _Live(NamedTuple):
    connection: Connection
    request: Any
    tap: Tap | None
    """None where the request is left alone."""


_live: ContextVar[_Live | None] = ContextVar("callsheet_aiohttp", default=None)
"""aiohttp connects, sends and reads the reply in three calls, all from one task."""

_followed: ContextVar[tuple[Connection, Playhead] | None] = ContextVar("callsheet_aiohttp_stream", default=None)
"""The same, for a simulated stream."""


def aiohttp_patches() -> Iterator[Patch]:
    real_connect = aiohttp.BaseConnector.connect
    real_send = getattr(aiohttp.ClientRequest, "send", None)
    real_start = getattr(aiohttp.ClientResponse, "start", None)

    async def connect(connector: aiohttp.BaseConnector, request: Any, *args: Any, **kwargs: Any) -> Connection:
        __tracebackhide__ = True
        url = str(request.url)
        tap = None
        if request.headers.get("upgrade", "").lower() == "websocket":
            refuse_websocket(url, request.headers)
        elif relay := relay_for(url, request.headers):
            if not (real_send and real_start):
                raise relay.refuse(
                    f"callsheet can't intercept aiohttp {aiohttp.__version__}, so nothing was sent."
                ).error
            content = await _content(request)
            decision = ask(relay, request.method, url, request.headers, content, through_aiohttp=True)
            if isinstance(decision, Answer):
                connection = await _play(decision, connector, request)
                _followed.set((connection, decision.playhead) if decision.playhead else None)
                return connection
            tap = decision.tap
        with _noting_errors(tap, request, connected=False), going_live(url):
            connection = await real_connect(connector, request, *args, **kwargs)
        _live.set(_Live(connection, request, tap))
        return connection

    yield aiohttp.BaseConnector, "connect", connect
    if not (real_send and real_start):
        return

    async def send(request: Any, connection: Connection) -> Any:
        __tracebackhide__ = True
        live = _live.get()
        if not live or live.connection is not connection:
            return await real_send(request, connection)
        with _noting_errors(live.tap, request, connected=True), going_live(str(request.url)):
            return await real_send(request, connection)

    async def start(response: aiohttp.ClientResponse, connection: Connection) -> Any:
        __tracebackhide__ = True
        followed = _followed.get()
        if followed and followed[0] is connection:
            await real_start(response, connection)
            _follow(response, followed[1])
            return response
        live = _live.get()
        if not live or live.connection is not connection or not live.tap:
            return await real_start(response, connection)
        with _noting_errors(live.tap, live.request, connected=True):
            await real_start(response, connection)
            await _copy_reply(response, live.tap)
        return response

    yield aiohttp.ClientRequest, "send", send
    yield aiohttp.ClientResponse, "start", start


class _Collector:
    """Stands in for the writer of a request's body."""

    def __init__(self) -> None:
        self.content = bytearray()

    async def write(self, chunk: bytes, **options: object) -> None:
        self.content += chunk


async def _content(request: Any) -> bytes:
    """The bytes of a request's body. A file or a stream can be read only once, so they then take its place."""
    if not isinstance(request.body, aiohttp.Payload):
        return bytes(request.body or b"")
    collector = _Collector()
    await request.body.write(collector)  # type: ignore[arg-type]
    content = bytes(collector.content)
    payload = aiohttp.BytesPayload(content, content_type=request.body.content_type)
    if hasattr(request, "update_body"):
        await request.update_body(payload)
    else:  # Before aiohttp 3.12.
        request.body = payload
    return content


async def _copy_reply(response: aiohttp.ClientResponse, tap: Tap) -> None:
    content = await response.content.read()
    headers = {name.lower(): ", ".join(response.headers.getall(name)) for name in response.headers}
    tap.take_whole(response.status, response.reason or "", headers, content)
    if content:
        loop = asyncio.get_running_loop()
        response.content = aiohttp.StreamReader(ResponseHandler(loop), limit=max(len(content), 2**16), loop=loop)
        response.content.feed_data(content)
        response.content.feed_eof()


def _follow(response: aiohttp.ClientResponse, playhead: Playhead) -> None:
    # Without this private method the body stays as it is, and counts as unread, so that the app is never blamed.
    if hasattr(aiohttp.StreamReader, "_wait"):
        response.content = _Piecewise(playhead)


class _Piecewise(aiohttp.StreamReader):
    """A body whose next piece comes just when the app waits for it."""

    def __init__(self, playhead: Playhead) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(ResponseHandler(loop), limit=_NO_LIMIT, loop=loop)
        self._pieces = playhead.pieces()
        self._whole = playhead.whole

    async def _wait(self, func_name: str) -> None:
        piece = next(self._pieces, None)
        if piece is not None:
            self.feed_data(piece)
        elif self._whole.error:
            raise aiohttp.ClientPayloadError(failures.failure_text(self._whole))
        else:
            self.feed_eof()


def _surroundings(request: Any) -> dict[str, object]:
    return {"connection_key": request.connection_key, "request_info": request.request_info}


@contextmanager
def _noting_errors(tap: Tap | None, request: Any, *, connected: bool) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if tap:
            tap.take_exception(error, connected=connected, **_surroundings(request))
        raise


async def _play(answer: Answer, connector: aiohttp.BaseConnector, request: Any) -> Connection:
    __tracebackhide__ = True
    await wait_until_due_async(answer)
    reply = answer.reply
    if reply.status is None and reply.error in failures.WHILE_CONNECTING:
        raise _error(reply, request)
    loop = asyncio.get_running_loop()
    protocol = ResponseHandler(loop)
    protocol.connection_made(_Memory())
    protocol.force_close()  # The connector must not keep it for a live request.
    if reply.status is None:
        protocol.set_exception(_error(reply, request))
    else:
        protocol.data_received(_on_the_wire(reply))
    return Connection(connector, request.connection_key, protocol, loop)


def _error(reply: Reply, request: Any) -> BaseException:
    return failures.error_for(reply, aiohttp.ClientConnectionError, _surroundings(request))


def _on_the_wire(reply: Reply) -> bytes:
    content = reply_content(reply)
    headers = {name: value for name, value in reply.headers.items() if name not in _DESCRIBE_THE_WIRE}
    if reply.encoding:
        content = compressed(content, reply.encoding)
        headers["content-encoding"] = reply.encoding
    if content or "content-length" not in headers:  # The reply to a HEAD has a length and no content.
        headers["content-length"] = str(len(content))
    lines = [f"HTTP/1.1 {reply.status} {reason_of(reply)}", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode(errors="surrogateescape") + content


class _Memory(asyncio.Transport):
    """A connection that leads nowhere."""

    def __init__(self) -> None:
        super().__init__()
        self._is_closed = False

    def write(self, data: object) -> None:
        pass

    def pause_reading(self) -> None:
        pass

    def resume_reading(self) -> None:
        pass

    def is_closing(self) -> bool:
        return self._is_closed

    def close(self) -> None:
        self._is_closed = True

    abort = close
