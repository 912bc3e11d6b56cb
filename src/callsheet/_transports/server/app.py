"""Checks the token of each request, and finds the block that it belongs to."""

import hmac
from collections.abc import Callable
from contextvars import copy_context
from typing import Any
from urllib.parse import unquote, urlsplit

from callsheet._relay.messages import Outgoing
from callsheet._relay.relay import Relay
from callsheet._text import brief
from callsheet._transports.patching import scopes
from callsheet._transports.server import http, websocket
from callsheet._transports.server.peer import Peer, Scope
from callsheet._wire.served import Served
from callsheet._wire.websocket import as_socket_url

_NO_BLOCK = "no test has a cassette or a simulation open, so the request was refused."
_SEVERAL_BLOCKS = (
    "a request came to the loopback server while several blocks were open side by side, so its own is unknown. "
    "Give each block a server of its own, with serve=True."
)


class App:
    def __init__(self, address: Served, on_stray: Callable[[str], None], cut: Callable[[Scope], None]) -> None:
        self.base_url = address.base_url
        self.without_token = 0
        """How many requests came for another path."""
        self._upstream = urlsplit(address.upstream)
        self._prefix = urlsplit(address.base_url).path.encode()
        self._on_stray = on_stray
        self._cut = cut
        self._context = copy_context()
        self._forwarder = http.Forwarder()

    async def __call__(self, scope: Scope, receive: Any, send: Any) -> None:
        peer = Peer(scope, receive, send, self._cut)
        path = self._path_after_token(scope["raw_path"])
        if path is None:
            self.without_token += 1
            await peer.refuse(404, "this server answers only below the base URL that it gave out.")
            return

        method = scope.get("method", "GET")
        url = self._on_upstream(path, scope["query_string"].decode("latin-1"))

        def find_relay() -> Relay:
            return self._relay_for(f"{method} {brief(path, 200)}")

        if scope["type"] == "http":
            outgoing = Outgoing(method, url, peer.headers, b"", is_served=True)
            await http.serve(peer, outgoing, find_relay, self._forwarder)
        else:
            handshake = Outgoing(method, as_socket_url(url), peer.headers, b"", is_served=True)
            await websocket.serve(peer, handshake, find_relay, has_a_block=bool(self._open_relays()))

    async def close(self) -> None:
        await self._forwarder.close()

    def _path_after_token(self, raw_path: bytes) -> str | None:
        """None also for a path that would climb out of the upstream's own."""
        start, rest = raw_path[: len(self._prefix)], raw_path[len(self._prefix) :].decode("latin-1")
        if not hmac.compare_digest(start, self._prefix) or rest[:1] not in ("", "/"):
            return None
        return None if ".." in unquote(rest).replace("\\", "/").split("/") else rest

    def _on_upstream(self, path: str, query: str) -> str:
        upstream = self._upstream
        query = "&".join(filter(None, [upstream.query, query]))
        return upstream._replace(path=upstream.path.rstrip("/") + path, query=query).geturl()

    def _open_relays(self) -> list[Relay]:
        return self._context.copy().run(scopes.innermost)

    def _relay_for(self, request: str) -> Relay:
        relays = self._open_relays()
        if not relays:
            self._on_stray(request)
            raise LookupError(_NO_BLOCK)
        if len(relays) > 1:
            refusals = [relay.refuse(_SEVERAL_BLOCKS) for relay in relays]
            raise refusals[0].error
        return relays[0]
