"""What `effects=` permits: whole kinds of effect, and single hosts."""

import ipaddress
import re
import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from callsheet._wire import served
from callsheet._wire.servers import is_loopback

_KINDS = ("subprocess", "files", "network")
_ONE_HOST = "network:"
_NAME = re.compile(r"[\w-]+(\.[\w-]+)*")


class _Host(NamedTuple):
    name: str
    """A name or an address, as `_canonical` spells it."""
    port: int | None
    """None is any."""


class Permissions:
    """The `effects` argument, checked. It can stand in for that, which may have been good for one reading only."""

    def __init__(self, effects: Iterable[str] | str = ()) -> None:
        self._effects = [effects] if isinstance(effects, str) else list(effects)
        self._kinds: set[str] = set()
        self._hosts: set[_Host] = set()
        self._addresses: set[_Host] = set()
        """What the permitted names have resolved to."""
        for effect in self._effects:
            if effect in _KINDS:
                self._kinds.add(effect)
            elif isinstance(effect, str) and effect.startswith(_ONE_HOST):
                self._hosts.add(_parse_host(effect))
            else:
                raise ValueError(f"effects may hold {', '.join(map(repr, _KINDS))}, 'network:HOST', not {effect!r}")

    def __iter__(self) -> Iterator[str]:
        return iter(self._effects)

    @property
    def are_harmless(self) -> bool:
        """Whether nothing is permitted but loopback hosts."""
        return not self._kinds and all(is_loopback(host.name) for host in self._hosts)

    def cover(self, kind: str) -> bool:
        """Whether every effect of a kind is permitted."""
        return kind in self._kinds

    def cover_lookup(self, name: str) -> bool:
        return any(host.name == _canonical(name) for host in self._hosts)

    def cover_connection(self, name: str, port: int | None) -> bool:
        """`name` may be an address."""
        if port in served.by_port and _canonical(name) == "localhost":
            return True
        matches = {_Host(_canonical(name), port), _Host(_canonical(name), None)}
        if matches & self._hosts or matches & self._addresses:
            return True
        # The code may have looked a permitted name up where we could not see it, as before the fuzzer began.
        self._resolve_names()
        return bool(matches & self._addresses)

    def note_lookup(self, name: str, addresses: Iterable[str]) -> None:
        """A name may resolve to other addresses each time, and all of them are that host."""
        ports = [host.port for host in self._hosts if host.name == _canonical(name)]
        self._addresses.update([_Host(_canonical(address), port) for address in addresses for port in ports])

    def _resolve_names(self) -> None:
        for host in self._hosts:
            if host.name == "localhost" or _address(host.name) is not None:
                continue
            with suppress(OSError, UnicodeError):
                found = socket.getaddrinfo(host.name, host.port)
                self.note_lookup(host.name, [str(address[0]) for *_, address in found])


def permission_for(host: str | None) -> str | None:
    """The member of `effects` that permits this host. A fuzzed value may be no host at all, and has none."""
    if host is None or not _is_host(_canonical(host)):
        return None
    return f"{_ONE_HOST}{host}"


def _parse_host(effect: str) -> _Host:
    authority = effect.removeprefix(_ONE_HOST)
    if _address(authority) is not None:
        return _Host(_canonical(authority), None)  # An IPv6 address needs its brackets only before a port.
    with suppress(ValueError):
        parts = urlsplit(f"//{authority}")
        name = _canonical(parts.hostname or "")
        is_only_a_host = parts.netloc == authority and parts.username is None
        if is_only_a_host and _is_host(name):
            return _Host(name, parts.port)
    raise ValueError(
        f"effects: {effect!r} does not name one host, as 'network:db.example.com', 'network:127.0.0.1:5432' "
        "and 'network:[::1]:5432' do"
    )


def _is_host(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) or _address(name) is not None


def _canonical(name: str) -> str:
    """One spelling for each host. A client that is given `localhost` tries both of its addresses, so they are one."""
    address = _address(name)
    if address is None:
        with suppress(UnicodeError):
            name = name.encode("idna").decode()
        return name.lower().removesuffix(".")
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped is not None:
        address = address.ipv4_mapped
    if str(address) in ("127.0.0.1", "::1"):
        return "localhost"
    return str(address)


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name.partition("%")[0])  # After a `%` comes the name of an interface.
    except ValueError:
        return None
