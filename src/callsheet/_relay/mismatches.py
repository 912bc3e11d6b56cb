"""The errors of a cassette's block. They may be made on the app's event loop, so nothing here touches the disk."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from callsheet._accepting.counterparts import Counterpart
from callsheet._cassette.matching.player import Player, Sender
from callsheet._cassette.outage import failure_of
from callsheet._edits import Edit
from callsheet._errors import CassetteMismatch
from callsheet._exchange import CANCELLED, RawExchange, Reply, Request
from callsheet._json import compact, list_at, to_bytes
from callsheet._ledger import Ledger, RawHistory
from callsheet._redaction.redactor import Redactor
from callsheet._report import mismatch
from callsheet._settings import Mode, Selector
from callsheet._text import plain
from callsheet._wire.endpoints import goes_to_a_model, speaks_api
from callsheet._wire.servers import is_loopback


class Miss(NamedTuple):
    """A request that matches none of the exchanges that are left."""

    sent: Request
    sender: Sender
    to_model: bool
    counterpart: Counterpart
    under_accept: bool


class Mismatches:
    def __init__(
        self,
        shown_path: Path,
        test_command: str | None,
        ignore: Sequence[Selector],
        redactor: Redactor,
        on_edit: Callable[[BaseException, Edit], None],
    ) -> None:
        """`test_command` is None where the mode does not come from pytest's command line."""
        self.old_cassette: Path | None = None
        """One of vcrpy's that `accept` would start from."""
        self._on_edit = on_edit
        self._shown_path = shown_path
        self._test_command = test_command
        self._ignore = ignore
        self._redactor = redactor

    def command(self, mode: Mode, *, exists: bool) -> str:
        return f"{'Re-record' if exists else 'Record'}: {self._with_mode(mode)}"

    def _with_mode(self, mode: Mode) -> str:
        if self._test_command:
            return f"{self._test_command} --callsheet={mode}"
        return f'use_cassette(..., mode="{mode}")'

    def shared_by_examples(self) -> CassetteMismatch:
        return CassetteMismatch(
            "a cassette can't be shared by the examples of @given or of a fuzzer: each exchange plays once. "
            "Mock the request, use simulate() or fuzz_loop(), or open use_cassette() inside the example."
        )

    def no_cassette(self, history: RawHistory, sent: Request) -> CassetteMismatch:
        *_, safe = self._redactor.exchanges([*history.exchanges, RawExchange(sent, Reply())])
        lines = mismatch.missing(self._name_next(history, sent), safe.sent)
        if self.old_cassette:
            lines.append(f"  Move {plain(str(self.old_cassette))} from vcrpy, with no key: {self._with_mode('accept')}")
        return self._error(lines, "record", exists=False)

    def scrubbed(self, history: RawHistory, sent: Request) -> CassetteMismatch:
        """It shows none of the request, since that may hold a secret that we don't know."""
        return self._error(mismatch.scrubbed(self._name_next(history, sent)), "record", exists=False)

    def miss(
        self, history: RawHistory, miss: Miss, player: Player, played: Sequence[int], mode: Mode
    ) -> CassetteMismatch:
        sent, sender = miss.sent, miss.sender
        nearest, objection = miss.counterpart
        if nearest is None:
            nearest = player.nearest(sent, sender)
        compared = [] if nearest is None else [player.exchanges[nearest]]
        cleaned = self._redactor.exchanges([*history.exchanges, *compared, RawExchange(sent, Reply())])
        safe = cleaned[-1].sent
        name = self._name_next(history, sent)
        differences = []
        if nearest is not None:
            differences = player.differences(nearest, cleaned[-2].sent, safe, sender)
            lines = mismatch.changed(name, differences, self._ignore, partial(_is_in_a_reply, player.exchanges))
        else:
            repeats = any(not player.differences(i, player.exchanges[i].sent, sent, sender) for i in played)
            lines = mismatch.not_recorded(name, safe, played_before=repeats)
        if not miss.to_model and _may_be_cached(sent, player.exchanges):
            lines += mismatch.cached_download(safe)

        if objection is None:
            lines.append(f"  If it is an edit, keep the old reply, with no key: {self._with_mode('accept')}")
        elif miss.under_accept:
            lines.append(f"  Not accepted: {self._redactor.text(objection)}.")
        error = self._error(lines, mode)
        if objection is None and differences:
            self._on_edit(error, mismatch.edit_of(differences[0]))
        return error

    def needs_replayed_state(self, history: RawHistory, sent: Request, state: str) -> CassetteMismatch:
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

    def not_cancelled(self, recorded: Sequence[RawExchange], index: int, seconds: float) -> CassetteMismatch:
        return self._error(mismatch.not_cancelled(names_of(recorded)[index], seconds), "rerecord")

    def app_did_not_run(self, recorded: Sequence[RawExchange], turn: int, to_app: int) -> CassetteMismatch:
        names = names_of(recorded)
        return self._error(mismatch.app_did_not_run(names[turn], names[to_app]), "rerecord")

    def unplayed(self, recorded: Sequence[RawExchange], indexes: Sequence[int]) -> CassetteMismatch:
        names = names_of(recorded)
        safe = [exchange.sent for exchange in self._redactor.exchanges(recorded[index] for index in indexes)]
        lines = mismatch.unplayed([(names[index], request) for index, request in zip(indexes, safe, strict=True)])
        left = set(indexes)
        played = [exchange for index, exchange in enumerate(recorded) if index not in left]
        first = safe[0]
        if not goes_to_a_model(first) and _may_be_cached(first, played):
            lines += mismatch.cached_download(first)
        if played:
            lines.append(f"  If the app no longer needs that, drop it, with no key: {self._with_mode('accept')}")
        else:
            lines.append("  If the app no longer sends anything here, delete the cassette. That needs no key.")
        return self._error(lines, "record")

    def no_key(self) -> CassetteMismatch:
        return self._error(mismatch.no_key(), "record")

    def outage(self, safe: Sequence[RawExchange], index: int) -> CassetteMismatch:
        """`safe` has no secrets."""
        failure = failure_of(safe[index]) or ""
        if failure == CANCELLED:
            failure = "no reply in time"
        return self._error(mismatch.outage(names_of(safe)[index], failure), "rerecord")

    def _name_next(self, history: RawHistory, sent: Request) -> str:
        turn = Ledger.of(history.exchanges).add(RawExchange(sent, Reply()))
        return mismatch.name_request(self._with_safe_url(sent), turn.number if turn else None)

    def _with_safe_url(self, sent: Request) -> Request:
        return replace(sent, url=self._redactor.url(sent.url))

    def _error(self, lines: list[str], mode: Mode, *, exists: bool = True) -> CassetteMismatch:
        ending = [f"  Cassette: {plain(str(self._shown_path))}", f"  {self.command(mode, exists=exists)}"]
        return CassetteMismatch("\n".join([*lines, *ending]))


def names_of(exchanges: Sequence[RawExchange]) -> list[str]:
    ledger = Ledger()
    turns = [ledger.add(exchange) for exchange in exchanges]
    return [
        mismatch.name_request(exchange.sent, turn.number if turn else None)
        for exchange, turn in zip(exchanges, turns, strict=True)
    ]


def _is_in_a_reply(exchanges: Sequence[RawExchange], text: str) -> bool:
    replies = (exchange.reply for exchange in exchanges)
    return any(text in compact(list_at(each.body, "output")) or to_bytes(text) in (each.raw or b"") for each in replies)


def _may_be_cached(request: Request, others: Sequence[RawExchange]) -> bool:
    """Whether a request only fetches, from a server that the test has no other business with."""
    if request.method not in ("GET", "HEAD"):
        return False
    return all(_server_of(other.url) != _server_of(request.url) for other in others if not speaks_api(other.sent))


def _server_of(url: str) -> str | None:
    host = urlsplit(url).hostname
    return "localhost" if is_loopback(host) else host
