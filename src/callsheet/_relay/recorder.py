"""What a cassette should hold after a run."""

import math
from bisect import bisect_left
from dataclasses import replace

from callsheet._cassette.format import OwnApp, Recording
from callsheet._exchange import RawExchange
from callsheet._redaction.redactor import Redactor
from callsheet._relay.cassette_source import CassetteSource
from callsheet._relay.log import Passage
from callsheet._relay.messages import Answer
from callsheet._relay.pacing import order_of
from callsheet._relay.tap import Tap


def recording_of(source: CassetteSource, redactor: Redactor) -> Recording:
    if source.went_live:
        source.replayer.player.learn_secrets(source.replayer.played_pairs())
    kept = source.kept()
    exchanges = redactor.exchanges(_exchange_to_store(passage, source) for passage in kept.values())

    recorded_at = source.started
    # A test that froze its clock at the old time must get that time again.
    if source.recording and (source.clock_was_read or not source.went_live):
        recorded_at = source.recording.recorded_at

    if source.recording and source.recording.version == 1 and not source.went_live:
        return Recording(exchanges, recorded_at, version=1)
    order = order_of([(passage.sent_tick, _finished_tick(passage)) for passage in kept.values()])
    return Recording(exchanges, recorded_at, order, _own_apps(source, list(kept), redactor))


def _exchange_to_store(passage: Passage, source: CassetteSource) -> RawExchange:
    if not isinstance(passage.outcome, Answer) or passage.outcome.recorded_index is None:
        return passage.exchange()
    recorded = source.replayer.player.exchanges[passage.outcome.recorded_index]
    # With nothing live, the stored requests stay, so that a value which `ignore` lets vary changes no file.
    sent = passage.sent if source.went_live else recorded.sent
    return RawExchange(sent, recorded.reply, passage.in_teardown)


def _finished_tick(passage: Passage) -> float:
    outcome = passage.outcome
    if isinstance(outcome, Tap):
        return math.inf if outcome.is_awaited else outcome.last_tick
    if isinstance(outcome, Answer) and outcome.hold:
        return outcome.hold.finished_tick or math.inf
    return passage.sent_tick + 0.5  # It finished at once.


def _own_apps(source: CassetteSource, kept: list[int], redactor: Redactor) -> tuple[OwnApp, ...]:
    apps = [*source.known_apps.met, *(app for app, _ in source.app_finder.apps())]
    stored = []
    for app in apps:
        routes = tuple(map(redactor.text, app.routes))
        stored.append(replace(app, routes=routes, after=bisect_left(kept, app.after)))
    return tuple(stored)
