"""Where a recorded reply and a live server must differ."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from urllib.parse import unquote

from callsheet._cassette.sweep import IDENTITY_FIELDS
from callsheet._exchange import Exchange, Reply, Request
from callsheet._json import Json, compact
from callsheet._wire.bodies import NO_WAIT
from callsheet._wire.endpoints import conversation_of, endpoint_of
from callsheet._wire.items import REDACTED, text_at


def as_played(reply: Reply, sent: Request, *, retried: bool) -> Reply:
    """A recorded reply that asks for no wait before its retry, and echoes the fields that were too private to store.

    `sent` is the request that made the response, which for a poll is an earlier one.
    """
    if retried:
        reply = replace(reply, headers={**reply.headers, **NO_WAIT})
    if not reply.body or not isinstance(sent.fields, dict):
        return reply
    echoed = {
        key: sent.fields[key] for key in IDENTITY_FIELDS if key in sent.fields and _is_redacted(reply.body.get(key))
    }
    if reply.body.get("conversation") and (name := conversation_of(sent)) not in (
        None,
        text_at(reply.body["conversation"], "id"),
    ):
        echoed["conversation"] = {"id": name}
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


def leans_on(sent: Request, texts: Iterable[str], played: Collection[Exchange]) -> str | None:
    """What a live request would need, but had only from replayed exchanges. `texts` are its headers and its body."""
    if not played:
        return None
    if any(REDACTED in unquote(text) for text in (sent.url, *texts)):
        return "a redacted value in it"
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
    named = [("conversation", conversation_of(request))]
    if not written_only and not endpoint.kind.startswith("conversation"):
        named += [("response", name) for name in endpoint.ids]
        named += [("previous_response_id", fields.get("previous_response_id"))]
        for item in request.items.to_list() if request.items else ():
            if isinstance(item, dict) and item.get("type", "item_reference") == "item_reference" and "role" not in item:
                named += [("item_reference", item.get("id"))]
    yield from ((what, name) for what, name in named if isinstance(name, str))
