"""The few ways in which a replayed reply differs from the recorded one."""

from callsheet._exchange import Reply, Request
from callsheet._json import Json, JsonObject, encoded, parse_or, text_at
from callsheet._redaction.identity import IDENTITY_FIELDS
from callsheet._wire.bodies import NO_WAIT
from callsheet._wire.endpoints import conversation_of
from callsheet._wire.events import with_fields
from callsheet._wire.items import REDACTED


def without_wait(reply: Reply) -> Reply:
    """For an error that the SDK will retry. No server is there to be spared."""
    return reply._replace(headers={**reply.headers, **NO_WAIT})


class Echoes:
    """Puts back what a server echoes from a request, where the cassette doesn't have it as this run sent it."""

    def __init__(self) -> None:
        self._makers: dict[str, Request] = {}

    def restore(self, reply: Reply, sent: Request) -> Reply:
        body = _object_in(reply)
        if body is None:
            return reply
        echoed = _echoed_fields(body, self._maker_of(body, sent))
        if not echoed:
            return reply
        if reply.body is None:
            return reply._replace(raw=encoded(body | echoed))
        events = None
        if reply.events is not None:
            events = tuple(with_fields(frame, echoed) for frame in reply.events)
        return reply._replace(body=body | echoed, events=events)

    def _maker_of(self, body: JsonObject, sent: Request) -> Request:
        """The request that made an object, which for a poll is an earlier one."""
        object_id = text_at(body, "id")
        if object_id is None:
            return sent
        if sent.fields or object_id not in self._makers:
            self._makers[object_id] = sent
        return self._makers[object_id]


def _object_in(reply: Reply) -> JsonObject | None:
    """The other endpoints' bodies are kept as bytes, and are parsed only if they lost something."""
    if reply.raw is None or REDACTED.encode() not in reply.raw:
        return reply.body or None
    body = parse_or(reply.raw)
    return body if isinstance(body, dict) and "object" in body else None


def _echoed_fields(body: JsonObject, maker: Request) -> JsonObject:
    if not isinstance(maker.fields, dict):
        return {}
    echoed = {}
    for name in IDENTITY_FIELDS:
        if name in maker.fields and _is_redacted(body.get(name)):
            echoed[name] = maker.fields[name]
    if body.get("conversation"):
        conversation_id = conversation_of(maker)
        if conversation_id not in (None, text_at(body["conversation"], "id")):
            echoed["conversation"] = {"id": conversation_id}
    return echoed


def _is_redacted(value: Json) -> bool:
    if isinstance(value, dict):
        return REDACTED in value.values()
    return bool(value == REDACTED)
