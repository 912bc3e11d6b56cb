"""Where a recorded reply and a live server must differ."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from urllib.parse import unquote

from callsheet._cassette.redact import IDENTITY_FIELDS
from callsheet._exchange import Exchange, Reply, Request
from callsheet._json import Json, compact
from callsheet._wire.bodies import NO_WAIT
from callsheet._wire.endpoints import endpoint_of
from callsheet._wire.items import REDACTED


def as_played(reply: Reply, sent: Request, *, retried: bool) -> Reply:
    """A recorded reply that asks for no wait before its retry, and echoes the fields that were too private to store."""
    if retried:
        reply = replace(reply, headers={**reply.headers, **NO_WAIT})
    if not reply.body or not isinstance(sent.fields, dict):
        return reply
    echoed = {
        key: sent.fields[key] for key in IDENTITY_FIELDS if key in sent.fields and _is_redacted(reply.body.get(key))
    }
    if not echoed:
        return reply
    events = reply.events and tuple(
        type(frame)(frame, response=frame["response"] | echoed)
        if isinstance(frame, dict) and isinstance(frame.get("response"), dict)
        else frame
        for frame in reply.events
    )
    return replace(reply, body=reply.body | echoed, events=events)


def _is_redacted(value: Json) -> bool:
    return value == REDACTED or (isinstance(value, dict) and REDACTED in value.values())


def leans_on(sent: Request, headers: Mapping[str, str], played: Collection[Exchange]) -> str | None:
    """What a request needs a live server to know, but had only from replayed exchanges."""
    if not played:
        return None
    if any(REDACTED in text for text in (unquote(sent.url), *headers.values())):
        return "a redacted secret in it"
    replayed = {name for exchange in played for _, name in _names(exchange._sent, written_only=True)}
    for body in (exchange._reply.body or {} for exchange in played):
        output = body.get("output")
        items = [body, *(output if isinstance(output, list) else ())]
        replayed |= {item["id"] for item in items if isinstance(item, dict) and isinstance(item.get("id"), str)}
    return next((f"its {what} {compact(name):.80}" for what, name in _names(sent) if name in replayed), None)


def _names(request: Request, *, written_only: bool = False) -> Iterator[tuple[str, str]]:
    """The state on the server that a request names. With `written_only`, just the state that it changes."""
    endpoint = endpoint_of(request.url)
    if not endpoint:
        return
    fields = request.fields if isinstance(request.fields, dict) else {}
    conversation = fields.get("conversation")
    named = [("conversation", conversation.get("id") if isinstance(conversation, dict) else conversation)]
    if endpoint.kind.startswith("conversation"):
        named += [("conversation", name) for name in endpoint.ids[:1]]
    elif not written_only:
        named += [("response", name) for name in endpoint.ids]
        named += [("previous_response_id", fields.get("previous_response_id"))]
        for item in request.items.to_list() if request.items else ():
            if isinstance(item, dict) and item.get("type", "item_reference") == "item_reference" and "role" not in item:
                named += [("item_reference", item.get("id"))]
    yield from ((what, name) for what, name in named if isinstance(name, str))
