"""Stops the clients that have no hook of ours from reaching a model's server. Every other socket is left alone.

There are two nets. A server that is known by its address is refused before it is looked up or connected to. Any
other, and any connection that was opened before the block, is known by the first bytes of each HTTP request.
"""

import asyncio
import os
import re
import socket
import ssl
from collections.abc import Callable, Iterator
from typing import Any

from callsheet._text import brief
from callsheet._transports.patching.patches import Patch, optional_module
from callsheet._transports.patching.scopes import has_gone_live, is_going_live, relay_for
from callsheet._transports.patching.websockets import refuse_websocket
from callsheet._wire.endpoints import is_trace_upload
from callsheet._wire.servers import is_for_model, is_model_address

# pytest-socket puts a class of its own at `socket.socket`.
PlainSocket: Any = ssl.SSLSocket.__base__

_REQUEST_LINE = re.compile(rb"([A-Z]{3,7}) ([!-~]{1,8192}) HTTP/[12]\.[01]\r?\n")
_HEADER = re.compile(r"\n([\w-]+):[ \t]*([^\r\n]*)")
_LONGEST_HEAD = 2**14


def socket_patches() -> Iterator[Patch]:
    yield socket, "getaddrinfo", _checking_lookups(socket.getaddrinfo)
    for name in ("connect", "connect_ex"):
        yield PlainSocket, name, _checking_addresses(getattr(PlainSocket, name))
    writers = [
        (PlainSocket, "send", "http"),
        (PlainSocket, "sendall", "http"),
        (PlainSocket, "sendmsg", "http"),
        (asyncio.StreamWriter, "writelines", "http"),
        (asyncio.StreamWriter, "write", "http"),  # uvloop's sockets are not Python's.
        (ssl.SSLSocket, "send", "https"),
        (ssl.SSLSocket, "write", "https"),
        (ssl.SSLObject, "write", "https"),
    ]
    for owner, name, scheme in writers:
        if hasattr(owner, name):  # Windows has no `sendmsg`.
            yield owner, name, _checking_requests(getattr(owner, name), scheme)
    if uvloop := optional_module("uvloop"):
        yield uvloop.Loop, "create_connection", _checking_uvloop(uvloop.Loop.create_connection)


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
        authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        _refuse(f"a connection to the model's server at {authority}", f"tcp://{authority}", {})


def _checking_requests(original: Callable[..., Any], scheme: str) -> Callable[..., Any]:
    def write(connection: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        start = data[0] if isinstance(data, list | tuple) and data else data
        if isinstance(start, bytes | bytearray | memoryview) and not is_going_live():
            if request_line := _REQUEST_LINE.match(start):
                head = bytes(start[:_LONGEST_HEAD]).partition(b"\r\n\r\n")[0].decode("latin-1")
                _check_request(connection, scheme, request_line[1].decode(), request_line[2].decode(), head)
        return original(connection, data, *args, **kwargs)

    return write


def _check_request(connection: Any, scheme: str, method: str, target: str, head: str) -> None:
    __tracebackhide__ = True
    headers = {name.lower(): value for name, value in _HEADER.findall(head)}
    if method == "CONNECT":  # To a proxy, which would pass on all that follows.
        host, _, port = target.rpartition(":")
        if port.isdigit():
            _check_address(host.strip("[]"), int(port))
        return
    if method == "PRI":  # HTTP/2, whose requests we can't read.
        _check_address(getattr(connection, "server_hostname", None) or "", 443)
        return
    url = target
    if target.startswith("/"):
        url = f"{scheme}://{headers.get('host') or _peer_of(connection)}{target}"
    try:
        is_refused = is_for_model(url, headers) and not is_trace_upload(url)
    except ValueError:
        return  # It only looked like a request.
    if is_refused and headers.get("upgrade", "").lower() == "websocket":
        refuse_websocket(url, headers)
    elif is_refused:
        _refuse(f"{method} {brief(url.partition('?')[0], 200)}", url, headers)


def _peer_of(connection: Any) -> str:
    try:
        host, port, *_ = connection.getpeername()
    except (AttributeError, OSError, ValueError):
        return getattr(connection, "server_hostname", None) or "unknown"
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _refuse(what: str, url: str, headers: dict[str, str]) -> None:
    __tracebackhide__ = True
    if relay := relay_for(url, headers):
        raise relay.refuse(
            f"{what} came from a bare socket, which callsheet can't record, replay or simulate, so it was refused.\n"
            "  Have the app reach the model through the openai package, httpx, requests, urllib or aiohttp."
        ).error
