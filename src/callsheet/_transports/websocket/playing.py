"""The answers on one socket whose events the app has yet to take.

Recorded events come in the order that they did. Simulated lanes take turns, an event each.
"""

import math
from collections.abc import Iterator

from callsheet._exchange import CANCELLED
from callsheet._json import encoded, to_bytes
from callsheet._relay.messages import Answer
from callsheet._relay.waiting import Wait
from callsheet._wire.websocket import CLOSED_WITHOUT_A_WORD, Closing, Lane, lane_of

_LONGEST_WAIT = 0.01
"""Another answer may become due meanwhile."""


class _Playing:
    def __init__(self, answer: Answer) -> None:
        self.answer = answer
        self.frames = answer.reply.events or ()
        self.lane: Lane = lane_of(self.frames[0]) if self.frames else None
        self.taken = 0
        self._held_at = _held_at(answer)
        self._waits: Iterator[Wait] | None = None
        self._wait: Wait | None = None

    @property
    def turn(self) -> float:
        """The lowest goes next."""
        if self.taken == len(self.frames):
            return math.inf
        arrivals = self.answer.reply.arrivals
        return arrivals[self.taken] if arrivals else self.taken

    @property
    def is_over(self) -> bool:
        return self.taken == len(self.frames) and self._held_at is None

    def wait(self, *, in_task: bool) -> Wait | None:
        """What its next step must wait for, if anything."""
        __tracebackhide__ = True
        hold = self.answer.hold
        if hold is None or self.taken != self._held_at:
            return None
        if self._waits is None:
            self._waits = hold.waits(in_task=in_task)
        if self._wait is None or self._wait.signal.is_set or self._wait.seconds <= 0:
            self._wait = next(self._waits, None)
        if self._wait is None:
            self._held_at = None
            return None
        signal, seconds = self._wait
        self._wait = Wait(signal, seconds - _LONGEST_WAIT)
        return Wait(signal, min(seconds, _LONGEST_WAIT))

    def take(self) -> bytes:
        frame = self.frames[self.taken]
        if self.answer.playhead:
            self.answer.playhead.reach_event(self.taken)
        self.taken += 1
        return to_bytes(frame) if isinstance(frame, str) else encoded(frame)

    def finish(self, *, is_whole: bool) -> None:
        playhead = self.answer.playhead
        if playhead and is_whole:
            playhead.finish()
        elif playhead:
            playhead.is_closed = True
        if self.answer.hold:
            self.answer.hold.finish()


class Playlist:
    def __init__(self) -> None:
        self.closing: Closing | None = None
        """Set once an answer has ended with the server closing the socket."""
        self._playing: list[_Playing] = []

    def __bool__(self) -> bool:
        return bool(self._playing)

    def add(self, answer: Answer) -> None:
        self._playing.append(_Playing(answer))
        self._finish_those_over()

    def next(self, *, in_task: bool) -> bytes | Wait | None:
        """The next event, or what to wait for before asking again. None where there is nothing more."""
        __tracebackhide__ = True
        first_wait = None
        for playing in self._candidates():
            wait = playing.wait(in_task=in_task)
            if wait is None:
                return self._step(playing, in_task=in_task)
            first_wait = first_wait or wait
            if playing.answer.recorded_index is not None:
                break  # All the others came after it.
        return first_wait

    def drop(self) -> None:
        """The app will take no more of them."""
        while self._playing:
            self._playing.pop().finish(is_whole=False)

    def _step(self, playing: _Playing, *, in_task: bool) -> bytes | Wait | None:
        __tracebackhide__ = True
        event = playing.take() if playing.taken < len(playing.frames) else None
        if playing.is_over:
            self._finish_those_over()
        return self.next(in_task=in_task) if event is None else event

    def _candidates(self) -> list[_Playing]:
        if len(self._playing) < 2:
            return self._playing
        # A simulated lane finishes one answer before it starts the next.
        first_by_lane: dict[Lane, _Playing] = {}
        for playing in self._playing:
            first_by_lane.setdefault(playing.lane, playing)
        due = [each for each in self._playing if each.answer.reply.arrivals or first_by_lane[each.lane] is each]
        return sorted(due, key=lambda playing: playing.turn)

    def _finish_those_over(self) -> None:
        for playing in [each for each in self._playing if each.is_over]:
            self._playing.remove(playing)
            playing.finish(is_whole=True)
            self.closing = self.closing or closing_of(playing.answer)


def _held_at(answer: Answer) -> int | None:
    """How many events come before its hold."""
    if answer.hold is None:
        return None
    if answer.interrupted_at is not None:
        return answer.interrupted_at
    count = len(answer.reply.events or ())
    return count if answer.reply.error else max(count - 1, 0)


def closing_of(answer: Answer) -> Closing | None:
    reply = answer.reply
    if reply.close_code is not None:
        return Closing(reply.close_code, reply.error_text or "")
    return Closing(CLOSED_WITHOUT_A_WORD) if reply.error not in (None, CANCELLED) else None
