"""The rows of a transcript for what the wire doesn't show: the user's messages, the faults, and the handlers' runs."""

from collections import deque
from collections.abc import Iterator

from callsheet._ledger import Issued, RawHistory, Turn
from callsheet._observed import HandlerRun, Message
from callsheet._report.writer import Row
from callsheet._rules.handlers.evidence import run_in_words
from callsheet._text import brief

_MOST_FAULTS_SHOWN = 4
_WIDEST_MESSAGE = 100


class Story:
    """Ask for the rows in the order of the exchanges."""

    def __init__(self, history: RawHistory) -> None:
        self._history = history
        self._faults = history.observed.faults
        self._unopened = deque(history.observed.messages)
        self._open: Message | None = None

    def exchanges_with_faults(self) -> set[int]:
        return {fault.exchange for fault in self._faults[:_MOST_FAULTS_SHOWN]}

    def rows_before(self, exchange: int) -> Iterator[Row]:
        while self._unopened and self._unopened[0].began <= exchange:
            yield from self._ending()
            self._open = message = self._unopened.popleft()
            if message.text is not None:
                yield Row("heading", f"message {message.number}", brief(message.text, _WIDEST_MESSAGE))

    def last_rows(self) -> Iterator[Row]:
        yield from self.rows_before(len(self._history.exchanges))
        yield from self._ending()

    def rows_of_faults(self, turn: Turn) -> list[Row]:
        faults = [fault for fault in self._faults if fault.exchange == turn.exchange and fault.call_id is None]
        return [Row("error", "fault", fault.what) for fault in faults]

    def rows_of_handler(self, call: Issued) -> Iterator[Row]:
        for fault in self._faults:
            if fault.call_id is not None and fault.call_id == call.key:
                yield Row("error", "fault", fault.what)
        runs = self._history.attribution.shown_with.get(call, ()) if self._history.observed.runs else ()
        for run in runs:
            yield Row("note", "ran", run_in_words(run) + self._how_late(run, call))

    def _how_late(self, run: HandlerRun, call: Issued) -> str:
        """A run stands beside its call, even if other turns came between."""
        turn = call.response.turn
        if turn is None:
            return ""
        if run.message and self._history.observed.messages[run.message - 1].began > turn.exchange:
            return f", in message {run.message}"
        later = [each for each in self._history.ledger.turns if turn.exchange < each.exchange < run.began]
        return f", after turn {later[-1].number}" if later else ""

    def _ending(self) -> Iterator[Row]:
        message = self._open
        if message is None:
            return
        if message.began == message.ended:
            yield Row("error", "no request", "")
        if message.error:
            yield Row("error", "ended in", brief(message.error))
