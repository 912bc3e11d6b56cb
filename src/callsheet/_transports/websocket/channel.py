"""One WebSocket in WebSocket mode, as the relays see it. It does no waiting and no I/O."""

import threading
from collections.abc import Callable, Mapping
from itertools import count

from callsheet._exchange import Reply
from callsheet._json import parse_or, text_at
from callsheet._relay import failures
from callsheet._relay.messages import Answer, Forward, Handshake, Outgoing
from callsheet._relay.relay import Relay
from callsheet._relay.tap import EventTap, Tap
from callsheet._relay.waiting import Flow, Signal, Wait, current_flow
from callsheet._text import brief
from callsheet._transports.patching.scopes import decision_on
from callsheet._transports.websocket.playing import Playlist, closing_of
from callsheet._transports.websocket.sorting import Sorter
from callsheet._wire.websocket import SOCKET_METHOD, Closing

_next_identity = count(1).__next__

IDLE_SECONDS = 5.0
"""How long an app may wait for an event that nothing will send."""
IDLE_SECONDS_AFTER_SUCCESS = 120.0
"""The app may then be listening while a slow tool runs in another task, which has yet to send anything."""


class Closed(Exception):
    """The socket can carry nothing more."""

    def __init__(self, closing: Closing, *, by_server: bool) -> None:
        self.closing = closing
        self.by_server = by_server


class HandshakeFailed(Exception):
    """It did while recording, too."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class Channel:
    def __init__(self, handshake: Outgoing, find_relay: Callable[[], Relay | None]) -> None:
        """`find_relay` gives that of the block which is open just then, or None where the socket is left alone."""
        self.closed: Closed | None = None
        self._handshake = handshake
        self._find_relay = find_relay
        self._identity = _next_identity()
        self._relay: Relay | None = None
        self._playlist = Playlist()
        self._sorter = Sorter()
        self._senders: set[Flow] = set()
        self._last_event: bytes = b""
        self._changed = Signal()
        self._lock = threading.RLock()

    @property
    def url(self) -> str:
        return self._handshake.url

    # The handshake

    def open(self) -> bool:
        """Whether to connect to the real server at once."""
        __tracebackhide__ = True
        relay = self._find_relay()
        if relay is None:
            return False
        handshake = relay.next_handshake(self._handshake)
        if handshake is Handshake.FAILED:
            decision = decision_on(relay, self._handshake)
            assert isinstance(decision, Answer)
            if decision.hold:
                decision.hold.finish()
            raise HandshakeFailed(decision.reply)
        return handshake is Handshake.LIVE

    def note_failed_handshake(self, error: Exception) -> None:
        """It becomes an exchange, since an app may then fall back on HTTP."""
        relay = self._find_relay()
        decision = decision_on(relay, self._handshake) if relay else None
        if isinstance(decision, Forward) and decision.tap:
            _tap_failure(decision.tap, error)

    # Sending

    def send(self, content: bytes) -> bool:
        """Whether to forward the message to the real server."""
        __tracebackhide__ = True
        if self.closed:
            raise self.closed
        relay = self._find_relay()
        outgoing = self._handshake._replace(method=SOCKET_METHOD, content=content, connection=self._identity)
        with self._lock:
            if relay is not self._relay:
                self._leave_block()
                self._relay = relay
            self._senders.add(current_flow())
            decision = decision_on(relay, outgoing) if relay else Forward(None)
            if isinstance(decision, Answer):
                self._play(decision)
            elif isinstance(decision.tap, EventTap):
                self._sorter.note_message(parse_or(content), decision.tap)
        return isinstance(decision, Forward)

    def _play(self, answer: Answer) -> None:
        __tracebackhide__ = True
        closing = closing_of(answer)
        if answer.reply.error == failures.WRITE_ERROR and closing:
            if answer.hold:
                answer.hold.finish()
            raise self._close(closing, by_server=True)
        self._playlist.add(answer)

    def _leave_block(self) -> None:
        self._playlist.drop()
        self._sorter = Sorter()
        self._senders.clear()

    # Receiving

    def next_event(self, *, in_task: bool) -> bytes | Wait | None:
        """A played event, or what to wait for before asking again. None where no answer has anything left."""
        __tracebackhide__ = True
        with self._lock:
            if self.closed:
                raise self.closed
            step = self._playlist.next(in_task=in_task)
            closing = self._playlist.closing
            if isinstance(step, bytes):
                self._last_event = step
                if closing and not self._playlist:
                    self._close(closing, by_server=True)
            elif step is None and closing:
                raise self._close(closing, by_server=True)
            return step

    def next_change(self) -> Signal:
        """Is set once a message has been sent, or the socket has closed. Take it before `next_event`."""
        return self._changed

    def note_change(self) -> None:
        changed, self._changed = self._changed, Signal()
        changed.set()

    def note_idling(self, seconds: float) -> None:
        """Raises where the app would wait for ever: all is played, and the one that waits is the one that sends."""
        __tracebackhide__ = True
        if seconds < IDLE_SECONDS or self._relay is None or self._senders != {current_flow()}:
            return
        last = brief(text_at(parse_or(self._last_event), "type") or "")
        if last == "response.completed" and seconds < IDLE_SECONDS_AFTER_SUCCESS:
            return
        self._relay.has_stalled = True
        raise self._relay.refuse(
            f"the app waited for another event on its WebSocket after {f'`{last}`' if last else 'its message'}, "
            "but the server has nothing more to send.\n"
            "  Fix: stop reading at each of `response.completed`, `response.incomplete`, `response.failed` and `error`."
        ).error

    # What the real socket does

    def note_live_event(self, text: str) -> None:
        with self._lock:
            self._sorter.note_event(text)

    def note_giving_up(self) -> None:
        with self._lock:
            self._sorter.note_giving_up()

    def note_live_closing(self, closing: Closing, *, while_sending: bool) -> None:
        with self._lock:
            if not self.closed:
                self._sorter.note_closing(closing, while_sending=while_sending)
                self._close(closing, by_server=True)

    # Closing

    def close(self, closing: Closing) -> None:
        """By the app."""
        with self._lock:
            if not self.closed:
                self._close(closing, by_server=False)

    def _close(self, closing: Closing, *, by_server: bool) -> Closed:
        self.closed = Closed(closing, by_server=by_server)
        self._playlist.drop()
        self.note_change()
        return self.closed


def _tap_failure(tap: Tap, error: Exception) -> None:
    response = getattr(error, "response", None)
    if response is None:
        tap.take_error(failures.name_of(error, connected=False), str(error), failures.describe(error))
        return
    headers: Mapping[str, str] = {name.lower(): value for name, value in response.headers.raw_items()}
    tap.take_whole(response.status_code, response.reason_phrase, headers, bytes(response.body or b""))
