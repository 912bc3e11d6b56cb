"""From the model's move to what goes over the wire."""

from collections.abc import Sequence
from typing import NamedTuple

from callsheet._exchange import CANCELLED, Reply
from callsheet._json import JsonObject, encoded, text_at
from callsheet._ledger import Turn
from callsheet._simulator import responses, streams
from callsheet._simulator.endpoints import json_reply, refused
from callsheet._simulator.failures import (
    ContextOverflow,
    Disconnect,
    Expired,
    Failed,
    HttpError,
    Interrupt,
    SocketLimit,
)
from callsheet._simulator.ids import Ids
from callsheet._simulator.offer import Offer
from callsheet._simulator.on_sockets import at_the_limit
from callsheet._simulator.output import Output
from callsheet._simulator.parts import HangUp, OddStream, Running
from callsheet._simulator.script import Move, parts_of
from callsheet._simulator.stored import StoredResponses
from callsheet._simulator.tokens import ContextSizes, estimated_tokens
from callsheet._wire.api_errors import ApiError, previous_response_not_found
from callsheet._wire.bodies import JSON_HEADERS, NO_WAIT, STREAM_HEADERS
from callsheet._wire.endpoints import conversation_of
from callsheet._wire.events import final_response
from callsheet._wire.websocket import CLOSED_NORMALLY

_CONNECTION_LOST = "RemoteProtocolError"
_TOO_LONG = ApiError(
    "Your input exceeds the context window of this model. Please adjust your input and try again.",
    code="context_length_exceeded",
)


class Played(NamedTuple):
    reply: Reply
    call_keys: Sequence[str] = ()
    """For each `Call` of the move, what its output will name it by."""


class Replies:
    def __init__(self, ids: Ids, stored: StoredResponses) -> None:
        self._ids = ids
        self._stored = stored
        self._sizes = ContextSizes()

    def to(self, turn: Turn, offer: Offer, move: Move, size: int) -> Played:
        """`size` is that of the request's body, in bytes."""
        failure = self._failure_before_a_response(offer, move)
        if failure is not None:
            return Played(failure)

        response_id = self._ids.new("resp")
        output = Output(parts_of(move), offer, self._ids)
        if isinstance(move, tuple) and self._is_past_threshold(offer, output):
            output.add_compaction()
        tokens = estimated_tokens(size + self._sizes.of(turn.inherited))
        conversation = conversation_of(turn.request)
        body = responses.response(
            response_id,
            turn.fields,
            output.items,
            echoed_tools=offer.declarations.echoed_tools,
            input_tokens=tokens,
            conversation=conversation,
        )
        if isinstance(move, Failed):
            body = responses.failed(body, "server_error", "A simulated failure.")
        elif isinstance(move, ContextOverflow):
            body = responses.failed(body, _TOO_LONG.code, _TOO_LONG.message)
        elif output.is_cut:
            body = responses.incomplete(body)

        running = next((part for part in parts_of(move) if isinstance(part, Running)), None)
        self._stored.keep(body, running if offer.is_polled else None)
        return Played(_delivered(body, offer, move), output.call_keys)

    def _failure_before_a_response(self, offer: Offer, move: Move) -> Reply | None:
        if isinstance(move, HttpError):
            return _http_error(move.status)
        if isinstance(move, SocketLimit):
            return at_the_limit()
        if isinstance(move, Expired):
            previous_id = text_at(offer.fields, "previous_response_id") or ""
            self._stored.expire(previous_id)
            return refused(previous_response_not_found(previous_id))
        if isinstance(move, ContextOverflow) and offer.is_on_a_socket:
            return refused(_TOO_LONG)  # A `response.failed` after the error would be taken for the next request's.
        if offer.streams:
            return None
        if isinstance(move, Disconnect):
            return Reply(error=_error_of(move))
        if isinstance(move, ContextOverflow):
            return refused(_TOO_LONG)
        return None

    def _is_past_threshold(self, offer: Offer, output: Output) -> bool:
        threshold = (offer.compaction or {}).get("compact_threshold")
        if not isinstance(threshold, int) or not output.items:
            return False
        if any(item["type"] == "compaction" for item in output.items):
            return False
        return estimated_tokens(self._sizes.of(offer.context) + len(encoded(output.items))) >= threshold


def _delivered(body: JsonObject, offer: Offer, move: Move) -> Reply:
    if offer.is_polled:
        return json_reply(responses.unfinished(body, "queued"))
    if not offer.streams:
        return json_reply(body)
    oddities = [part.oddity for part in parts_of(move) if isinstance(part, OddStream)]
    events = streams.events_of(body, oddities)
    # An interrupt stops only the app, so the rest of the response still comes on a socket that the app keeps.
    if isinstance(move, Disconnect) and not (isinstance(move, Interrupt) and offer.is_on_a_socket):
        events = streams.cut(events, move.after)
        return Reply(200, STREAM_HEADERS, final_response(events), events, error=_error_of(move))
    if isinstance(move, ContextOverflow):
        events = streams.with_error(events, _TOO_LONG)
    return Reply(200, STREAM_HEADERS, body, events, close_code=CLOSED_NORMALLY if HangUp() in parts_of(move) else None)


def _error_of(move: Disconnect) -> str:
    return CANCELLED if isinstance(move, Interrupt) else _CONNECTION_LOST


def _http_error(status: int) -> Reply:
    error: JsonObject = {
        "message": f"A simulated error {status}.",
        "type": "invalid_request_error",
        "param": None,
        "code": None,
    }
    if status == 429:
        error |= {"type": "requests", "code": "rate_limit_exceeded"}
    elif status >= 500:
        error |= {"type": "server_error", "code": "server_error"}
    return Reply(status, JSON_HEADERS | NO_WAIT, {"error": error})
