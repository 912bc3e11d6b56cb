"""The half of a cassette's source that answers from the recording."""

from collections.abc import Iterator, Sequence
from functools import partial

from callsheet._cassette.binding.replies import request_for_today, with_todays_values
from callsheet._cassette.format import Recording
from callsheet._cassette.matching.player import Player, Sender
from callsheet._cassette.playback import Echoes, without_wait
from callsheet._cassette.replayed_state import ReplayedState, gaps_in
from callsheet._cassette.returned_secrets import has_lost_arguments, with_returned_secrets
from callsheet._exchange import RawExchange, Reply, Request
from callsheet._redaction.selectors import Selectors
from callsheet._relay.log import Abort, Log
from callsheet._relay.messages import Answer
from callsheet._relay.mismatches import Mismatches
from callsheet._relay.pacing import Pacer
from callsheet._settings import OFFLINE_MODES, Mode
from callsheet._wire.endpoints import is_turn, speaks_api
from callsheet._wire.websocket import Lane, lane_of, moved_to_lanes

_RETRIED_BY_THE_SDK = frozenset({408, 409, 429, *range(500, 600)})


class Replayer:
    def __init__(
        self, recording: Recording | None, ignore: Selectors, log: Log, mismatches: Mismatches, mode: Mode
    ) -> None:
        self.player = Player(recording, ignore, log.redactor)
        # A bound method would make a cycle, and the whole recording would then wait for the garbage collector.
        on_overdue = partial(_on_overdue, self.player.exchanges, log, mismatches, mode in OFFLINE_MODES)
        self.pacer = Pacer(recording.order if recording else (), on_overdue)
        self.state = ReplayedState()
        self.played: dict[int, Request] = {}
        """What this run sent, by the index of the recorded exchange that answered it."""
        self.replies: dict[int, Reply] = {}
        """By the same index, the recorded reply as it would be stored beside this run's request."""
        self.with_gaps: dict[int, Request] = {}
        """A handler's requests that keep their recorded gaps, since whoever accepts an edit may lack its key."""
        self._is_accepting = mode == "accept"
        self._log = log
        self._mismatches = mismatches
        self._echoes = Echoes()
        self._lanes: dict[Lane, Lane] = {}
        """Today's name for each recorded lane that has another."""

    def answer(self, sent: Request, sender: Sender) -> Answer | None:
        index = self.player.play(sent, sender)
        return None if index is None else self._answer(index, sent, sender, has_changed=False)

    def answer_anyway(self, index: int, sent: Request, sender: Sender) -> Answer:
        """With the reply of an exchange that `sent` doesn't match."""
        self.player.play_anyway(index, sent, sender)
        return self._answer(index, sent, sender, has_changed=True)

    def _answer(self, index: int, sent: Request, sender: Sender, *, has_changed: bool) -> Answer:
        recorded = self.player.exchanges[index]
        self.played[index] = sent
        self.state.add(recorded)

        reply = with_todays_values(recorded, self.player.bindings)
        if sent.connection is not None and reply.events:
            if is_turn(sent) and (self._lanes or lane_of(recorded.sent.fields) != lane_of(sent.fields)):
                self._lanes[lane_of(recorded.sent.fields)] = lane_of(sent.fields)
            reply = reply._replace(events=moved_to_lanes(reply.events, self._lanes))
        if has_changed:
            reply = reply._replace(is_stale=True)
        self.replies[index] = reply
        may_be_respelt = self.player.may_be_respelt(sender)
        if self._is_accepting and not speaks_api(sent) and not may_be_respelt and self._lacks_a_secret(sent, recorded):
            self.with_gaps[index] = request_for_today(recorded.sent, self.player.bindings)
        if has_lost_arguments(reply):
            reply = with_returned_secrets(reply, self.played_pairs())
        if reply.status in _RETRIED_BY_THE_SDK and self.player.can_likely_play(sent, sender):
            reply = without_wait(reply)
        reply = self._echoes.restore(reply, sent)

        overrun = None
        if reply.closed_early:
            overrun = partial(_on_overrun, sent, self._log, self._mismatches)
        return Answer(reply, overrun, self.pacer.send(index + 1, reply), index)

    def _lacks_a_secret(self, sent: Request, recorded: RawExchange) -> bool:
        gaps = gaps_in(recorded.sent)
        return gaps > 0 and gaps > gaps_in(self._log.redactor.exchanges([RawExchange(sent, Reply())])[0].sent)

    def played_pairs(self) -> Iterator[tuple[Request, Request]]:
        """Each recorded request that was played, with the one that this run sent."""
        for index, sent in self.played.items():
            yield self.player.exchanges[index].sent, sent


def _on_overrun(sent: Request, log: Log, mismatches: Mismatches) -> BaseException:
    return log.note_refusal(mismatches.overrun(sent))


def _on_overdue(
    exchanges: Sequence[RawExchange],
    log: Log,
    mismatches: Mismatches,
    is_offline: bool,
    number: int,
    seconds: float | None,
) -> None:
    """Where this returns, the client raises its own error for a timeout."""
    __tracebackhide__ = True
    if seconds is None:
        # A client that retried now would reach the real server.
        raise Abort("the block has ended, and this request had no reply while recording")
    if is_offline and exchanges[number - 1].reply.deadline is not None:
        raise log.note_refusal(mismatches.not_cancelled(exchanges, number - 1, seconds))
