"""Collects a live reply as the app receives it."""

import math
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count

from callsheet._exchange import CANCELLED, Reply
from callsheet._json import JsonObject, count_at, text_at
from callsheet._relay import failures
from callsheet._wire.bodies import parse_reply, usual_reason
from callsheet._wire.compression import Undecodable, decompressed
from callsheet._wire.events import BareEvent, Frame, event_of, final_response, is_terminal
from callsheet._wire.recompression import ENCODINGS
from callsheet._wire.websocket import Closing

next_tick = count().__next__
"""Numbers what happens in this process, so that it can be put in order."""

_LARGEST_BODY = 2**30
_STATUS_OF_A_BARE_ERROR = 400


class Tap:
    def __init__(self, url: str, run_began: float) -> None:
        """`run_began` is a reading of `time.monotonic`."""
        self.status: int | None = None
        self.headers: Mapping[str, str] = {}
        self.is_awaited = True
        """Whether the app is waiting for the server just now."""
        self.is_over = False
        self.is_read_in_task = False
        self.last_tick = next_tick()
        """When the app last got anything of the reply."""
        self._url = url
        self._thread = threading.current_thread()
        self._run_began = run_began
        self._reason: str | None = None
        self._encoding: str | None = None
        self._chunks: list[bytes] = []
        self._is_whole = False
        self._error: str | None = None
        self._error_text: str | None = None
        self._exception: JsonObject | None = None
        self._deadline: int | None = None

    def take_head(self, status: int, reason: str, headers: Mapping[str, str]) -> None:
        self.status = status
        self.headers = headers
        if reason != usual_reason(status):
            self._reason = reason
        self._note_progress()

    def take_chunk(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self._note_progress()

    def take_end(self) -> None:
        self._is_whole = True
        self.close()

    def take_whole(self, status: int, reason: str, headers: Mapping[str, str], content: bytes) -> None:
        """Take a reply that has all come, whether or not its client has decompressed it."""
        encoding = headers.get("content-encoding", "").lower()
        with suppress(Undecodable):
            plain = decompressed(content, encoding, _LARGEST_BODY)
            if plain is not content and encoding in ENCODINGS:
                self._encoding = encoding
            content = plain
        self.take_head(status, reason, headers)
        self.take_chunk(content)
        self.take_end()

    def take_error(self, name: str, text: str | None = None, exception: JsonObject | None = None) -> None:
        self._error = name
        self._error_text = text
        self._exception = exception
        self._note_progress()
        self.close()

    def take_exception(self, error: BaseException, *, connected: bool, **surroundings: object) -> None:
        """Take whatever a client raised, or the app raised through it."""
        if failures.is_from_client(error):
            name = failures.name_of(error, connected=connected)
            self.take_error(name, str(error), failures.describe(error, surroundings))
        else:
            self._deadline = self._seconds_into_run()
            self.take_error(CANCELLED)

    @contextmanager
    def awaiting(self) -> Iterator[None]:
        """Goes around each wait for more of the body."""
        self.is_awaited = True
        try:
            yield
        finally:
            self.is_awaited = False

    def note_deadline(self, *, in_task: bool) -> None:
        """Some code has stopped waiting, perhaps for this reply. A thread can't have waited for its own."""
        is_elsewhere = in_task or self._thread is not threading.current_thread()
        if self.is_awaited and is_elsewhere and self._deadline is None:
            self._deadline = self._seconds_into_run()

    @property
    def outlasted_a_deadline(self) -> bool:
        return self._deadline is not None

    def close(self) -> None:
        self.is_awaited = False
        self.is_over = True

    def reply(self) -> Reply:
        """The reply so far."""
        content = b"".join(self._chunks)
        reply = parse_reply(self._url, self.status, self.headers, content)
        reply = reply._replace(reason=self._reason, encoding=self._encoding, deadline=self._deadline)
        if self._is_whole:
            return reply
        if self._error:
            return reply._replace(error=self._error, error_text=self._error_text, exception=self._exception)
        if self.is_awaited:  # The run went on, or ended, without it.
            return reply._replace(error=CANCELLED, deadline=self._seconds_into_run())
        reply = _as_closed(reply, content)
        if reply.closed_early and self.is_read_in_task:
            # The task may have been cancelled while it handled an event, which we can't see.
            return reply._replace(deadline=self._seconds_into_run())
        return reply

    def _note_progress(self) -> None:
        self.is_awaited = False
        self.last_tick = next_tick()

    def _seconds_into_run(self) -> int:
        return max(math.ceil(time.monotonic() - self._run_began), 1)


class EventTap(Tap):
    """For one message on a WebSocket."""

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
                self.status = count_at(event, "status") or _STATUS_OF_A_BARE_ERROR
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


def _as_closed(reply: Reply, content: bytes) -> Reply:
    """A reply whose body the app did not read to its end."""
    frames = reply.events
    if frames and isinstance(frames[-1], str) and not frames[-1].endswith(("\n\n", "\r\n\r\n")):
        frames = frames[:-1]  # How much of the next frame had come is chance.
    events = filter(None, map(event_of, frames or ()))
    is_whole = content.rstrip().endswith(b"[DONE]") or any(map(is_terminal, events))
    return reply._replace(events=frames, closed_early=not is_whole)
