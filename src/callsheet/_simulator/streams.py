"""The events in which the API streams a response."""

from collections.abc import Iterator

from callsheet._json import JsonObject
from callsheet._simulator.responses import encrypted, unfinished

_MOST_DELTAS = 8
_Event = tuple[str, JsonObject]


def events_of(body: JsonObject) -> tuple[JsonObject, ...]:
    return tuple(
        {"type": f"response.{kind}", **fields, "sequence_number": number}
        for number, (kind, fields) in enumerate(_events(body))
    )


def _events(body: JsonObject) -> Iterator[_Event]:
    if body["background"]:
        yield from ((kind, {"response": unfinished(body, "queued")}) for kind in ("created", "queued"))
    else:
        yield "created", {"response": unfinished(body, "in_progress")}
    yield "in_progress", {"response": unfinished(body, "in_progress")}
    for index, item in enumerate(body["output"]):
        place = {"item_id": item["id"], "output_index": index}
        if item["type"] == "reasoning":
            added = item | {"summary": [], "encrypted_content": encrypted(item["id"], "added")}
            between, item = _summary(item, place), item | {"encrypted_content": encrypted(item["id"], "done")}
        elif item["type"] == "message":
            added, between = item | {"status": "in_progress", "content": []}, _content(item["content"][0], place)
        else:
            key = "input" if "input" in item else "arguments"
            added, between = item | {"status": "in_progress", key: ""}, _payload(item, key, place)
        yield "output_item.added", {"output_index": index, "item": added}
        yield from between
        yield "output_item.done", {"output_index": index, "item": item}
    yield body["status"], {"response": body}


def _summary(item: JsonObject, place: JsonObject) -> Iterator[_Event]:
    for index, part in enumerate(item["summary"]):
        where = place | {"summary_index": index}
        yield "reasoning_summary_part.added", where | {"part": part | {"text": ""}}
        yield from _deltas("reasoning_summary_text", part["text"], where)
        yield "reasoning_summary_text.done", where | {"text": part["text"]}
        yield "reasoning_summary_part.done", where | {"part": part}


def _content(part: JsonObject, place: JsonObject) -> Iterator[_Event]:
    where, key = place | {"content_index": 0}, "text" if "text" in part else "refusal"
    of_text = where | {"logprobs": []} if key == "text" else where
    yield "content_part.added", where | {"part": part | {key: ""}}
    yield from _deltas(part["type"], part[key], of_text)
    yield f"{part['type']}.done", of_text | {key: part[key]}
    yield "content_part.done", where | {"part": part}


def _payload(call: JsonObject, key: str, place: JsonObject) -> Iterator[_Event]:
    kind = f"{call['type']}_{key}"
    yield from _deltas(kind, call[key], place)
    if call["status"] == "completed":
        yield f"{kind}.done", place | {key: call[key]}


def _deltas(kind: str, text: str, place: JsonObject) -> Iterator[_Event]:
    """At least two wherever the text allows, since an app that keeps just one must not pass."""
    size = max(min(4, len(text) // 2), -(-len(text) // _MOST_DELTAS), 1)
    padding = {} if kind == "refusal" else {"obfuscation": "sim"}
    for start in range(0, len(text), size):
        yield f"{kind}.delta", place | {"delta": text[start : start + size], **padding}
