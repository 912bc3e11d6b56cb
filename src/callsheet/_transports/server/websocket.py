"""Serves one WebSocket: the client's messages go into a channel, and its events come back."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from callsheet._json import compact
from callsheet._relay.messages import Outgoing
from callsheet._relay.relay import Relay
from callsheet._text import brief
from callsheet._transports.patching.patches import optional_module
from callsheet._transports.patching.scopes import unhooked
from callsheet._transports.server.peer import LARGEST_REQUEST, TOO_LARGE, Peer, first_of, passed_on, refusal_body
from callsheet._transports.websocket.channel import Channel, Closed, HandshakeFailed
from callsheet._transports.websocket.drivers import AsyncDriver
from callsheet._wire.bodies import reply_content
from callsheet._wire.endpoints import is_socket_mode
from callsheet._wire.websocket import CLOSED_NORMALLY, CLOSED_WITHOUT_A_WORD, Closing, error_event

_AGAINST_POLICY = 1008
"""No SDK reconnects after it."""
_MESSAGE_TOO_BIG = 1009
_WITHOUT_A_CODE = 1005
_TOO_LARGE = f"a message on a WebSocket was refused: it {TOO_LARGE}."


async def serve(peer: Peer, handshake: Outgoing, find_relay: Callable[[], Relay], *, has_a_block: bool) -> None:
    """A socket may be opened before any block is, as its app starts. Only its messages need one."""
    await peer.receive()
    driver = AsyncDriver(Channel(handshake, find_relay), partial(_connect, handshake, find_relay))
    needs_a_decision = has_a_block or not is_socket_mode(handshake.url)
    if needs_a_decision and not await _has_opened(peer, handshake, driver, find_relay):
        return
    await peer.send({"type": "websocket.accept"})
    try:
        with suppress(OSError):  # The client has gone.
            await first_of(_take_messages(peer, driver, find_relay), _give_events(peer, driver))
    finally:
        await driver.close(Closing(CLOSED_NORMALLY))


async def _has_opened(peer: Peer, handshake: Outgoing, driver: AsyncDriver, find_relay: Callable[[], Relay]) -> bool:
    try:
        if not is_socket_mode(handshake.url):
            target = brief(handshake.url.partition("?")[0], 200)
            raise find_relay().refuse(f"a WebSocket to {target} was refused: only WebSocket mode is served.").error
        await driver.open()
    except HandshakeFailed as failed:
        reply = failed.reply
        await (peer.send_whole(reply.status, reply.headers, reply_content(reply)) if reply.status else peer.cut())
    except asyncio.CancelledError:
        raise
    except BaseException as error:
        if response := getattr(error, "response", None):
            await peer.send_whole(response.status_code, dict(response.headers.raw_items()), bytes(response.body or b""))
        elif isinstance(error, OSError) or type(error).__module__.startswith("websockets"):
            await peer.cut()
        else:
            await peer.refuse(400, error)
    else:
        return True
    return False


def _connect(handshake: Outgoing, find_relay: Callable[[], Relay]) -> Awaitable[Any]:
    client = optional_module("websockets.asyncio.client")
    if client is None:
        raise find_relay().refuse("to record a WebSocket through the server, `pip install websockets`.").error

    class WithoutRedirects(client.connect):  # type: ignore[name-defined,misc]
        def process_redirect(self, error: Exception) -> Exception:
            return error

    headers = passed_on(handshake.headers)
    connector: Awaitable[Any] = WithoutRedirects(
        handshake.url, additional_headers=headers, user_agent_header=None, max_size=None
    )
    return connector


async def _take_messages(peer: Peer, driver: AsyncDriver, find_relay: Callable[[], Relay]) -> None:
    while (message := await peer.receive())["type"] == "websocket.receive":
        content = message["text"] if message.get("text") is not None else message["bytes"]
        try:
            if len(content) > LARGEST_REQUEST:  # An older uvicorn doesn't keep to its own limit.
                raise find_relay().refuse(_TOO_LARGE).error
            await driver.send(content)
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            if not driver.channel.closed:  # If it is, the other job will say how.
                await _refuse(peer, error)
                return
    # A client closes with the same code when an event is too large for it.
    if message.get("code") == _MESSAGE_TOO_BIG and str(LARGEST_REQUEST) in (message.get("reason") or ""):
        with suppress(LookupError):
            find_relay().refuse(_TOO_LARGE)


async def _give_events(peer: Peer, driver: AsyncDriver) -> None:
    with unhooked():  # No event is a request, so the hooks on sockets need not read them.
        await _give_each_event(peer, driver)


async def _give_each_event(peer: Peer, driver: AsyncDriver) -> None:
    while True:
        try:
            event = await driver.receive()
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            closed: Closed | None = driver.channel.closed
            await (_close(peer, closed.closing) if closed else _refuse(peer, error))
            return
        text = event if isinstance(event, str) else event.decode(errors="replace")
        await peer.send({"type": "websocket.send", "text": text})


async def _refuse(peer: Peer, reason: BaseException) -> None:
    await peer.send({"type": "websocket.send", "text": compact(error_event(400, refusal_body(reason)["error"]))})
    await _close(peer, Closing(_AGAINST_POLICY, "refused by callsheet"))


async def _close(peer: Peer, closing: Closing) -> None:
    if closing.code == CLOSED_WITHOUT_A_WORD:
        peer.drop_connection(peer.scope)
    else:
        code = CLOSED_NORMALLY if closing.code == _WITHOUT_A_CODE else closing.code
        await peer.send({"type": "websocket.close", "code": code, "reason": closing.reason})
