"""The block that replays a cassette, or records one."""

import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args
from weakref import WeakSet

from callsheet import _settings
from callsheet._cassette import files
from callsheet._cassette.format import Recording
from callsheet._cassette.playback import as_played, leans_on
from callsheet._cassette.player import Player
from callsheet._cassette.selectors import Selectors
from callsheet._cassette.store import discard_aside, keep_aside, save
from callsheet._errors import CassetteError, CassetteMismatch
from callsheet._exchange import Exchange, Reply, Request
from callsheet._history import History
from callsheet._intercept.routing import CANCELLED, Answer, Outgoing, Tap
from callsheet._json import compact
from callsheet._ledger import Ledger
from callsheet._report import mismatch
from callsheet._run.block import Block, Entered, Run, joined
from callsheet._settings import Mode, Selector
from callsheet._text import plain
from callsheet._wire.endpoints import endpoint_of, is_trace_upload, speaks_api
from callsheet._wire.items import text_at
from callsheet._wire.servers import is_from_sdk

_RETRIED = frozenset({408, 409, 429, *range(500, 600)})

_open_fixtures: WeakSet["CassetteBlock"] = WeakSet()
"""What these replayed is as unknown to a live server as what a test's own cassette did."""


def use_cassette(
    path: str | os.PathLike[str],
    mode: Mode | None = None,
    *,
    allow: Iterable[str] = (),
    deny: Iterable[str] = (),
    ignore: Iterable[Selector] = (),
    redact: Iterable[Selector] = (),
    passthrough: Iterable[str] = (),
    keep_headers: Iterable[str] = (),
) -> AbstractContextManager[Run, None]:
    """Replay or record the HTTP in a `with` block, and check its tool loop at the end.

    `mode` is "replay", "record" or "rerecord"; None follows `--callsheet`, and is "replay" without pytest.
    `allow` silences rules, and `deny` makes advice fail. In `ignore` (when matching) and `redact` (when storing),
    a string is a JSON path and a compiled pattern matches text. `passthrough` names hosts to leave alone, and
    `keep_headers` names response headers to store besides the usual ones.
    """
    options = {"allow": allow, "deny": deny, "redact": redact, "passthrough": passthrough, "keep_headers": keep_headers}
    return Entered(lambda: CassetteBlock(Path(path), mode, ignore=ignore, **options))


class CassetteBlock(Block):
    def __init__(
        self, path: Path, mode: Mode | None = None, *, ignore: Iterable[Selector] = (), **options: Any
    ) -> None:
        self._fixed_mode = mode is not None
        self.mode = mode or _settings.current().mode
        if self.mode not in get_args(Mode):
            raise ValueError(f"mode must be 'replay', 'record' or 'rerecord', not {mode!r}")
        super().__init__(offline=self.mode == "replay", **options)
        self.path = path.absolute()  # The test may change directory.
        self.settings.on_cassette(self.path)
        self._own_ignore = joined((), ignore)
        self._recording: Recording | None = None
        if self.mode != "rerecord" and os.path.lexists(path):
            try:
                self._recording = files.read(path, self.pool)
            except CassetteError as error:
                self.failure = CassetteError(f"{error}\n  {self._command('rerecord')}")
        self._unusable = self.failure
        selectors = Selectors([*self.settings.ignore, *self._own_ignore], "ignore")
        self._player = Player(self._recording.exchanges if self._recording else (), selectors, self.redactor)
        self._played: dict[int, Exchange] = {}
        self._makers: dict[str | None, Request] = {}
        self._started = datetime.now(UTC).replace(microsecond=0)
        self._clock_was_read = False
        self._went_live = False
        self._inside_given = _inside_given()

    def clock(self) -> datetime:
        self._clock_was_read = True
        return self._recording.recorded_at if self._recording else self._started

    def respond(self, sent: Request, outgoing: Outgoing) -> Answer | Tap:
        __tracebackhide__ = True
        if self._unusable:
            raise self.fail(self._unusable)
        if not self._inside_given and _inside_given():
            raise self.refuse(
                "a cassette can't be shared by the examples of @given or of a fuzzer: each exchange plays once. "
                "Mock the request, use simulate() or fuzz_loop(), or open use_cassette() inside the example."
            )
        any_host = speaks_api(sent) or is_from_sdk(outgoing.headers)
        if not self._went_live and (recorded := self._player.play(sent, any_host=any_host)):
            self._played[len(self.entries)] = recorded
            reply = recorded._reply
            retried = reply.status in _RETRIED and self._player.can_play(sent, any_host=any_host)
            overrun = (lambda: self._overrun(sent)) if reply.closed_early else None
            name = text_at(reply.body, "id")
            maker = sent if sent.fields or not name else self._makers.get(name, sent)
            self._makers[name] = maker
            return Answer(as_played(reply, maker, retried=retried), overrun)
        if self.mode == "replay":
            raise self.fail(self.failure or self._miss(sent, any_host))
        texts = [*outgoing.headers.values(), outgoing.content.decode(errors="replace")]
        if state := leans_on(sent, texts, self._replayed()):
            lines = [
                f"{self._name(sent)} can't be recorded on its own: {state} came from the cassette",
                "  It would mean nothing to the live server, so the request was not sent.",
            ]
            raise self.fail(self._mismatch(lines, "rerecord"))
        self._went_live = True
        self.redactor.learn_environment()  # A fixture may take its secrets away again before we save.
        return Tap(sent.url)

    def _replayed(self) -> list[Exchange]:
        return [exchange for block in {self, *_open_fixtures} for exchange in block._played.values()]

    def unfinished(self) -> Exception | None:
        unplayed = [
            exchange
            for exchange in self._player.unplayed
            if (self.in_teardown or not exchange._in_teardown) and exchange._reply.error != CANCELLED
        ]
        if self.mode != "replay" or not unplayed:
            return None
        ledger = Ledger()
        turns = {id(exchange): ledger.add(exchange) for exchange in self._player.exchanges}
        names = [mismatch.name_request(e._sent, turn.number if (turn := turns[id(e)]) else None) for e in unplayed]
        safe = [exchange._sent for exchange in self.redactor.exchanges(unplayed)]
        return self._mismatch(mismatch.unplayed(list(zip(names, safe, strict=True))), "record")

    def finish(self, error: BaseException | None) -> BaseException | None:
        if self.mode == "replay":
            return error
        if self._went_live:
            live = History(entry.exchange() for entry in self.entries if isinstance(entry.outcome, Tap))
            self.settings.on_recorded(self.path, len(live.exchanges), live.usage.total_tokens)
        if error is None:
            try:
                if change := save(self.path, self._to_store()):
                    self.settings.on_changed(self.path, change)
                discard_aside(self.path)
            except CassetteError as unwritten:
                error = unwritten
        if error is not None:
            self.keep_aside(error)
        return error

    def keep_aside(self, error: BaseException) -> None:
        """Save what a failed run paid for, and say where on its error."""
        if any(isinstance(entry.outcome, Tap) and entry.outcome.status for entry in self.entries):
            note = plain(keep_aside(self.path, self._to_store()))
            if note not in getattr(error, "__notes__", ()):
                error.add_note(note)

    def _to_store(self) -> Recording:
        untouched = not self._went_live
        if not untouched:
            self._player.learn_secrets(
                (played._sent, self.entries[index].sent) for index, played in self._played.items()
            )
        exchanges = [
            # With nothing live, the stored requests stay, so that a value which `ignore` lets vary changes no file.
            replace(entry.exchange(), _reply=recorded._reply, _sent=recorded._sent if untouched else entry.sent)
            if (recorded := self._played.get(index))
            else entry.exchange()
            for index, entry in enumerate(self.entries)
        ]
        # A test that froze its clock at the old time must get that time again.
        recorded_at = self.clock() if untouched or self._clock_was_read else self._started
        return Recording(self.redactor.exchanges(exchanges), recorded_at)

    def _miss(self, sent: Request, any_host: bool) -> CassetteMismatch:
        name = self._name(sent)
        nearest = self._player.nearest(sent, any_host=any_host)
        *earlier, safe = self.redactor.exchanges(
            [*self.history().exchanges, *filter(None, [nearest]), Exchange(sent, Reply())]
        )
        if self._recording is None:
            return self._mismatch(mismatch.missing(name, safe._sent), "record")
        if nearest is None:
            repeated = any(
                not self._player.differences(e._sent, sent, any_host=any_host) for e in self._played.values()
            )
            lines = mismatch.not_recorded(name, safe._sent, played_before=repeated)
        else:
            differences = self._player.differences(earlier[-1]._sent, safe._sent, any_host=any_host)
            lines = mismatch.changed(name, differences, self._own_ignore)
        return self._mismatch(lines, "rerecord" if leans_on(sent, [compact(sent.body)], self._replayed()) else "record")

    def _overrun(self, sent: Request) -> BaseException:
        lines = ["the app read a stream past the point where it closed it while recording"]
        return self.fail(self._mismatch([*lines, f"    stream  {mismatch.name_request(sent, None)}"], "rerecord"))

    def _name(self, sent: Request) -> str:
        turn = Ledger.of(self.history().exchanges).add(Exchange(sent, Reply()))
        return mismatch.name_request(replace(sent, url=self.redactor.text(sent.url)), turn.number if turn else None)

    def _mismatch(self, lines: list[str], mode: Mode) -> CassetteMismatch:
        where = self.path.relative_to(Path.cwd()) if self.path.is_relative_to(Path.cwd()) else self.path
        return CassetteMismatch("\n".join([*lines, f"  Cassette: {plain(str(where))}", f"  {self._command(mode)}"]))

    def _command(self, mode: Mode) -> str:
        label = "Re-record" if self._recording or mode == "rerecord" else "Record"
        command = None if self._fixed_mode else self.settings.test_command()
        return f"{label}: {command} --callsheet={mode}" if command else f'{label}: use_cassette(..., mode="{mode}")'


class FixtureBlock(CassetteBlock):
    """Around a fixture that serves many tests. Such fixtures start containers and servers: that HTTP is left alone."""

    def __init__(self, path: Path, *, needs_key: bool, **options: Any) -> None:
        super().__init__(path, **options)
        self.sets_key = self.sets_key and needs_key
        _open_fixtures.add(self)

    def finish(self, error: BaseException | None) -> BaseException | None:
        _open_fixtures.discard(self)
        return super().finish(error)

    def wants(self, url: str, headers: Mapping[str, str]) -> bool:
        return super().wants(url, headers) and bool(endpoint_of(url) or is_trace_upload(url) or is_from_sdk(headers))


def _inside_given() -> bool:
    hypothesis = sys.modules.get("hypothesis")
    return bool(hypothesis and hypothesis.currently_in_test_context())
