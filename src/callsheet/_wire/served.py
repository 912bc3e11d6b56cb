"""Our own loopback servers that are up. Any client may connect to one, so no hook and no guard takes an interest."""

from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

HOST = "127.0.0.1"


class Served(NamedTuple):
    base_url: str
    upstream: str
    """The base URL of the model's server, for which it stands."""


by_port: dict[int, Served] = {}


def served_at(url: str) -> Served | None:
    return by_port.get(_local_port(url)) if by_port else None


@lru_cache(maxsize=64)
def _local_port(url: str) -> int:
    """No server of ours has port 0, which stands for any other address."""
    try:
        parts = urlsplit(url)
        return (parts.port or 0) if parts.hostname in (HOST, "localhost") else 0
    except ValueError:
        return 0
