"""Keeps the simulator's ledger in step with how far the app has read each stream.

The server takes a response in whole as it replies. Most streams are read to their end before anything else happens, and
then there is nothing to put right.
"""

from dataclasses import dataclass

from callsheet._exchange import Reply
from callsheet._json import JsonObject
from callsheet._ledger import Ledger, Response
from callsheet._relay.playhead import Playhead


@dataclass(slots=True)
class _Stream:
    playhead: Playhead
    response: Response
    resumed_from: JsonObject | None
    """For a stream that picks a response up again, that response as it was known before."""
    is_revised: bool = False
    is_overtaken: bool = False
    """The app has since fetched the response in another way, and may so know more than this stream has told it."""
    shown: int | None = None
    """How many pieces the ledger goes by, where that is not all of them."""

    def received(self) -> Reply:
        reply = self.playhead.reply()
        return reply._replace(body=self.resumed_from or reply.body or {"status": "in_progress"})


class OpenStreams:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._streams: list[_Stream] = []

    def add(self, playhead: Playhead, response: Response, resumed_from: JsonObject | None = None) -> None:
        self._streams.append(_Stream(playhead, response, resumed_from))

    def before_request(self, fetched: Response | None) -> None:
        """A stream that is still open goes on at the server. `fetched` is the response that the request asks about."""
        self._settle_ended()
        for stream in self._streams:
            if stream.is_overtaken:
                continue
            if stream.response is fetched:
                self._show_received(stream)
                stream.is_overtaken = True
            elif not stream.is_revised or stream.shown is not None:
                self._revise(stream, stream.playhead.whole, is_open=True)
                stream.shown = None

    def before_judging(self) -> None:
        """The app is judged by what it has read."""
        self._settle_ended()
        for stream in self._streams:
            if not stream.is_overtaken and stream.shown != stream.playhead.taken:
                self._show_received(stream)

    def _show_received(self, stream: _Stream) -> None:
        self._revise(stream, stream.received(), is_open=True)
        stream.shown = stream.playhead.taken

    def _settle_ended(self) -> None:
        still_open = []
        for stream in self._streams:
            if stream.playhead.is_finished:
                if stream.is_revised and not (stream.is_overtaken and stream.response.is_final):
                    self._revise(stream, stream.playhead.whole, is_open=False)
            elif not stream.playhead.is_closed:
                still_open.append(stream)
            elif not stream.is_overtaken:
                self._revise(stream, stream.received(), is_open=False)
        self._streams = still_open

    def _revise(self, stream: _Stream, reply: Reply, *, is_open: bool) -> None:
        self._ledger.revise(stream.response, reply, is_open=is_open)
        stream.is_revised = True
        if stream.response.turn and not stream.resumed_from:
            stream.response.turn.reply = reply
