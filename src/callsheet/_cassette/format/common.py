"""What the encoder and the decoder agree on."""

from dataclasses import dataclass
from datetime import datetime

from callsheet._exchange import Exchange

VERSION = 1

SHARED_LISTS = ("tools", "messages", "output", "input")
"""The fields of a body whose elements are each stored once, in the order that they are read."""

LIKE, WITHOUT, EACH, BARE = "@like", "@without", "@each", "@bare"


@dataclass(frozen=True)
class Recording:
    exchanges: tuple[Exchange, ...]
    recorded_at: datetime


def escape(key: str) -> str:
    return "@" + key if key.startswith("@") else key
