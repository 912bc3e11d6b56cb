"""How far the app has read a simulated stream."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise

from callsheet._exchange import Reply
from callsheet._ledger.cut_streams import begun_call
from callsheet._wire.events import TERMINAL, Frame, event_of, final_response, render_frames

_ENDINGS = TERMINAL | {"error"}  # The SDK raises at an error, so it never reads the event that follows.


class Playhead:
    """A stream in a few pieces. Each starts with an event that matters, so an app that takes a piece has seen that one.

    To hand over each event by itself would tell no more, and would slow every turn.
    """

    def __init__(self, whole: Reply) -> None:
        self.whole = whole
        self.is_closed = False
        """Whether the app has hung up. A stream that it has merely stopped reading goes on at the server."""
        self.taken = 0
        """How many pieces the app has begun."""
        self._frames = frames = whole.events or ()
        self._bounds = [0, *_cuts(frames), len(frames)]
        self.count = len(self._bounds) - 1
        """Of its pieces."""

    @cached_property
    def _pieces(self) -> list[bytes]:
        return [render_frames(self._frames[start:stop]) for start, stop in pairwise(self._bounds)]

    @cached_property
    def _offsets(self) -> list[int]:
        return [0, *accumulate(map(len, self._pieces))]

    @property
    def is_finished(self) -> bool:
        return self.taken == self.count

    def pieces(self) -> Iterator[bytes]:
        for piece in self._pieces:
            self.taken += 1
            yield piece

    def reach(self, position: int) -> None:
        """For a client that reads from the whole body: it has taken this many bytes."""
        at_end = position >= self._offsets[-1]
        self.taken = self.count if at_end else bisect_left(self._offsets, position)

    def reach_event(self, index: int) -> None:
        """For a client that takes the events one by one: it has taken this one."""
        self.taken = bisect_right(self._bounds, index)

    def left_in_piece(self, position: int) -> int:
        following = bisect_right(self._offsets, position)
        return self._offsets[following] - position if following < len(self._offsets) else 0

    def finish(self) -> None:
        self.taken = self.count

    def reply(self) -> Reply:
        """What the app has got so far."""
        if self.is_finished:
            return self.whole
        frames = self._frames[: self._bounds[self.taken]]
        return self.whole._replace(body=final_response(frames), events=frames, error=None, closed_early=True)


def _cuts(frames: Sequence[Frame]) -> Iterator[int]:
    """Before the first call begins, before each item is done, and before the stream ends."""
    has_call = False
    for index, frame in enumerate(frames):
        event = event_of(frame) or {}
        kind = event.get("type")
        if kind in _ENDINGS:
            yield index
            return
        if kind == "response.output_item.done":
            yield index
        elif kind == "response.output_item.added" and not has_call and begun_call(event):
            has_call = True
            yield index
    yield len(frames)  # The stream just stops. An empty last piece tells whether the app read on to find that out.
