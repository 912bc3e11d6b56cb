"""What passes between a transport and a relay: a request goes in, and one of three decisions comes out."""

from collections.abc import Callable, Iterator, Mapping
from enum import Enum, auto
from typing import Literal, NamedTuple, Protocol

from callsheet._exchange import Reply
from callsheet._relay.playhead import Playhead
from callsheet._relay.tap import Tap
from callsheet._relay.waiting import Wait

Master = Literal["test"] | int | None
"""Whom some code works for: the test, the server on that port of this process, or we can't tell."""


class Outgoing(NamedTuple):
    """A request as its client would have put it on the wire."""

    method: str
    url: str
    headers: Mapping[str, str]
    """Look their names up in lower case."""
    content: bytes
    through_aiohttp: bool = False
    master: Master = None
    connection: int | None = None
    """For a message on a WebSocket, what tells that socket from all others in the process."""
    is_served: bool = False
    """Whether it came to our loopback server, which stands for the model's."""


class Handshake(Enum):
    """What becomes of the next WebSocket that the app opens."""

    ACCEPTED = auto()
    """Without a word to the real server."""
    FAILED = auto()
    """As it did while recording. The handshake is then a request, which has an answer."""
    LIVE = auto()


class Hold(Protocol):
    """Keeps a reply from finishing sooner than it did while recording, or than a fault would have it."""

    finished_tick: int | None

    def waits(self, *, in_task: bool) -> Iterator[Wait]:
        """What to wait for, one after another. Raises where the reply must not finish at all."""

    def finish(self) -> None:
        """The app has its reply, or no longer wants it."""


class Answer(NamedTuple):
    """Give the app this reply in place of the server's."""

    reply: Reply
    overrun: Callable[[], BaseException] | None = None
    """Gives the error for an app that reads past the end of a body which it closed early when recording."""
    hold: Hold | None = None
    """The transport waits on it before it gives the app the last of the reply."""
    recorded_index: int | None = None
    """Which exchange of a cassette the reply is from."""
    playhead: Playhead | None = None
    """For a simulated stream. The transport notes in it how much the app takes."""
    interrupted_at: int | None = None
    """On a WebSocket, how many events come before the hold, if that is not at the end."""


class Forward(NamedTuple):
    """Send the request to its server."""

    tap: Tap | None
    """The transport copies the reply into it. None means that the exchange is no part of the history."""


class Refuse(NamedTuple):
    """Send nothing, and raise this in the app. The test fails even if the app swallows it."""

    error: BaseException


Decision = Answer | Forward | Refuse
