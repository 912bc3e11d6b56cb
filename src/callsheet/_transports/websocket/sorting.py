"""Which of the app's messages each live event answers. No event names its request, so this goes by lane and by order.

Replay gives events in the order that they came, so a wrong guess here can't change what the app sees.
"""

from dataclasses import dataclass

from callsheet._json import Json, JsonObject, object_at, parse_or, text_at
from callsheet._relay.failures import READ_ERROR, WRITE_ERROR
from callsheet._relay.tap import EventTap
from callsheet._wire.websocket import CREATE, INJECT, STEER, Closing, Lane, lane_of

_ACKNOWLEDGED = (INJECT, "content_part_buffer")
"""The messages that get one event each, whose type starts alike."""


@dataclass(eq=False)
class _Sent:
    tap: EventTap
    kind: str
    lane: Lane
    previous_id: str | None
    awaits_a_successor: bool = False
    """For one that steers: the server has taken it, and will start a response unasked."""


class Sorter:
    def __init__(self) -> None:
        self._unanswered: list[_Sent] = []
        """Those that have had no event yet, oldest first."""
        self._steering: list[_Sent] = []
        self._running: dict[Lane, _Sent] = {}
        """The latest of each lane that has had an event."""
        self._latest: _Sent | None = None
        """The one that got the last event."""
        self._arrivals = 0

    def note_message(self, message: Json, tap: EventTap) -> None:
        kind = text_at(message, "type") or ""
        self._unanswered.append(_Sent(tap, kind, lane_of(message), text_at(message, "previous_response_id")))

    def note_event(self, text: str) -> None:
        event = parse_or(text)
        sent = self._owner_of(event) if isinstance(event, dict) else self._anyone()
        if sent is None:
            return  # The server spoke first.
        if sent in self._unanswered:
            self._unanswered.remove(sent)
        sent.tap.take_event(event if isinstance(event, dict) else text, self._arrivals)
        if sent.kind != CREATE and sent not in self._running.values():
            sent.tap.take_end()
        self._arrivals += 1
        self._latest = sent

    def note_giving_up(self) -> None:
        for tap in self._open_taps():
            tap.note_giving_up()

    def note_closing(self, closing: Closing, *, while_sending: bool) -> None:
        """The server has closed the socket, in the replies that were under way, or else after the last."""
        taps = self._open_taps() or ([self._latest.tap] if self._latest else [])
        unsent = self._unanswered[-1].tap if while_sending and self._unanswered else None
        for tap in taps:
            tap.take_closing(closing, WRITE_ERROR if tap is unsent else READ_ERROR)

    def _open_taps(self) -> list[EventTap]:
        return [sent.tap for sent in [*self._running.values(), *self._unanswered] if not sent.tap.is_over]

    def _owner_of(self, event: JsonObject) -> _Sent | None:
        kind = text_at(event, "type") or ""
        lane = lane_of(event)
        if kind.startswith(f"{STEER}."):
            return self._steering_behind(event, kind)
        for family in _ACKNOWLEDGED:
            if kind.startswith(family):
                return next((sent for sent in self._unanswered if sent.kind.startswith(family)), self._anyone())

        running = self._running.get(lane)
        if running and not running.tap.is_over:
            return running
        if kind == "response.created" and (steering := self._steering_succeeded_by(event)):
            self._running[lane] = steering
            return steering
        waiting = next((sent for sent in self._unanswered if sent.kind == CREATE and sent.lane == lane), None)
        follows_its_error = running is not None and kind == "response.failed"
        if waiting and not follows_its_error:
            self._running[lane] = waiting
            return waiting
        if kind == "error" and self._unanswered:
            return self._unanswered[0]  # A bad lane's name is not repeated.
        return running or self._anyone()

    def _steering_behind(self, event: JsonObject, kind: str) -> _Sent | None:
        target = text_at(object_at(event, "steer"), "previous_response_id")
        new = next((sent for sent in self._unanswered if sent.kind == STEER and sent.previous_id == target), None)
        taken = [sent for sent in self._steering if sent.previous_id == target]
        if kind == f"{STEER}.pending":  # The app's next request will carry it on.
            for each in taken:
                each.awaits_a_successor = False
            return taken[-1] if taken else self._anyone()
        sent = new or next((each for each in taken if each.awaits_a_successor), None)
        if sent is None:
            return self._anyone()
        sent.awaits_a_successor = kind == f"{STEER}.accepted"
        if sent is new:
            self._steering.append(sent)
        return sent

    def _steering_succeeded_by(self, event: JsonObject) -> _Sent | None:
        """One successor takes all the messages that were queued for a response."""
        ended = self._running.get(lane_of(event))
        target = text_at(ended.tap.reply().body, "id") if ended and self._steering else None
        queued = [sent for sent in self._steering if sent.awaits_a_successor and sent.previous_id == target]
        if not queued:
            return None
        self._steering = [sent for sent in self._steering if sent not in queued]
        queued[0].tap.expect_more()
        return queued[0]

    def _anyone(self) -> _Sent | None:
        return self._latest or next(iter(self._unanswered), None)
