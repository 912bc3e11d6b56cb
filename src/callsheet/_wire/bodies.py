"""Replies to and from the bytes on the wire."""

import http.client
from collections.abc import Mapping

from callsheet._exchange import Reply
from callsheet._json import encoded, parse_or
from callsheet._wire.endpoints import endpoint_of
from callsheet._wire.events import final_response, parse_frames, render_frames

JSON_HEADERS = {"content-type": "application/json"}
STREAM_HEADERS = {"content-type": "text/event-stream; charset=utf-8"}
NO_WAIT = {"retry-after": "0", "retry-after-ms": "1"}


def is_event_stream(headers: Mapping[str, str]) -> bool:
    return "text/event-stream" in headers.get("content-type", "").lower()


def parse_reply(url: str, status: int | None, headers: Mapping[str, str], content: bytes) -> Reply:
    """A reply from its decoded body. Header names are in lower case.

    Only the Responses API's bodies are parsed: a handler may depend on the exact bytes of any other.
    """
    if content and endpoint_of(url):
        if is_event_stream(headers) or content.startswith((b"event:", b"data:")):
            return stream_reply(status, headers, content.decode("utf-8", "replace"))
        if isinstance(body := parse_or(content), dict) and body.keys() & {"object", "output", "error"}:
            return Reply(status, headers, body)
    return Reply(status, headers, raw=content or None)


def stream_reply(status: int | None, headers: Mapping[str, str], text: str) -> Reply:
    frames = parse_frames(text)
    return Reply(status, headers, final_response(frames), frames)


def usual_reason(status: int) -> str:
    return http.client.responses.get(status, "")


def reason_of(reply: Reply) -> str:
    """The words after the status, which clients put in their errors."""
    return usual_reason(reply.status or 0) if reply.reason is None else reply.reason


def reply_content(reply: Reply) -> bytes:
    if reply.events is not None:
        return render_frames(reply.events)
    if reply.body is not None:
        return encoded(reply.body)
    return reply.raw or b""
