"""Acts on the relay's decision about one HTTP request."""

import asyncio
from collections.abc import Callable
from functools import cached_property
from typing import Any

import openai

from callsheet._relay.messages import Answer, Forward, Outgoing
from callsheet._relay.pacing import SPARE_SECONDS, comes_all_at_once, seconds_to_be_cancelled, start_of_last_piece
from callsheet._relay.relay import Relay
from callsheet._relay.tap import Tap
from callsheet._text import brief
from callsheet._transports.patching.holding import wait_until_due_async
from callsheet._transports.patching.scopes import decision_on, going_live
from callsheet._transports.server.peer import LARGEST_REQUEST, TOO_LARGE, Peer, first_of, passed_on
from callsheet._wire.bodies import is_event_stream, reply_content
from callsheet._wire.compression import Undecodable, decompressed

_WITHOUT_A_BODY = (204, 304)


class _BadRequest(Exception):
    def __init__(self, status: int, what: str) -> None:
        self.status = status
        self.what = what


class Forwarder:
    """Sends requests on to the upstream, with the client's own headers."""

    @cached_property
    def _client(self) -> Any:
        return openai.DefaultAsyncHttpxClient(follow_redirects=False, timeout=None)

    async def send(self, outgoing: Outgoing) -> Any:
        self._client.cookies.clear()
        headers = [(name.encode(), value.encode("latin-1")) for name, value in passed_on(outgoing.headers).items()]
        request = self._client.build_request(outgoing.method, outgoing.url, headers=headers, content=outgoing.content)
        with going_live(outgoing.url):
            return await self._client.send(request, stream=True)

    async def close(self) -> None:
        if "_client" in vars(self):
            await self._client.aclose()


async def serve(peer: Peer, outgoing: Outgoing, find_relay: Callable[[], Relay], forwarder: Forwarder) -> None:
    status = 400
    try:
        try:
            content = await _content_of(peer, outgoing)
        except _BadRequest as bad:
            status = bad.status
            target = brief(outgoing.url.partition("?")[0], 200)
            raise find_relay().refuse(f"a request for {target} was refused: its body {bad.what}.").error from None
        if content is None:
            return
        outgoing = outgoing._replace(content=content)
        decision = decision_on(find_relay(), outgoing)
    except asyncio.CancelledError:
        raise
    except BaseException as refusal:  # Its block has noted it, and will fail the test.
        await peer.refuse(status, refusal)
        return

    if isinstance(decision, Forward):
        assert decision.tap is not None  # No own app lies behind this server.
        await first_of(_forward(peer, outgoing, decision.tap, forwarder), peer.until_gone())
    elif decision.hold or decision.overrun:
        await first_of(_play(peer, decision), peer.until_gone())
    else:
        await _play(peer, decision)


async def _content_of(peer: Peer, outgoing: Outgoing) -> bytes | None:
    """None if the client left before it had sent it all."""
    if int(outgoing.headers.get("content-length", 0)) > LARGEST_REQUEST:
        raise _BadRequest(413, TOO_LARGE)
    content = bytearray()
    while len(content) <= LARGEST_REQUEST:
        message = await peer.receive()
        if message["type"] != "http.request":
            return None
        content += message.get("body", b"")
        if not message.get("more_body"):
            break
    try:
        plain = decompressed(bytes(content), outgoing.headers.get("content-encoding", ""), LARGEST_REQUEST + 1)
    except Undecodable as error:
        raise _BadRequest(400, f"can't be read: it {error}") from None
    if max(len(content), len(plain)) > LARGEST_REQUEST:
        raise _BadRequest(413, TOO_LARGE)
    return plain


async def _play(peer: Peer, answer: Answer) -> None:
    reply = answer.reply
    if answer.playhead:
        answer.playhead.finish()  # We can't see how far another process reads.
    content = reply_content(reply)
    if reply.status is None or comes_all_at_once(reply) or not (reply.error or answer.hold or answer.overrun):
        is_due = not answer.hold or await _has_become_due(answer)
        if reply.status is None or not is_due:
            await peer.cut()
        elif reply.status in _WITHOUT_A_BODY:
            await peer.send_head(reply.status, reply.headers)
            await peer.send_body(b"", is_last=True)
        else:
            await peer.send_whole(reply.status, reply.headers, content)
        return

    last_starts = start_of_last_piece(reply, content)
    await peer.send_head(reply.status, reply.headers)
    await peer.send_body(content[:last_starts], is_last=False)
    is_due = await _has_become_due(answer)
    is_whole = is_due and not reply.error and not answer.overrun
    await peer.send_body(content[last_starts:], is_last=is_whole)
    if answer.overrun:
        await asyncio.sleep(max(seconds_to_be_cancelled(reply), SPARE_SECONDS))  # The client left here, and should now.
        answer.overrun()
    if not is_whole:
        await peer.cut()


async def _has_become_due(answer: Answer) -> bool:
    """False where the reply must never finish. Its block has then noted why."""
    try:
        await wait_until_due_async(answer)
    except asyncio.CancelledError:
        raise
    except BaseException:
        return False
    return True


async def _forward(peer: Peer, outgoing: Outgoing, tap: Tap, forwarder: Forwarder) -> None:
    tap.is_read_in_task = True
    try:
        live = await forwarder.send(outgoing)
        try:
            await _pass_on(peer, live, tap)
        finally:
            await live.aclose()
    except asyncio.CancelledError as cancellation:
        if tap.status is None or not is_event_stream(tap.headers):
            tap.take_exception(cancellation, connected=tap.status is not None)
        tap.close()
        raise
    except Exception as error:
        tap.take_error(type(error).__name__, str(error))
        await peer.cut()


async def _pass_on(peer: Peer, live: Any, tap: Tap) -> None:
    """The tap gets each piece first, since the test may end as soon as its child has the last."""
    tap.take_head(live.status_code, live.reason_phrase, dict(live.headers))
    await peer.send_head(live.status_code, live.headers)
    async for chunk in live.aiter_bytes():
        tap.take_chunk(chunk)
        await peer.send_body(chunk, is_last=False)
    tap.take_end()
    await peer.send_body(b"", is_last=True)
