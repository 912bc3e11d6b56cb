"""The errors of a cassette's block. They may be made on the app's event loop, so nothing here touches the disk."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from callsheet._cassette.matching.player import Player, Sender
from callsheet._cassette.outage import failure_of
from callsheet._errors import CassetteMismatch
from callsheet._exchange import CANCELLED, Exchange, Reply, Request
from callsheet._history import History
from callsheet._ledger import Ledger
from callsheet._redaction.redactor import Redactor
from callsheet._report import mismatch
from callsheet._settings import Mode, Selector
from callsheet._text import plain
from callsheet._wire.endpoints import speaks_api
from callsheet._wire.servers import is_for_model, is_loopback


class Mismatches:
    def __init__(self, path: Path, test_command: str | None, ignore: Sequence[Selector], redactor: Redactor) -> None:
        """`test_command` is None where the mode does not come from pytest's command line."""
        self._shown_path = path
        with suppress(OSError, ValueError):  # The working directory is gone, or the cassette is outside it.
            self._shown_path = path.relative_to(Path.cwd())
        self._test_command = test_command
        self._ignore = ignore
        self._redactor = redactor

    def command(self, mode: Mode, *, exists: bool) -> str:
        label = "Re-record" if exists else "Record"
        if self._test_command:
            return f"{label}: {self._test_command} --callsheet={mode}"
        return f'{label}: use_cassette(..., mode="{mode}")'

    def no_cassette(self, history: History, sent: Request) -> CassetteMismatch:
        *_, safe = self._redactor.exchanges([*history.exchanges, Exchange(sent, Reply())])
        return self._error(mismatch.missing(self._name_next(history, sent), safe._sent), "record", exists=False)

    def miss(
        self,
        history: History,
        sent: Request,
        sender: Sender,
        player: Player,
        played: Sequence[int],
        mode: Mode,
        *,
        to_model: bool,
    ) -> CassetteMismatch:
        """For a request that matches none of the exchanges that are left."""
        nearest = player.nearest(sent, sender)
        compared = [] if nearest is None else [player.exchanges[nearest]]
        cleaned = self._redactor.exchanges([*history.exchanges, *compared, Exchange(sent, Reply())])
        safe = cleaned[-1]._sent
        name = self._name_next(history, sent)
        if nearest is not None:
            differences = player.differences(nearest, cleaned[-2]._sent, safe, sender)
            lines = mismatch.changed(name, differences, self._ignore)
        else:
            repeats = any(not player.differences(i, player.exchanges[i]._sent, sent, sender) for i in played)
            lines = mismatch.not_recorded(name, safe, played_before=repeats)
        if not to_model and _may_be_cached(sent, player.exchanges):
            lines += mismatch.cached_download(safe)
        return self._error(lines, mode)

    def needs_replayed_state(self, history: History, sent: Request, state: str) -> CassetteMismatch:
        lines = [
            f"{self._name_next(history, sent)} can't be recorded on its own: {state} came from the cassette",
            "  It would mean nothing to the live server, so the request was not sent.",
        ]
        return self._error(lines, "rerecord")

    def overrun(self, sent: Request) -> CassetteMismatch:
        lines = [
            "the app read a stream past the point where it closed it while recording",
            f"    stream  {mismatch.name_request(self._with_safe_url(sent), None)}",
        ]
        return self._error(lines, "rerecord")

    def not_cancelled(self, recorded: Sequence[Exchange], index: int, seconds: float) -> CassetteMismatch:
        return self._error(mismatch.not_cancelled(_names(recorded)[index], seconds), "rerecord")

    def app_did_not_run(self, recorded: Sequence[Exchange], turn: int, visit: int) -> CassetteMismatch:
        names = _names(recorded)
        return self._error(mismatch.app_did_not_run(names[turn], names[visit]), "rerecord")

    def unplayed(self, recorded: Sequence[Exchange], indexes: Sequence[int]) -> CassetteMismatch:
        names = _names(recorded)
        safe = [exchange._sent for exchange in self._redactor.exchanges(recorded[index] for index in indexes)]
        lines = mismatch.unplayed([(names[index], request) for index, request in zip(indexes, safe, strict=True)])
        left = set(indexes)
        played = [exchange for index, exchange in enumerate(recorded) if index not in left]
        first = safe[0]
        if not speaks_api(first) and not is_for_model(first.url, {}) and _may_be_cached(first, played):
            lines += mismatch.cached_download(first)
        return self._error(lines, "record")

    def outage(self, safe: Sequence[Exchange], index: int) -> CassetteMismatch:
        """`safe` has no secrets."""
        failure = failure_of(safe[index]) or ""
        if failure == CANCELLED:
            failure = "no reply in time"
        return self._error(mismatch.outage(_names(safe)[index], failure), "rerecord")

    def _name_next(self, history: History, sent: Request) -> str:
        turn = Ledger.of(history.exchanges).add(Exchange(sent, Reply()))
        return mismatch.name_request(self._with_safe_url(sent), turn.number if turn else None)

    def _with_safe_url(self, sent: Request) -> Request:
        return replace(sent, url=self._redactor.url(sent.url))

    def _error(self, lines: list[str], mode: Mode, *, exists: bool = True) -> CassetteMismatch:
        ending = [f"  Cassette: {plain(str(self._shown_path))}", f"  {self.command(mode, exists=exists)}"]
        return CassetteMismatch("\n".join([*lines, *ending]))


def _names(exchanges: Sequence[Exchange]) -> list[str]:
    ledger = Ledger()
    turns = [ledger.add(exchange) for exchange in exchanges]
    return [
        mismatch.name_request(exchange._sent, turn.number if turn else None)
        for exchange, turn in zip(exchanges, turns, strict=True)
    ]


def _may_be_cached(request: Request, others: Sequence[Exchange]) -> bool:
    """Whether a request only fetches, from a server that the test has no other business with."""
    if request.method not in ("GET", "HEAD"):
        return False
    return all(_server_of(other.url) != _server_of(request.url) for other in others if not speaks_api(other._sent))


def _server_of(url: str) -> str | None:
    host = urlsplit(url).hostname
    return "localhost" if is_loopback(host) else host
