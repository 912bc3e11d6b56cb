"""What the server keeps of a response whose stream ended before the response did."""

from callsheet._exchange import Reply
from callsheet._json import JsonObject, text_at
from callsheet._ledger.conversations import Kept
from callsheet._ledger.records import Issued, Response, Turn
from callsheet._wire.events import event_of
from callsheet._wire.items import classify


def begun_call(event: JsonObject) -> JsonObject | None:
    """The call that an event opens, if it opens one that is the client's to answer."""
    item = event.get("item")
    if event.get("type") != "response.output_item.added" or not isinstance(item, dict):
        return None
    return item if classify(item)[1] == "call" else None


def calls_cut_short(response: Response, reply: Reply) -> list[Issued]:
    """The calls that a stream began and never finished. They are no part of the response's output."""
    finished = {issued.key for issued in response.output}
    calls = []
    for frame in reply.events or ():
        item = begun_call(event_of(frame) or {})
        key = classify(item)[2] if item else None
        if item and key is not None and key not in finished:
            calls.append(Issued(item, response, "call", text_at(item, "id"), key, reasoning=None))
    return calls


def arguments_received(begun: JsonObject, reply: Reply) -> tuple[JsonObject, bool]:
    """A call that was cut short, with what had come of its text, and whether an event had called that done."""
    events = [event for event in map(event_of, reply.events or ()) if event and event.get("item_id") == begun.get("id")]
    text = "".join(text_at(event, "delta") or "" for event in events)
    endings = [event for event in events if str(event.get("type")).endswith(".done")]
    for key in ("arguments", "input"):
        if isinstance(begun.get(key), str):
            return begun | {key: endings[-1].get(key, text) if endings else text}, bool(endings)
    return begun, bool(endings)


def what_is_kept(turn: Turn, response: Response, reply: Reply) -> Kept:
    """What a conversation holds of a turn, once the app has stopped reading its response."""
    if response.status == "completed" and (turn.stores or turn.omniscient):
        return "all"
    if turn.omniscient:
        return "unknown" if _may_have_finished(turn, response, reply) else "nothing"
    # A recording doesn't show whether the app hung up or only stopped reading, nor how far ahead the server was.
    if _was_dropped(turn, response, reply) or _has_failed(response, reply):
        return "likely nothing"
    return "unknown"


def _was_dropped(turn: Turn, response: Response, reply: Reply) -> bool:
    """Whether the app closed the stream inside its first call, where the API is known to keep nothing."""
    if not reply.closed_early or response.calls or turn.fields.get("background"):
        return False
    return bool(calls_cut_short(response, reply))


def _has_failed(response: Response, reply: Reply) -> bool:
    """The SDK raises at an `error` event, so a recording ends there, just short of `response.failed`."""
    if response.is_final or not reply.events:
        return response.status == "failed"
    return text_at(event_of(reply.events[-1]), "type") == "error"


def _may_have_finished(turn: Turn, response: Response, reply: Reply) -> bool:
    """Whether the server may have finished a response unseen, in a way that changes which outputs it expects."""
    if response.is_final or reply.events is None:
        return False
    if response.calls:
        return True
    if not reply.closed_early or _was_dropped(turn, response, reply):
        return False
    sends_outputs = turn.context.last_output is not turn.inherited.last_output
    return sends_outputs or bool(turn.fields.get("background"))
