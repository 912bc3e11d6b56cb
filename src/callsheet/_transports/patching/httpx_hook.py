"""Our hook for httpx and httpx2. vcrpy's own drains streams and catches in-process transports."""

import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from types import ModuleType
from typing import Any

import anyio

from callsheet._exchange import CANCELLED, Reply
from callsheet._relay import failures
from callsheet._relay.messages import Answer, Forward
from callsheet._relay.pacing import comes_all_at_once, seconds_to_be_cancelled, start_of_last_piece
from callsheet._relay.playhead import Playhead
from callsheet._relay.tap import Tap
from callsheet._transports.patching.holding import wait_until_due, wait_until_due_async
from callsheet._transports.patching.scopes import LEFT_ALONE, ask, going_live, relay_for
from callsheet._wire.bodies import is_event_stream, reply_content
from callsheet._wire.events import AFTER_FRAME

_ENCODING_HEADERS = (b"content-encoding", b"content-length")


class Hook:
    """Replacements for the methods of network transports. `httpx` is either of the two libraries."""

    def __init__(self, httpx: ModuleType) -> None:
        self._httpx = httpx
        bases = (httpx.SyncByteStream, httpx.AsyncByteStream)
        self._played = type("Played", (_Played, *bases), {})
        self._followed = type("Followed", (_Followed, *bases), {})
        self._tapped = type("Tapped", (_Tapped, *bases), {})

    def handle_request(self, original: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        def handle_request(transport: Any, request: Any) -> Any:
            __tracebackhide__ = True
            if self._respx_answers(request):
                return original(transport, request)
            url = str(request.url)
            decision: Answer | Forward = LEFT_ALONE
            if relay := relay_for(url, request.headers):
                decision = ask(relay, request.method, url, request.headers, request.read())
            if isinstance(decision, Answer):
                if comes_all_at_once(decision.reply):
                    wait_until_due(decision)
                return self._play(decision)
            with self._noting_errors(decision.tap), going_live(url):
                live = original(transport, request)
            if decision.tap is None:
                return live
            response = self._tap(decision.tap, live)
            if response.is_error:
                response.stream.keep(b"".join(response.stream))
            return response

        return handle_request

    def handle_async_request(self, original: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        async def handle_async_request(transport: Any, request: Any) -> Any:
            __tracebackhide__ = True
            if self._respx_answers(request):
                return await original(transport, request)
            url = str(request.url)
            decision: Answer | Forward = LEFT_ALONE
            if relay := relay_for(url, request.headers):
                decision = ask(relay, request.method, url, request.headers, await request.aread())
            if isinstance(decision, Answer):
                if decision.hold and comes_all_at_once(decision.reply):
                    await wait_until_due_async(decision)
                else:
                    await anyio.sleep(0)  # A real request always lets other tasks run.
                return self._play(decision)
            with self._noting_errors(decision.tap), going_live(url):
                live = await original(transport, request)
            if decision.tap is None:
                return live
            response = self._tap(decision.tap, live)
            if response.is_error:
                response.stream.keep(b"".join([chunk async for chunk in response.stream]))
            return response

        return handle_async_request

    def _respx_answers(self, request: Any) -> bool:
        """respx patches the layer beneath the transport, so it would never see what we answer."""
        mocks = sys.modules.get("respx.mocks")
        if mocks is None or self._httpx.__name__ != "httpx":
            return False
        try:
            for router in mocks.HTTPCoreMocker.routers:
                for route in router.routes:
                    if not route.pattern or route.pattern.match(request):
                        return not route.is_pass_through
        except AttributeError:
            pass  # These names are not documented. Without them we take the request, so that it can't get out.
        return False

    def _play(self, answer: Answer) -> Any:
        __tracebackhide__ = True
        reply = answer.reply
        if reply.status is None:
            raise self._error(reply)
        content = b"" if answer.playhead else reply_content(reply)
        headers = reply.headers
        if answer.playhead:
            stream = self._followed(answer, answer.playhead, self._error)
        elif reply.error:
            stream = self._played(answer, content, lambda: self._error(reply))
        elif answer.overrun:
            stream = self._played(answer, content, answer.overrun)
        else:
            stream = self._played(answer, content, None) if answer.hold else self._httpx.ByteStream(content)
            if not reply.events:
                headers = {"content-length": str(len(content)), **headers}
        extensions = {} if reply.reason is None else {"reason_phrase": reply.reason.encode(errors="replace")}
        # As text, httpx would take only ASCII.
        raw_headers = [(name, value.encode(errors="replace")) for name, value in headers.items()]
        return self._httpx.Response(reply.status, headers=raw_headers, stream=stream, extensions=extensions)

    def _error(self, reply: Reply) -> BaseException:
        kind = getattr(self._httpx, reply.error or "", None)
        if not (isinstance(kind, type) and issubclass(kind, self._httpx.RequestError)):
            kind = self._httpx.ReadTimeout if reply.error == CANCELLED else self._httpx.ReadError
        error: BaseException = failures.rebuild(reply.exception) or kind(failures.failure_text(reply))
        return error

    def _tap(self, tap: Tap, live: Any) -> Any:
        """A response that passes the live one on, decoded."""
        tap.take_head(live.status_code, live.reason_phrase, dict(live.headers))
        headers = live.headers.raw
        if "content-encoding" in live.headers:
            headers = [(name, value) for name, value in headers if name.lower() not in _ENCODING_HEADERS]
        stream = self._tapped(tap, live, self._noting_errors)
        return self._httpx.Response(live.status_code, headers=headers, stream=stream, extensions=live.extensions)

    @contextmanager
    def _noting_errors(self, tap: Tap | None) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if tap and isinstance(error, self._httpx.RequestError):
                tap.take_error(type(error).__name__, str(error))
            elif tap:
                tap.take_exception(error, connected=tap.status is not None)
            raise


class _Played:
    """A body whose end is held back, or is an error."""

    def __init__(self, answer: Answer, content: bytes, ending: Callable[[], BaseException] | None) -> None:
        self._answer = answer
        self._ending = ending
        last_starts = start_of_last_piece(answer.reply, content)
        self._early, self._last = content[:last_starts], content[last_starts:]

    def __iter__(self) -> Iterator[bytes]:
        __tracebackhide__ = True
        yield self._early
        wait_until_due(self._answer)
        yield self._last
        if self._ending:
            raise self._ending()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        __tracebackhide__ = True
        yield self._early
        await wait_until_due_async(self._answer)
        yield self._last
        await anyio.sleep(seconds_to_be_cancelled(self._answer.reply))
        if self._ending:
            raise self._ending()

    def close(self) -> None:
        if self._answer.hold:
            self._answer.hold.finish()

    async def aclose(self) -> None:
        self.close()


class _Followed:
    """A simulated stream, handed over piece by piece. The last piece may be held back."""

    def __init__(self, answer: Answer, playhead: Playhead, error_for: Callable[[Reply], BaseException]) -> None:
        self._answer = answer
        self._playhead = playhead
        self._error_for = error_for

    def __iter__(self) -> Iterator[bytes]:
        __tracebackhide__ = True
        pieces = self._playhead.pieces()
        yield from islice(pieces, self._playhead.count - 1)
        wait_until_due(self._answer)
        yield from self._ending(pieces)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        __tracebackhide__ = True
        pieces = self._playhead.pieces()
        for piece in islice(pieces, self._playhead.count - 1):
            yield piece
        if self._answer.hold:
            await wait_until_due_async(self._answer)
        for piece in self._ending(pieces):
            yield piece

    def _ending(self, last_piece: Iterator[bytes]) -> Iterator[bytes]:
        __tracebackhide__ = True
        yield from last_piece
        if self._playhead.whole.error:
            raise self._error_for(self._playhead.whole)

    def close(self) -> None:
        self._playhead.is_closed = True

    async def aclose(self) -> None:
        self.close()


class _Tapped:
    """A live body. Events are handed over one by one, so that the tap holds just those that the app took."""

    def __init__(self, tap: Tap, live: Any, noting_errors: Callable[[Tap], Any]) -> None:
        self._tap = tap
        self._live = live
        self._noting_errors = noting_errors
        self._kept: bytes | None = None

    def keep(self, content: bytes) -> None:
        """Keep a body that was read ahead: the SDK closes an error's unread when it retries."""
        self._kept = content

    def _pieces(self, chunk: bytes) -> Iterator[bytes]:
        pieces = AFTER_FRAME.split(chunk) if is_event_stream(self._tap.headers) else [chunk]
        for piece in filter(None, pieces):
            self._tap.take_chunk(piece)
            yield piece

    def __iter__(self) -> Iterator[bytes]:
        if self._kept is not None:
            yield self._kept
            return
        chunks = self._live.iter_bytes()
        while True:
            with self._noting_errors(self._tap), self._tap.awaiting():
                chunk = next(chunks, None)
            if chunk is None:
                break
            yield from self._pieces(chunk)
        self._tap.take_end()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._kept is not None:
            yield self._kept
            return
        self._tap.is_read_in_task = True
        chunks = self._live.aiter_bytes()
        while True:
            with self._noting_errors(self._tap), self._tap.awaiting():
                chunk = await anext(chunks, None)
            if chunk is None:
                break
            for piece in self._pieces(chunk):
                yield piece
        self._tap.take_end()

    def close(self) -> None:
        self._tap.close()
        self._live.close()

    async def aclose(self) -> None:
        self._tap.close()
        await self._live.aclose()
