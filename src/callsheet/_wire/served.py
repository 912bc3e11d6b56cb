"""Our own loopback servers that are up. Any client may connect to one, so no hook and no guard takes an interest."""

from typing import NamedTuple
from urllib.parse import urlsplit

HOST = "127.0.0.1"


class Served(NamedTuple):
    base_url: str
    upstream: str
    """The base URL of the model's server, for which it stands."""


by_port: dict[int, Served] = {}


def served_at(url: str) -> Served | None:
    if not by_port:
        return None
    try:
        parts = urlsplit(url)
        return by_port.get(parts.port or 0) if parts.hostname in (HOST, "localhost") else None
    except ValueError:
        return None
