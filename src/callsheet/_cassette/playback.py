"""The few ways in which a replayed reply differs from the recorded one."""

from dataclasses import replace

from callsheet._exchange import Reply, Request
from callsheet._json import Json
from callsheet._redaction.identity import IDENTITY_FIELDS
from callsheet._wire.bodies import NO_WAIT
from callsheet._wire.endpoints import conversation_of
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
