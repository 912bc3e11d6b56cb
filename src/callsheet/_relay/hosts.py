"""The hosts that `passthrough` leaves alone."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from callsheet._wire.servers import port_of


class Hosts:
    """Names such as `example.com`, `*.example.com`, `localhost:6333` or a URL, whose path is not looked at."""

    def __init__(self, hosts: str | Iterable[str]) -> None:
        self._hosts = [_parse(host) for host in ([hosts] if isinstance(hosts, str) else hosts)]

    def __contains__(self, url: str) -> bool:
        if not self._hosts:
            return False
        parts = urlsplit(url)
        name, port = parts.hostname or "", port_of(parts)
        return any(fnmatchcase(name, pattern) and wanted in (None, port) for pattern, wanted in self._hosts)


def _parse(host: str) -> tuple[str, int | None]:
    try:
        bare_ipv6 = host.count(":") > 1 and "[" not in host and "//" not in host
        parts = urlsplit(f"//[{host}]" if bare_ipv6 else host if "//" in host else f"//{host}")
        if parts.hostname:
            return parts.hostname, parts.port
    except (ValueError, TypeError, AttributeError):
        pass
    raise ValueError(f"passthrough: {host!r} is not a host such as 'example.com', '*.example.com' or 'localhost:6333'")
