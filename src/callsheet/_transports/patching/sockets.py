"""Stops the clients that have no hook of ours from reaching a model's server, and hears of their WebSockets.

There are two nets. A server that is known by its address is refused before it is looked up or connected to. Any
other, and any connection that was opened before the block, is known by the head of each HTTP request.
"""

import asyncio
import os
import socket
import ssl
from collections.abc import Callable, Iterator
from functools import cache
from types import ModuleType
from typing import Any

from callsheet._text import brief
from callsheet._transports.patching.patches import Patch, optional_module
from callsheet._transports.patching.scopes import has_gone_live, is_going_live, relay_for
from callsheet._transports.patching.websockets import refuse_websocket
from callsheet._wire.request_heads import BETWEEN_REQUESTS, Data, Head, Progress, heads_in
from callsheet._wire.served import served_at
from callsheet._wire.servers import authority_of, is_at_model_address, is_for_model, is_model_address
from callsheet._wire.side_services import is_telemetry

# pytest-socket puts a class of its own at `socket.socket`.
PlainSocket: Any = ssl.SSLSocket.__base__

_WRITERS = [
    (PlainSocket, "send"),
    (PlainSocket, "sendall"),
    (PlainSocket, "sendmsg"),
    (asyncio.StreamWriter, "write"),  # asyncio's loop on Windows does not write through the socket's methods.
    (asyncio.StreamWriter, "writelines"),
    (ssl.SSLSocket, "send"),
    (ssl.SSLSocket, "write"),
    (ssl.SSLObject, "write"),
]
_TAKE_MANY_PIECES = ("sendmsg", "writelines")

_midway: dict[int, Progress] = {}
"""The connections that are in the middle of a request, by their `id`. uvloop's take no weak reference."""


def socket_patches() -> Iterator[Patch]:
    yield socket, "getaddrinfo", _checking_lookups(socket.getaddrinfo)
    for name in ("connect", "connect_ex"):
        yield PlainSocket, name, _checking_addresses(getattr(PlainSocket, name))
    writers = _WRITERS
    if uvloop := optional_module("uvloop"):
        yield uvloop.Loop, "create_connection", _checking_uvloop(uvloop.Loop.create_connection)
        writers = writers + _writers_of(uvloop.loop)
    for owner, name in writers:
        if hasattr(owner, name):  # Windows has no `sendmsg`.
            yield owner, name, overhearing(_check_write, name, getattr(owner, name))


def forget_connections() -> None:
    """Without the patches, we would not see a request end."""
    _midway.clear()


@cache
def _writers_of(module: ModuleType) -> list[tuple[Any, str]]:
    """uvloop's transports write from C, where no socket of Python's sees it."""
    transports = [kind for kind in vars(module).values() if isinstance(kind, type) and "writelines" in vars(kind)]
    return [(transport, name) for transport in transports for name in ("write", "writelines")]


def _checking_lookups(original: Callable[..., Any]) -> Callable[..., Any]:
    def getaddrinfo(host: Any, port: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        name = os.fsdecode(host or "")
        # Async clients look a host up on another thread, which can't tell that their request was let go.
        if _needs_lookup(name) and not has_gone_live(name):
            _check_address(name, int(port) if str(port).isdigit() else 443)
        return original(host, port, *args, **kwargs)

    return getaddrinfo


def _needs_lookup(host: str) -> bool:
    """A server also looks up the address that it listens on. Those are left to `connect`."""
    return host != "localhost" and ":" not in host and any(map(str.isalpha, host))


def _checking_addresses(original: Callable[..., Any]) -> Callable[..., Any]:
    def connect(connection: socket.socket, address: Any) -> Any:
        __tracebackhide__ = True
        if isinstance(address, tuple) and connection.family in (socket.AF_INET, socket.AF_INET6):
            try:
                _check_address(os.fsdecode(address[0]), address[1])
            except BaseException:
                connection.close()  # Most callers close it only after an `OSError`.
                raise
        return original(connection, address)

    return connect


def _checking_uvloop(original: Callable[..., Any]) -> Callable[..., Any]:
    async def create_connection(
        loop: Any, protocol_factory: Any, host: Any = None, port: Any = None, **more: Any
    ) -> Any:
        __tracebackhide__ = True
        if host and str(port).isdigit():
            _check_address(os.fsdecode(host), int(port))
        return await original(loop, protocol_factory, host, port, **more)

    return create_connection


def _check_address(host: str, port: int) -> None:
    __tracebackhide__ = True
    if is_model_address(host, port):
        authority = authority_of(host, port)
        _refuse(f"a connection to the model's server at {authority}", f"tcp://{authority}", {})


def overhearing(on_write: Callable[[Any, Data], None], name: str, original: Callable[..., Any]) -> Callable[..., Any]:
    """A stand-in for the method `name`. `on_write` is given the connection, and what is about to be written on it."""

    def write(connection: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if isinstance(data, Data):
            on_write(connection, data)
        return original(connection, data, *args, **kwargs)

    def write_pieces(connection: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        pieces = list(data)  # An iterator can be read only once.
        if all(isinstance(piece, Data) for piece in pieces):
            on_write(connection, b"".join(pieces))
        return original(connection, pieces, *args, **kwargs)

    return write_pieces if name in _TAKE_MANY_PIECES else write


def _check_write(connection: Any, data: Data) -> None:
    __tracebackhide__ = True
    if is_going_live():
        return
    heads, progress = heads_in(data, _midway.get(id(connection), BETWEEN_REQUESTS))
    for head in heads:
        _check_request(connection, head)
    if progress == BETWEEN_REQUESTS:
        _midway.pop(id(connection), None)
    else:
        _midway[id(connection)] = progress


def _check_request(connection: Any, head: Head) -> None:
    __tracebackhide__ = True
    method, target, headers = head
    if method == "CONNECT":  # To a proxy, which would pass on all that follows.
        host, _, port = target.rpartition(":")
        if port.isdigit():
            _check_address(host.strip("[]"), int(port))
        return
    if method == "PRI":  # HTTP/2, whose requests we can't read.
        _check_address(getattr(_tls_of(connection), "server_hostname", None) or "", 443)
        return
    peer = _peer_of(connection)
    if served_at(f"//{peer}"):
        return
    url = target
    if target.startswith("/"):
        scheme = "https" if _tls_of(connection) else "http"
        url = f"{scheme}://{headers.get('host') or peer}{target}"
    try:
        is_for_a_model = is_for_model(url, headers)
        is_to_its_server = is_at_model_address(url)
    except ValueError:
        return  # It only looked like a request.
    if is_telemetry(url):
        return
    if headers.get("upgrade", "").lower() == "websocket":
        refuse_websocket(url, headers)
    elif is_for_a_model or is_to_its_server:
        _refuse(f"{method} {brief(url.partition('?')[0], 200)}", url, headers)


def _tls_of(connection: Any) -> Any:
    """None for a connection that is not encrypted."""
    if hasattr(connection, "get_extra_info"):
        return connection.get_extra_info("ssl_object")
    return connection if isinstance(connection, ssl.SSLSocket | ssl.SSLObject) else None


def _peer_of(connection: Any) -> str:
    try:
        if hasattr(connection, "get_extra_info"):
            host, port, *_ = connection.get_extra_info("peername")
        else:
            host, port, *_ = connection.getpeername()
    except (AttributeError, OSError, TypeError, ValueError):
        return getattr(connection, "server_hostname", None) or "unknown"
    return authority_of(getattr(_tls_of(connection), "server_hostname", None) or host, port)


def _refuse(what: str, url: str, headers: dict[str, str]) -> None:
    __tracebackhide__ = True
    if relay := relay_for(url, headers):
        raise relay.refuse(
            f"{what} came from a bare socket, which callsheet can't record, replay or simulate, so it was refused.\n"
            "  Have the app reach the model through the openai package, httpx, requests, urllib or aiohttp."
        ).error
