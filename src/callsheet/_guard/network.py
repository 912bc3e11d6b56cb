"""Which of Python's audit events reach another host."""

import ipaddress
import os
import socket
from collections.abc import Callable
from typing import Any, NamedTuple

from callsheet._guard.permissions import Permissions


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
