"""WebSocket mode: the messages that a client sends, and the events that are particular to a socket."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from callsheet._json import Json, JsonObject, text_at
from callsheet._wire.events import Frame

SOCKET_METHOD = "WS"
"""The method of a request that is a message on a WebSocket."""

CREATE = "response.create"
STEER = "response.steer"
INJECT = "response.inject"

LANE_NAME = re.compile(r"[A-Za-z0-9_.-]{1,256}")
MOST_LANES = 32
"""On one connection, besides the default lane."""

CLOSED_NORMALLY = 1000
CLOSED_WITHOUT_A_WORD = 1006

Lane = str | None
"""A `stream_id`. None is the default lane."""


class Closing(NamedTuple):
    """How a socket was closed."""

    code: int
    reason: str = ""


def lane_of(message: Json) -> Lane:
    """For a client's message, or a server's event."""
    return text_at(message, "stream_id")


def on_lane(event: JsonObject, lane: Lane) -> JsonObject:
    return event if lane is None else event | {"stream_id": lane}


def moved_to_lanes(frames: tuple[Frame, ...], new_names: Mapping[Lane, Lane]) -> tuple[Frame, ...]:
    def moved(frame: Frame) -> Frame:
        if isinstance(frame, str) or lane_of(frame) not in new_names:
            return frame
        unnamed = {key: value for key, value in frame.items() if key != "stream_id"}
        return type(frame)(on_lane(unnamed, new_names[lane_of(frame)]))

    return tuple(map(moved, frames)) if new_names else frames


def error_event(status: int, error: Json) -> JsonObject:
    """What a socket gets in place of an HTTP error."""
    return {"type": "error", "status": status, "error": error}


def is_streamed(fields: JsonObject) -> bool:
    """Whether the response to a request comes as events. On a socket it always does."""
    return bool(fields.get("stream")) or fields.get("type") == CREATE


def as_socket_url(url: str) -> str:
    return "ws" + url.removeprefix("http") if url.startswith("http") else url
