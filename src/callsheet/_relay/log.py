"""All that one block has seen: its requests in order, and the first that it refused."""

import threading
from typing import NamedTuple

from callsheet._exchange import Pool, RawExchange, Reply, Request
from callsheet._redaction.redactor import Redactor
from callsheet._relay.messages import Answer
from callsheet._relay.tap import Tap

_REFUSALS_BEFORE_ABORT = 25


class Abort(BaseException):
    """Stops an app that would go on asking. `except Exception` does not catch it."""


class Passage(NamedTuple):
    """A request that has passed through the relay. Its reply may still be coming."""

    sent: Request
    outcome: Answer | Tap | None
    """None where it was refused."""
    in_teardown: bool
    sent_tick: int

    def exchange(self) -> RawExchange:
        if isinstance(self.outcome, Tap):
            reply = self.outcome.reply()
        elif isinstance(self.outcome, Answer):
            reply = self.outcome.playhead.reply() if self.outcome.playhead else self.outcome.reply
        else:
            reply = Reply()
        return RawExchange(self.sent, reply, self.in_teardown)


class Log:
    """The relay writes it, and the source reads it."""

    def __init__(self, redactor: Redactor) -> None:
        self.redactor = redactor
        """It learns the secrets of each request."""
        self.pool = Pool()
        self.passages: list[Passage] = []
        self.refusal: Exception | None = None
        """The first, remembered because apps swallow errors."""
        self.in_teardown = False
        self.lock = threading.RLock()
        self._refusals = 0

    def note_refusal(self, error: Exception) -> BaseException:
        """Remember that the test must fail, and give the error to raise in the app."""
        if self.refusal is None:
            self.refusal = error
        self._refusals += 1
        if self._refusals > _REFUSALS_BEFORE_ABORT:
            return Abort(str(self.refusal))
        return error
