"""What the server keeps for as long as one WebSocket is open.

The API doesn't say how many unstored responses a connection holds on to, so here it holds them all.
"""

from collections import defaultdict

from callsheet._exchange import Request
from callsheet._ledger.records import Response, Turn, Unavailable
from callsheet._wire.websocket import LANE_NAME, MOST_LANES, Lane, lane_of


class Connections:
    def __init__(self) -> None:
        self._evicted: set[Response] = set()
        self._lanes: dict[int, set[Lane]] = defaultdict(set)

    def why_not_cached(self, response: Response, request: Request) -> Unavailable | None:
        """Why a request can't go on from a response that was not stored, if it can't."""
        made_on = response.turn.request.connection if response.turn else None
        if made_on is None or request.connection is None:
            return "unstored"
        if made_on != request.connection:
            return "disconnected"
        return "evicted" if response in self._evicted else None

    def has_room_for_lane(self, request: Request) -> bool:
        lane = lane_of(request.fields)
        if request.connection is None or lane is None:
            return True
        lanes = self._lanes[request.connection]
        return lane in lanes or len(lanes) < MOST_LANES

    def note_lane(self, request: Request) -> None:
        lane = lane_of(request.fields)
        if request.connection is not None and lane and LANE_NAME.fullmatch(lane) and self.has_room_for_lane(request):
            self._lanes[request.connection].add(lane)

    def note_refusal(self, turn: Turn) -> None:
        """A request that fails on its parent's lane takes that parent with it. One on another lane does not."""
        parent = turn.previous
        if parent is None or parent.turn is None or parent.turn.request.connection != turn.request.connection:
            return
        if lane_of(parent.turn.fields) == lane_of(turn.fields):
            self._evicted.add(parent)
