"""What the encoder and the decoder agree on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from callsheet._exchange import RawExchange

VERSION = 4
WITHOUT_SOCKETS = 3
"""Format 4 adds only WebSockets, so a cassette with none is still written for the releases that read up to this."""

SHARED_LISTS = ("tools", "messages", "output", "input")
"""The fields of a body whose elements are each stored once, in the order that they are read."""

LIKE, WITHOUT, EACH, BARE = "@like", "@without", "@each", "@bare"


@dataclass(frozen=True)
class OwnApp:
    """A server in the test's own process that called the model while it answered. Its requests are never replayed."""

    routes: tuple[str, ...]
    """How to know it in another run, when its port differs: its first requests, each as `METHOD /path`."""
    after: int
    """How many exchanges came before the first of those."""
    is_gateway: bool = False
    """Whether the test's requests to it look like requests to a model."""


@dataclass(frozen=True)
class Recording:
    exchanges: tuple[RawExchange, ...]
    recorded_at: datetime
    order: tuple[int, ...] = ()
    """What happened when: `n` is the sending of exchange n, and `-n` its finishing. Empty if none overlapped."""
    own_apps: tuple[OwnApp, ...] = ()
    version: int = WITHOUT_SOCKETS
    """The format, unless its exchanges need a newer. Format 1 can't say whether exchanges overlapped, and
    spells aiohttp's forms its own way."""
    made: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By kind, the values in its requests that its run made anew."""
    is_foreign: bool = False
    """Whether it has just been read from another tool's file. No cassette stores this."""

    @property
    def has_stamps(self) -> bool:
        return any(exchange.stamp for exchange in self.exchanges)

    @property
    def is_stale(self) -> bool:
        return any(exchange.reply.is_stale for exchange in self.exchanges)


def escape(key: str) -> str:
    return "@" + key if key.startswith("@") else key
