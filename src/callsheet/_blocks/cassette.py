"""The block that replays a cassette, or records one."""

import math
import os
import sys
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args
from weakref import WeakSet

from callsheet import _settings
from callsheet._blocks.block import Abort, Block, Entered, Run, joined
from callsheet._cassette import files, outage, saving
from callsheet._cassette.format import VERSION, OwnApp, Recording
from callsheet._cassette.matching.player import Player, Sender
from callsheet._cassette.playback import as_played
from callsheet._cassette.replayed_state import ReplayedState
from callsheet._cassette.returned_secrets import has_lost_arguments, with_returned_secrets
from callsheet._errors import CassetteError
from callsheet._exchange import CANCELLED, Exchange, Request
from callsheet._history import History
from callsheet._json import compact
from callsheet._redaction.selectors import Selectors
from callsheet._relay.mismatches import Mismatches
from callsheet._relay.own_apps import AppFinder, KnownApps, listening_ports, skipped_app
from callsheet._relay.pacing import HeldReply, Pacer, order_of
from callsheet._relay.tap import Tap, next_tick
from callsheet._settings import Mode, Selector
from callsheet._text import plain
from callsheet._transports.patching.scopes import Answer, Outgoing
from callsheet._transports.patching.threads import watching
from callsheet._wire.endpoints import endpoint_of, is_trace_upload, speaks_api
from callsheet._wire.items import text_at
from callsheet._wire.servers import is_for_model, is_from_sdk, loopback_port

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


@dataclass(frozen=True)
class _Played:
    index: int
    """Of the recorded exchange."""
    held: HeldReply | None


class CassetteBlock(Block):
    def __init__(
        self, path: Path, mode: Mode | None = None, *, ignore: Iterable[Selector] = (), **options: Any
    ) -> None:
        self.mode = mode or _settings.current().mode
        if self.mode not in get_args(Mode):
            raise ValueError(f"mode must be 'replay', 'record' or 'rerecord', not {mode!r}")
        super().__init__(offline=self.mode == "replay", **options)
        self.path = path.absolute()  # The test may change directory.
        self.settings.on_cassette(self.path)
        own_ignore = joined((), ignore)
        command = self.settings.test_command() if mode is None else None
        self._mismatches = Mismatches(self.path, command, own_ignore, self.redactor)

        self._recording: Recording | None = None
        if self.mode != "rerecord" and os.path.lexists(path):
            try:
                self._recording = files.read(path, self.pool)
            except CassetteError as error:
                self.failure = CassetteError(f"{error}\n  {self._mismatches.command('rerecord', exists=True)}")
        self._unusable = self.failure
        self._player = Player(self._recording, Selectors([*self.settings.ignore, *own_ignore], "ignore"), self.redactor)
        self._pacer = Pacer(self._recording.order if self._recording else (), self._on_overdue)
        self._replayed_state = ReplayedState()
        self._makers: dict[str | None, Request] = {}

        # These two are by a request's index in `entries`.
        self._played: dict[int, _Played] = {}
        self._sent_ticks: dict[int, int] = {}
        self._open_taps: list[Tap] = []

        recorded_apps = self._recording.own_apps if self._recording else ()
        self._own_ports = listening_ports() if recorded_apps or self.mode != "replay" else set()
        has_stand_ins = bool(recorded_apps) and any(map(_is_stand_in, self._player.exchanges))
        self._known_apps = KnownApps(recorded_apps, self._own_ports, has_stand_ins=has_stand_ins)
        self._app_finder = AppFinder(self._own_ports)

        self._began = time.monotonic()
        self._started = datetime.now(UTC).replace(microsecond=0)
        self._clock_was_read = False
        self._went_live = False
        self._inside_given = _inside_given()

    def clock(self) -> datetime:
        self._clock_was_read = True
        return self._recording.recorded_at if self._recording else self._started

    @contextmanager
    def active(self, *, ambient: bool = False) -> Iterator[None]:
        with super().active(ambient=ambient), ExitStack() as stack:
            if self._must_watch_threads():
                stack.enter_context(watching(self))
            stack.enter_context(self._pacer.pacing())
            yield

    def _must_watch_threads(self) -> bool:
        if self.mode != "replay":
            return True
        if self._recording is None:
            return False
        has_deadlines = any(exchange._reply.deadline for exchange in self._recording.exchanges)
        return bool(has_deadlines or self._recording.order or self._recording.own_apps)

    def on_deadline(self) -> None:
        self._pacer.on_deadline()
        for tap in list(self._open_taps):
            tap.note_deadline()

    def on_pause(self) -> None:
        self._pacer.on_pause()

    def on_port(self, port: int) -> None:
        self._own_ports.add(port)

    def respond(self, sent: Request, outgoing: Outgoing) -> Answer | Tap | None:
        __tracebackhide__ = True
        if self._unusable:
            raise self.fail(self._unusable)
        if not self._inside_given and _inside_given():
            raise self.refuse(
                "a cassette can't be shared by the examples of @given or of a fuzzer: each exchange plays once. "
                "Mock the request, use simulate() or fuzz_loop(), or open use_cassette() inside the example."
            )
        sender = Sender(is_from_sdk(outgoing.headers), outgoing.through_aiohttp)
        to_model = sender.is_sdk or speaks_api(sent) or is_for_model(outgoing.url, outgoing.headers)
        index = len(self.entries)
        if self._known_apps.takes(
            sent, index, to_model=to_model, is_recorded=lambda: self._player.can_likely_play(sent, sender)
        ):
            return None
        self._sent_ticks[index] = next_tick()
        if not self._went_live and (answer := self._replay(sent, sender)):
            return answer
        if self.mode == "replay":
            raise self.fail(self.failure or self._miss(sent, sender, to_model=to_model))
        tap = self._go_live(sent, outgoing)
        self._app_finder.note(index, sent, tap, to_model=to_model)
        return tap

    def fail(self, failure: Exception) -> BaseException:
        self._pacer.give_up_order()
        return super().fail(failure)

    def _replay(self, sent: Request, sender: Sender) -> Answer | None:
        index = self._player.play(sent, sender)
        if index is None:
            return None
        recorded = self._player.exchanges[index]
        reply = recorded._reply
        held = self._pacer.send(index + 1, reply)
        self._played[len(self.entries)] = _Played(index, held)
        self._replayed_state.add(recorded)

        # A poll echoes the fields of the request that made its response.
        response_id = text_at(reply.body, "id")
        maker = sent if sent.fields or not response_id else self._makers.get(response_id, sent)
        self._makers[response_id] = maker
        retried = reply.status in _RETRIED and self._player.can_likely_play(sent, sender)
        overrun = (lambda: self.fail(self._mismatches.overrun(sent))) if reply.closed_early else None
        if has_lost_arguments(reply):
            reply = with_returned_secrets(
                reply, [*self._played_pairs(before=len(self.entries)), (recorded._sent, sent)]
            )
        return Answer(as_played(reply, maker, retried=retried), overrun, held)

    def _played_pairs(self, *, before: int) -> Iterator[tuple[Request, Request]]:
        """Each recorded request that was played, with the one that this run sent."""
        for index, played in self._played.items():
            if index < before:
                yield self._player.exchanges[played.index]._sent, self.entries[index].sent

    def _go_live(self, sent: Request, outgoing: Outgoing) -> Tap:
        __tracebackhide__ = True
        text = " ".join([*outgoing.headers.values(), outgoing.content.decode(errors="replace")])
        if state := self._replayed_state_needed(sent, text):
            raise self.fail(self._mismatches.needs_replayed_state(self.history(), sent, state))
        self._went_live = True
        self._pacer.give_up_order()
        self.redactor.learn_environment()  # A fixture may take its secrets away again before we save.
        tap = Tap(sent.url, self._began)
        self._open_taps = [*(earlier for earlier in self._open_taps if not earlier.is_over), tap]
        return tap

    def _replayed_state_needed(self, sent: Request, text: str) -> str | None:
        needs = (block._replayed_state.needed_by(sent, text) for block in {self, *_open_fixtures})
        return next(filter(None, needs), None)

    def _miss(self, sent: Request, sender: Sender, *, to_model: bool) -> Exception:
        if self._recording is None:
            return self._mismatches.no_cassette(self.history(), sent)
        needs_state = self._replayed_state_needed(sent, compact(sent.body))
        played = [each.index for each in self._played.values()]
        mode: Mode = "rerecord" if needs_state else "record"
        return self._mismatches.miss(self.history(), sent, sender, self._player, played, mode, to_model=to_model)

    def _on_overdue(self, number: int, seconds: float | None) -> None:
        """Where this returns, the client raises its own error for a timeout."""
        __tracebackhide__ = True
        if seconds is None:
            # A client that retried now would reach the real server.
            raise Abort("the block has ended, and this request had no reply while recording")
        if self.mode == "replay" and self._player.exchanges[number - 1]._reply.deadline is not None:
            raise self.fail(self._mismatches.not_cancelled(self._player.exchanges, number - 1, seconds))

    def history(self) -> History:
        return History([self.entries[index].exchange() for index in self._kept()])

    def _kept(self) -> list[int]:
        """The indexes in `entries` of all but the requests to own apps."""
        with self._lock:
            to_own_apps = {index for _, indexes in self._app_finder.apps() for index in indexes}
            return [index for index in range(len(self.entries)) if index not in to_own_apps]

    def unfinished(self) -> Exception | None:
        unplayed = [index for index in self._player.unplayed if self._is_due(self._player.exchanges[index])]
        if unplayed and self._recording and not self._went_live:
            if skipped := skipped_app(self._recording, unplayed, self._played_on_own_ports()):
                return self._mismatches.app_did_not_run(self._player.exchanges, *skipped)
            if self.mode == "replay":
                return self._mismatches.unplayed(self._player.exchanges, unplayed)
        return self._outage() if self._went_live else None

    def _is_due(self, recorded: Exchange) -> bool:
        if recorded._in_teardown and not self.in_teardown:
            return False
        # A request may be cancelled before it is sent, and a host may have joined `passthrough` since.
        return recorded._reply.error != CANCELLED and recorded.url not in self._passthrough

    def _played_on_own_ports(self) -> list[int]:
        ports = {played.index: loopback_port(self.entries[index].sent.url) for index, played in self._played.items()}
        on_loopback = [index for index, port in ports.items() if port and _is_stand_in(self._player.exchanges[index])]
        own_ports = self._own_ports | listening_ports() if on_loopback else set()
        return [index for index in on_loopback if ports[index] in own_ports]

    def _outage(self) -> Exception | None:
        exchanges = [self.entries[index].exchange() for index in self._kept() if not self._may_yet_finish(index)]
        if not any(map(outage.failure_of, exchanges)):
            return None
        earlier = self._recording or saving.stored_at(self.path)
        if earlier is None:
            return None
        due = [exchange for exchange in earlier.exchanges if self.in_teardown or not exchange._in_teardown]
        safe = self.redactor.exchanges(exchanges)  # The earlier URLs have lost their secrets too.
        index = outage.first_outage(due, safe)
        return None if index is None else self._mismatches.outage(safe, index)

    def _may_yet_finish(self, index: int) -> bool:
        outcome = self.entries[index].outcome
        return isinstance(outcome, Tap) and outcome.is_awaited and not outcome.outlasted_a_deadline

    def finish(self, error: BaseException | None) -> BaseException | None:
        if self.mode == "replay":
            return error
        if self._went_live:
            live = History(self.entries[index].exchange() for index in self._kept() if index not in self._played)
            self.settings.on_recorded(self.path, len(live.exchanges), live.usage.total_tokens)
        if error is None:
            try:
                if change := saving.save(self.path, self._to_store()):
                    self.settings.on_changed(self.path, change)
                saving.discard_aside(self.path)
            except CassetteError as unwritten:
                error = unwritten
        if error is not None:
            self.keep_aside(error)
        return error

    def keep_aside(self, error: BaseException) -> None:
        """Save what a failed run paid for, and say where on its error."""
        if any(isinstance(entry.outcome, Tap) and entry.outcome.status for entry in self.entries):
            note = plain(saving.keep_aside(self.path, self._to_store()))
            if note not in getattr(error, "__notes__", ()):
                error.add_note(note)

    def _to_store(self) -> Recording:
        if self._went_live:
            self._player.learn_secrets(self._played_pairs(before=len(self.entries)))
        kept = self._kept()
        exchanges = self.redactor.exchanges(map(self._exchange_to_store, kept))
        # A test that froze its clock at the old time must get that time again.
        recorded_at = self._started if self._went_live and not self._clock_was_read else self.clock()
        if self._recording and self._recording.version == 1 and not self._went_live:
            return Recording(exchanges, recorded_at, version=1)
        order = order_of([self._span(index) for index in kept])
        return Recording(exchanges, recorded_at, order, self._apps_to_store(kept), VERSION)

    def _exchange_to_store(self, index: int) -> Exchange:
        exchange = self.entries[index].exchange()
        if index not in self._played:
            return exchange
        recorded = self._player.exchanges[self._played[index].index]
        # With nothing live, the stored requests stay, so that a value which `ignore` lets vary changes no file.
        sent = exchange._sent if self._went_live else recorded._sent
        return replace(exchange, _sent=sent, _reply=recorded._reply)

    def _span(self, index: int) -> tuple[float, float]:
        """When a request was sent, and when it finished."""
        sent = self._sent_ticks.get(index, math.inf)
        outcome = self.entries[index].outcome
        if isinstance(outcome, Tap):
            return sent, math.inf if outcome.is_awaited else outcome.last_tick
        if index in self._played and (held := self._played[index].held):
            return sent, held.finished_tick or math.inf
        return sent, sent + 0.5

    def _apps_to_store(self, kept: list[int]) -> tuple[OwnApp, ...]:
        apps = [*self._known_apps.met, *(app for app, _ in self._app_finder.apps())]
        return tuple(
            replace(app, routes=tuple(map(self.redactor.text, app.routes)), after=bisect_left(kept, app.after))
            for app in apps
        )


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
        if not super().wants(url, headers):
            return False
        return bool(endpoint_of(url)) or is_trace_upload(url) or is_for_model(url, headers)


def _is_stand_in(recorded: Exchange) -> bool:
    """Whether an exchange was with a service on this machine, other than the model."""
    is_model = speaks_api(recorded._sent) or is_for_model(recorded.url, {})
    return not is_model and loopback_port(recorded.url) is not None


def _inside_given() -> bool:
    hypothesis = sys.modules.get("hypothesis")
    return bool(hypothesis and hypothesis.currently_in_test_context())
