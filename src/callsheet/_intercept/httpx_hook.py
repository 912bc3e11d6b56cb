"""Our hook for httpx and httpx2. vcrpy's own drains streams and catches in-process transports."""

import asyncio
import re
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import anyio

from callsheet._exchange import Reply
from callsheet._intercept.failures import failure_text
from callsheet._intercept.routing import (
    CANCELLED,
    Answer,
    Outgoing,
    Receiver,
    Tap,
    going_live,
    receiver_of,
)
from callsheet._wire.bodies import is_event_stream, reply_content

_PATIENCE = 60  # seconds that a replay waits to be cancelled, as its recording was
_AFTER_FRAME = re.compile(rb"(?<=\n\n)|(?<=\r\n\r\n)")
_ENCODING_HEADERS = ("content-encoding", "content-length")


class Hook:
    """Replacements for the methods of network transports. `httpx` is either of the two libraries."""

    def __init__(self, httpx: ModuleType) -> None:
        self._httpx = httpx
        bases = (httpx.SyncByteStream, httpx.AsyncByteStream)
        self._played = type("Played", (_Played, *bases), {})
        self._tapped = type("Tapped", (_Tapped, *bases), {})

    def handle_request(self, original: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        def handle_request(transport: Any, request: Any) -> Any:
            __tracebackhide__ = True
            url = str(request.url)
            if not (receiver := self._receiver(url, request)):
                return original(transport, request)
            outcome = receiver.receive(Outgoing(request.method, url, request.headers, request.read()))
            if isinstance(outcome, Answer):
                return self._play(outcome)
            with self._noting_errors(outcome), going_live():
                live = original(transport, request)
            response = self._tap(outcome, live)
            if response.is_error:
                response.stream.hold(b"".join(response.stream))
            return response

        return handle_request

    def handle_async_request(self, original: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        async def handle_async_request(transport: Any, request: Any) -> Any:
            __tracebackhide__ = True
            url = str(request.url)
            if not (receiver := self._receiver(url, request)):
                return await original(transport, request)
            outcome = receiver.receive(Outgoing(request.method, url, request.headers, await request.aread()))
            if isinstance(outcome, Answer):
                cancelled = outcome.reply.status is None and outcome.reply.error == CANCELLED
                # A real request always lets other tasks run.
                await anyio.sleep(_PATIENCE if cancelled else 0)
                return self._play(outcome)
            with self._noting_errors(outcome), going_live():
                live = await original(transport, request)
            response = self._tap(outcome, live)
            if response.is_error:
                response.stream.hold(b"".join([chunk async for chunk in response.stream]))
            return response

        return handle_async_request

    def _receiver(self, url: str, request: Any) -> Receiver | None:
        if self._httpx.__name__ == "httpx" and _respx_answers(request):
            return None
        return receiver_of(url, request.headers)

    def _play(self, answer: Answer) -> Any:
        __tracebackhide__ = True
        reply = answer.reply
        if reply.status is None:
            raise self._error(reply)
        content = reply_content(reply)
        if reply.error or answer.overrun:
            ending = answer.overrun or (lambda: self._error(reply))
            stream = self._played(content, ending, waits=reply.error == CANCELLED)
            return self._httpx.Response(reply.status, headers=reply.headers, stream=stream)
        headers = reply.headers if reply.events else {"content-length": str(len(content)), **reply.headers}
        return self._httpx.Response(reply.status, headers=headers, stream=self._httpx.ByteStream(content))

    def _error(self, reply: Reply) -> BaseException:
        kind = getattr(self._httpx, reply.error or "", None)
        if not (isinstance(kind, type) and issubclass(kind, self._httpx.RequestError)):
            kind = self._httpx.ReadTimeout if reply.error == CANCELLED else self._httpx.ReadError
        error: BaseException = kind(failure_text(reply))
        return error

    def _tap(self, tap: Tap, live: Any) -> Any:
        """A response that passes the live one on, decoded."""
        tap.status, tap.headers = live.status_code, dict(live.headers)
        headers = live.headers.multi_items()
        if "content-encoding" in live.headers:
            headers = [(name, value) for name, value in headers if name not in _ENCODING_HEADERS]
        stream = self._tapped(tap, live, self._noting_errors)
        return self._httpx.Response(live.status_code, headers=headers, stream=stream, extensions=live.extensions)

    @contextmanager
    def _noting_errors(self, tap: Tap) -> Iterator[None]:
        try:
            yield
        except self._httpx.RequestError as error:
            tap.error, tap.error_text = type(error).__name__, str(error)
            raise
        except asyncio.CancelledError:
            tap.error = CANCELLED
            raise


def _respx_answers(request: Any) -> bool:
    """respx patches the layer beneath the transport, so it would never see what we answer."""
    mocks = sys.modules.get("respx.mocks")
    if mocks is None:
        return False
    try:
        for router in mocks.HTTPCoreMocker.routers:
            for route in router.routes:
                if not route.pattern or route.pattern.match(request):
                    return not route.is_pass_through
    except AttributeError:
        pass  # These names are not documented. Without them we take the request, so that it can't get out.
    return False


class _Played:
    """A body that ends in an error."""

    def __init__(self, content: bytes, ending: Callable[[], BaseException], *, waits: bool) -> None:
        self._content, self._ending, self._waits = content, ending, waits

    def __iter__(self) -> Iterator[bytes]:
        __tracebackhide__ = True
        yield self._content
        raise self._ending()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        __tracebackhide__ = True
        yield self._content
        await anyio.sleep(_PATIENCE if self._waits else 0)
        raise self._ending()


class _Tapped:
    """A live body. Events are handed over one by one, so that the tap holds just those that the app took."""

    def __init__(self, tap: Tap, live: Any, noting_errors: Callable[[Tap], Any]) -> None:
        self._tap, self._live, self._noting_errors = tap, live, noting_errors
        self._held: bytes | None = None

    def hold(self, content: bytes) -> None:
        """Keep a body that was read ahead: the SDK closes an error's unread when it retries."""
        self._held = content

    def _pieces(self, chunk: bytes) -> Iterator[bytes]:
        for piece in filter(None, _AFTER_FRAME.split(chunk)) if is_event_stream(self._tap.headers) else [chunk]:
            self._tap.chunks.append(piece)
            yield piece

    def __iter__(self) -> Iterator[bytes]:
        if self._held is not None:
            yield self._held
            return
        with self._noting_errors(self._tap):
            for chunk in self._live.iter_bytes():
                yield from self._pieces(chunk)
        self._tap.exhausted = True

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._held is not None:
            yield self._held
            return
        with self._noting_errors(self._tap):
            async for chunk in self._live.aiter_bytes():
                for piece in self._pieces(chunk):
                    yield piece
        self._tap.exhausted = True

    def close(self) -> None:
        self._live.close()

    async def aclose(self) -> None:
        await self._live.aclose()
