"""Which uses of a socket reach a host that is not permitted."""

import ipaddress
import os
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from callsheet._guard.permissions import Permissions
from callsheet._wire.request_heads import Head


class Contact(NamedTuple):
    """A use of the network that is not permitted."""

    action: str
    """The end of "tried to ..."."""
    host: str | None
    """None for a socket that has no host, such as a Unix one."""


def _connect(permissions: Permissions, args: tuple[Any, ...]) -> Contact | None:
    connection, address = args[:2]
    if address is None:
        return None
    if not isinstance(address, tuple):
        return Contact(f"connect to {address!r}", None)
    action = f"connect to {':'.join(map(str, address[:2]))!r}"
    if connection.family not in (socket.AF_INET, socket.AF_INET6):
        return Contact(action, None)
    host = _text(address[0]) or "localhost"
    if permissions.cover_connection(host, address[1]):
        return None
    return Contact(action, host)


def _look_up(permissions: Permissions, args: tuple[Any, ...]) -> Contact | None:
    """A lookup of this machine, or of an address, sends nothing. The connection that follows is judged itself."""
    host = _text(args[0])
    if host in ("", "localhost", socket.gethostname()) or permissions.cover_lookup(host):
        return None
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return Contact(f"look up the host {host!r}", host)
    return None


def request(permissions: Permissions, connection: Any, head: Head) -> Contact | None:
    """An HTTP request, on a connection that may have been opened before the guard could see it."""
    peer = _peer_of(connection, head)
    if not peer:
        return None  # It is one of a pair of sockets, or is not connected.
    if not isinstance(peer, tuple):
        return Contact(f"send an HTTP request to {peer!r}", None)
    address, port = peer[:2]
    host = getattr(connection, "server_hostname", None) or address
    if permissions.cover_connection(address, port) or permissions.cover_connection(host, port):
        return None
    authority = f"{host}:{port}"
    return Contact(f"send an HTTP request to {authority!r}", host)


def _peer_of(connection: Any, head: Head) -> Any:
    if not isinstance(connection, ssl.SSLObject):
        with suppress(OSError):
            return connection.getpeername()
        return None
    # An event loop's TLS doesn't know its socket, which sees only what is encrypted.
    with suppress(ValueError):
        named = urlsplit(f"//{head.headers.get('host', '')}")
        return connection.server_hostname or named.hostname or "unknown", named.port or 443
    return connection.server_hostname or "unknown", None


def _text(host: str | bytes | bytearray | None) -> str:
    if isinstance(host, bytearray):
        host = bytes(host)
    return os.fsdecode(host or "")


EVENTS: dict[str, Callable[[Permissions, tuple[Any, ...]], Contact | None]] = {
    "socket.connect": _connect,
    "socket.sendto": _connect,
    "socket.sendmsg": _connect,
    "socket.getaddrinfo": _look_up,
    "socket.gethostbyname": _look_up,
}
