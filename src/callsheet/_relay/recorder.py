"""What a cassette should hold after a run."""

import math
from bisect import bisect_left
from dataclasses import replace

from callsheet._cassette.binding.made_values import MadeValues, made_today
from callsheet._cassette.format import OwnApp, Recording
from callsheet._exchange import RawExchange
from callsheet._redaction.redactor import Redactor
from callsheet._relay.cassette_source import CassetteSource
from callsheet._relay.log import Passage
from callsheet._relay.messages import Answer
from callsheet._relay.pacing import order_of
from callsheet._relay.tap import Tap


def recording_of(source: CassetteSource, redactor: Redactor) -> Recording:
    earlier = source.recording
    has_new_requests = source.went_live or bool(source.acceptor.accepted) or bool(earlier and earlier.is_foreign)
    if has_new_requests:
        source.replayer.player.learn_secrets(source.replayer.played_pairs())
    kept = source.kept()
    # Unless something is new, the stored requests stay, so that a value which varies changes no file.
    to_store = _todays_exchange if has_new_requests else _recorded_exchange
    exchanges = redactor.exchanges(to_store(index, passage, source) for index, passage in kept.items())

    recorded_at = source.started
    # A test that froze its clock at the old time must get that time again.
    if earlier and (source.clock_was_read or not source.went_live):
        recorded_at = earlier.recorded_at

    made: MadeValues = made_today
    if earlier and not has_new_requests:
        if earlier.version == 1:
            return Recording(exchanges, recorded_at, version=1)
        made = MadeValues(earlier.made)
    order = order_of([(passage.sent_tick, _finished_tick(passage)) for passage in kept.values()])
    own_apps = _own_apps(source, list(kept), redactor)
    return Recording(exchanges, recorded_at, order, own_apps, made=made.sent_in(exchanges))


def _todays_exchange(index: int, passage: Passage, source: CassetteSource) -> RawExchange:
    exchange = replace(passage.exchange(), stamp=source.stamps.get(index))
    if isinstance(passage.outcome, Answer) and passage.outcome.recorded_index is not None:
        played = passage.outcome.recorded_index
        sent = source.replayer.with_gaps.get(played, passage.sent)
        return replace(exchange, sent=sent, reply=source.replayer.replies[played])
    return exchange


def _recorded_exchange(index: int, passage: Passage, source: CassetteSource) -> RawExchange:
    if isinstance(passage.outcome, Answer) and passage.outcome.recorded_index is not None:
        recorded = source.replayer.player.exchanges[passage.outcome.recorded_index]
        return replace(recorded, in_teardown=passage.in_teardown)
    return passage.exchange()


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
