"""The hosts that `passthrough` leaves alone."""

from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from callsheet._wire.servers import port_of


class Hosts:
    """Names such as `example.com`, `*.example.com`, `localhost:6333` or a URL, whose path is not looked at."""

    def __init__(self, hosts: Iterable[str]) -> None:
        self._hosts = [_parse(host) for host in hosts]

    def __contains__(self, url: str) -> bool:
        if not self._hosts:
            return False
        parts = urlsplit(url)
        for pattern, port in self._hosts:
            if fnmatchcase(parts.hostname or "", pattern) and port in (None, port_of(parts)):
                return True
        return False


def _parse(host: str) -> tuple[str, int | None]:
    with suppress(ValueError, TypeError, AttributeError):
        parts = urlsplit(_as_url(host))
        if parts.hostname:
            return parts.hostname, parts.port
    raise ValueError(f"passthrough: {host!r} is not a host such as 'example.com', '*.example.com' or 'localhost:6333'")


def _as_url(host: str) -> str:
    if "//" in host:
        return host
    is_bare_ipv6 = host.count(":") > 1 and "[" not in host
    return f"//[{host}]" if is_bare_ipv6 else f"//{host}"
