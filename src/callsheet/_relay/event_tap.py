"""Collects the live events that answer one message on a WebSocket."""

from callsheet._exchange import CANCELLED, Reply
from callsheet._json import JsonObject, text_at
from callsheet._relay.tap import Tap
from callsheet._wire.events import BareEvent, Frame, final_response, is_terminal
from callsheet._wire.websocket import Closing

_STATUS_OF_A_BARE_ERROR = 400


class EventTap(Tap):
    def __init__(self, url: str, run_began: float) -> None:
        super().__init__(url, run_began)
        self.is_awaited = False
        self.events: list[Frame] = []
        self._arrivals: list[int] = []
        self._refusal: JsonObject | None = None
        self._closing: Closing | None = None

    def take_event(self, event: JsonObject | str, arrival: int) -> None:
        """An event that is no JSON object comes as its text."""
        kind = text_at(event, "type")
        if not self.events:
            self.status = 200
            if isinstance(event, dict) and kind == "error":
                self._refusal = {"error": event.get("error")}
                self.status = event["status"] if type(event.get("status")) is int else _STATUS_OF_A_BARE_ERROR
        self.events.append(BareEvent(event) if isinstance(event, dict) and kind is None else event)
        self._arrivals.append(arrival)
        self._deadline = None
        self._note_progress()
        if isinstance(event, dict) and (kind == "error" or is_terminal(event)):
            self.take_end()

    def expect_more(self) -> None:
        """For a message that seemed to have all its events, as one that steers does before its successor begins."""
        self._is_whole = self.is_over = False

    def take_closing(self, closing: Closing, error: str) -> None:
        """The server has closed the socket. `error` names that, if it cut this reply short."""
        self._closing = closing
        if not self._is_whole:
            self.take_error(error)

    def note_giving_up(self) -> None:
        """The app has stopped waiting for an event. It may yet ask again."""
        if not self.is_over:
            self._deadline = self._seconds_into_run()
            self.is_awaited = True

    def note_deadline(self, *, in_task: bool) -> None:
        """A socket's own keepalive has deadlines too, so only `note_giving_up` counts."""

    def reply(self) -> Reply:
        events = tuple(self.events)
        error = self._error or (CANCELLED if self._deadline is not None else None)
        return Reply(
            status=self.status,
            body=self._refusal or final_response(events),
            events=events or None,
            error=error,
            error_text=(self._closing.reason or None) if self._closing else None,
            closed_early=not self._is_whole and error is None,
            deadline=self._deadline if error == CANCELLED else None,
            close_code=self._closing.code if self._closing else None,
            arrivals=tuple(self._arrivals),
        )
