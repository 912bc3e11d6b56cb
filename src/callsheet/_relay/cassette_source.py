"""The source that answers from a recording for as long as it matches, and may let the rest go live."""

import sys
import time
from collections import deque
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from weakref import WeakSet

from callsheet._cassette.format import Recording
from callsheet._cassette.matching.player import Sender
from callsheet._exchange import CANCELLED, RawExchange, Request
from callsheet._json import compact
from callsheet._ledger import RawHistory
from callsheet._origins.stopwatch import Stamp, Stopwatch
from callsheet._redaction.selectors import Selectors
from callsheet._relay.acceptor import Acceptor
from callsheet._relay.hosts import Hosts
from callsheet._relay.log import Log, Passage
from callsheet._relay.messages import Decision, Forward, Handshake, Outgoing, Refuse
from callsheet._relay.mismatches import Mismatches, Miss
from callsheet._relay.own_apps import AppFinder, KnownApps, is_stand_in, skipped_app
from callsheet._relay.replayer import Replayer
from callsheet._relay.source import Source
from callsheet._relay.tap import EventTap, Tap
from callsheet._relay.verdict import Evidence
from callsheet._settings import OFFLINE_MODES, Mode
from callsheet._wire.endpoints import goes_to_a_model
from callsheet._wire.servers import is_at_model_address, loopback_port
from callsheet._wire.side_services import is_telemetry

open_fixtures: WeakSet["CassetteSource"] = WeakSet()
"""What these replayed is as unknown to a live server as what a test's own cassette did."""


class Selection:
    """Which requests belong in a cassette. This one takes them all."""

    def leaves_alone(self, url: str, headers: Mapping[str, str]) -> bool:
        return False

    def went_live_instead(self, recorded_url: str) -> bool:
        """Whether this run has left alone a request that the recording took."""
        return False


class CassetteSource(Source):
    def __init__(
        self,
        log: Log,
        recording: Recording | None,
        mode: Mode,
        *,
        ignore: Selectors,
        passthrough: Hosts,
        mismatches: Mismatches,
        own_ports: set[int],
        selection: Selection,
        is_scrubbed: Callable[[Outgoing], bool],
    ) -> None:
        """`own_ports` are those that this process listens on.

        `is_scrubbed` says whether the tool that made the recording would have hidden a part of a request.
        """
        self._is_scrubbed = is_scrubbed
        self.recording = recording
        self.is_offline = mode in OFFLINE_MODES
        self.replayer = Replayer(recording, ignore, log, mismatches, mode)
        self.is_accepting = mode == "accept"
        self.acceptor = Acceptor(self.replayer, log)
        self.stamps: dict[int, Stamp] = {}
        """By the index of the request in the log."""
        self.known_apps = KnownApps(recording, own_ports)
        self.app_finder = AppFinder(own_ports)
        self.went_live = False
        self.lacked_key = False
        self.started = datetime.now(UTC).replace(microsecond=0)
        self.clock_was_read = False

        self._log = log
        self._passthrough = passthrough
        self._mismatches = mismatches
        self._own_ports = own_ports
        self._selection = selection
        self._unreadable = log.refusal
        self._stopwatch = Stopwatch()
        self._began = time.monotonic()
        self._open_taps: deque[Tap] = deque()
        """From the oldest that is still open on."""
        self._opened_inside_given = _is_inside_given()

    def leaves_alone(self, url: str, headers: Mapping[str, str]) -> bool:
        return self._selection.leaves_alone(url, headers)

    def next_handshake(self, sent: Request, outgoing: Outgoing) -> Handshake:
        player = self.replayer.player
        on_sockets = (player.exchanges[index] for index in player.unplayed if player.exchanges[index].url[:2] == "ws")
        following = None if self.went_live else next(on_sockets, None)
        if following and following.sent.connection is not None:
            return Handshake.ACCEPTED
        if following and player.can_likely_play(sent, Sender(outgoing.headers, False, None, outgoing.is_served)):
            return Handshake.FAILED
        return Handshake.ACCEPTED if self.is_offline else Handshake.LIVE

    def decide(self, sent: Request, outgoing: Outgoing) -> Decision:
        if self._unreadable:
            return Refuse(self._unreadable)
        if _is_inside_given() and not self._opened_inside_given:
            return Refuse(self._mismatches.shared_by_examples())

        stamp = self.stamps[len(self._log.passages)] = self._stopwatch.stamp()
        sender = Sender(outgoing.headers, outgoing.through_aiohttp, stamp, outgoing.is_served)
        if self.known_apps and self._is_for_own_app(sent, outgoing, sender):
            return Forward(None)
        if self.is_accepting and not self._log.passages:
            self._log.redactor.learn_environment()  # A fixture may take its secrets away again before we save.
        if not self.went_live:
            if answer := self.replayer.answer(sent, sender):
                return answer
        to_model = outgoing.is_served or goes_to_a_model(sent, outgoing.headers)
        if self.is_offline:
            if self._log.refusal:
                return Refuse(self._log.refusal)
            return self._without_a_match(sent, outgoing, sender, to_model=to_model)
        return self._go_live(sent, outgoing, to_model=to_model)

    def on_first_refusal(self, sent: Request | None) -> None:
        self.replayer.pacer.give_up_order()

    def evidence(self) -> Evidence:
        return Evidence(self.history(), self._log.refusal)

    def history(self) -> RawHistory:
        return RawHistory(passage.exchange() for passage in self.kept().values())

    def kept(self) -> dict[int, Passage]:
        """All but the requests to own apps, each by its index in the log."""
        with self._log.lock:
            to_own_apps = {index for _, indexes in self.app_finder.apps() for index in indexes}
            return {index: each for index, each in enumerate(self._log.passages) if index not in to_own_apps}

    def leftover(self) -> Exception | None:
        if self.recording is None or self.went_live:
            return None
        unplayed = self.unplayed()
        if not unplayed:
            return None
        if skipped := skipped_app(self.recording, unplayed, self._played_on_own_ports()):
            return self._mismatches.app_did_not_run(self.recording.exchanges, *skipped)
        if self.is_offline and not self.is_accepting:
            return self._mismatches.unplayed(self.recording.exchanges, unplayed)
        return None

    def unplayed(self) -> list[int]:
        """The indexes of the recorded exchanges that the app should have sent by now."""
        player = self.replayer.player
        return [index for index in player.unplayed if self._is_due(player.exchanges[index])]

    def clock(self) -> datetime:
        self.clock_was_read = True
        return self.recording.recorded_at if self.recording else self.started

    # A transport that can see the app's threads reports these.

    @property
    def needs_to_watch_threads(self) -> bool:
        if not self.is_offline:
            return True
        if self.recording is None:
            return False
        has_deadlines = any(exchange.reply.deadline for exchange in self.recording.exchanges)
        return bool(has_deadlines or self.recording.order or self.recording.own_apps)

    def on_deadline(self, *, in_task: bool) -> None:
        self.replayer.pacer.on_deadline(in_task=in_task)
        for tap in self._open_taps.copy():  # Another thread may be sending.
            tap.note_deadline(in_task=in_task)

    def on_handoff(self, port: int) -> None:
        self.app_finder.note_handoff(port)

    def on_missing_key(self) -> None:
        self.lacked_key = True

    def on_pause(self) -> None:
        self.replayer.pacer.on_pause()

    def on_submit(self) -> None:
        self.replayer.pacer.on_submit()

    def on_port(self, port: int) -> None:
        self._own_ports.add(port)

    def _is_for_own_app(self, sent: Request, outgoing: Outgoing, sender: Sender) -> bool:
        def is_recorded() -> bool:
            return self.replayer.player.can_likely_play(sent, sender)

        if outgoing.is_served or sent.url.startswith("ws"):
            return False
        to_model = goes_to_a_model(sent, outgoing.headers)
        sent_before = len(self._log.passages)
        return self.known_apps.takes(sent, sent_before, outgoing.master, to_model=to_model, is_recorded=is_recorded)

    def _without_a_match(self, sent: Request, outgoing: Outgoing, sender: Sender, *, to_model: bool) -> Decision:
        if self.recording is None:
            return Refuse(self._mismatches.no_cassette(self.history(), sent))
        if self._is_scrubbed(outgoing):
            return Refuse(self._mismatches.scrubbed(self.history(), sent))
        counterpart = self.acceptor.counterpart_of(sent, sender)
        index, objection = counterpart
        if self.is_accepting and index is not None and objection is None:
            return self.acceptor.answer(index, sent, sender)

        cure: Mode = "record"
        if not self.recording.is_stale and self._replayed_state_needed(sent, compact(sent.body)):
            cure = "rerecord"
        to_model = to_model or is_at_model_address(sent.url)  # Its health check is no download for `passthrough`.
        miss = Miss(sent, sender, to_model, counterpart, self.is_accepting)
        error = self._mismatches.miss(self.history(), miss, self.replayer.player, list(self.replayer.played), cure)
        headline = str(error).partition("\n")[0]
        self.acceptor.refusal = f"{headline}; {self._log.redactor.text(objection or '')}"
        return Refuse(error)

    def _go_live(self, sent: Request, outgoing: Outgoing, *, to_model: bool) -> Decision:
        text = " ".join([*outgoing.headers.values(), outgoing.content.decode(errors="replace")])
        if state := self._replayed_state_needed(sent, text):
            return Refuse(self._mismatches.needs_replayed_state(self.history(), sent, state))
        self.went_live = True
        self.replayer.pacer.give_up_order()
        self._log.redactor.learn_environment()  # A fixture may take its secrets away again before we save.

        tap = Tap(sent.url, self._began) if sent.connection is None else EventTap(sent.url, self._began)
        while self._open_taps and self._open_taps[0].is_over:
            self._open_taps.popleft()
        self._open_taps.append(tap)
        self.app_finder.note(len(self._log.passages), sent, tap, outgoing.master, to_model=to_model)
        return Forward(tap)

    def _replayed_state_needed(self, sent: Request, text: str) -> str | None:
        for source in {self, *open_fixtures}:
            if state := source.replayer.state.needed_by(sent, text):
                return state
        return None

    def _is_due(self, recorded: RawExchange) -> bool:
        if recorded.in_teardown and not self._log.in_teardown:
            return False
        if self._selection.went_live_instead(recorded.url) or is_telemetry(recorded.url):
            return False
        # A request may be cancelled before it is sent, and a host may have joined `passthrough` since.
        return recorded.reply.error != CANCELLED and recorded.url not in self._passthrough

    def _played_on_own_ports(self) -> list[int]:
        exchanges = self.replayer.player.exchanges
        return [
            index
            for index, sent in self.replayer.played.items()
            if is_stand_in(exchanges[index]) and loopback_port(sent.url) in self._own_ports
        ]


def _is_inside_given() -> bool:
    hypothesis = sys.modules.get("hypothesis")
    return bool(hypothesis and hypothesis.currently_in_test_context())
