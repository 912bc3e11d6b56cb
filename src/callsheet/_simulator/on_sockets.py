"""How the simulated server's replies differ on a WebSocket."""

from callsheet._exchange import Reply, Request
from callsheet._json import JsonObject, text_at
from callsheet._simulator.endpoints import refused
from callsheet._wire.api_errors import ApiError
from callsheet._wire.websocket import (
    CLOSED_NORMALLY,
    CLOSED_WITHOUT_A_WORD,
    INJECT,
    LANE_NAME,
    STEER,
    error_event,
    lane_of,
    on_lane,
)

_LIMIT_REACHED = ApiError(
    "Responses websocket connection limit reached (60 minutes). Create a new websocket connection to continue.",
    param=None,
    code="websocket_connection_limit_reached",
)
_TOO_LATE = {"code": "response_already_completed", "message": "The response has already completed."}


def at_the_limit() -> Reply:
    return refused(_LIMIT_REACHED)._replace(close_code=CLOSED_NORMALLY)


def as_events(reply: Reply, sent: Request) -> Reply:
    """A refusal becomes an `error` event, and each event names the request's lane."""
    events = reply.events
    if events is None:
        events = (error_event(reply.status or 0, reply.body["error"]),)
    lane = lane_of(sent.fields)
    if lane is not None and LANE_NAME.fullmatch(lane):
        events = tuple(on_lane(event, lane) if isinstance(event, dict) else event for event in events)
    close_code = CLOSED_WITHOUT_A_WORD if reply.error else reply.close_code
    return reply._replace(headers={}, events=events, close_code=close_code)


def too_late_for(sent: Request) -> Reply | None:
    """For a message that adds to a running response. A simulated one has always finished by then."""
    fields: JsonObject = sent.fields if isinstance(sent.fields, dict) else {}
    kind = text_at(fields, "type")
    event: JsonObject
    if kind == STEER:
        steer = {key: fields.get(key) for key in ("previous_response_id", "input")}
        event = {"steer": steer | _input_of(sent), "error": _TOO_LATE | {"type": "invalid_request_error"}}
    elif kind == INJECT:
        event = {"response_id": fields.get("response_id"), "input": [], **_input_of(sent), "error": _TOO_LATE}
    else:
        return None
    return Reply(200, events=({"type": f"{kind}.failed", **event, "sequence_number": 0},))


def _input_of(sent: Request) -> JsonObject:
    return {} if sent.input_list is None else {"input": sent.input_list.to_list()}
