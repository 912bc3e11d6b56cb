"""The events in which the API streams a response."""

import math
from collections.abc import Iterator

from callsheet._json import JsonObject
from callsheet._simulator.responses import encrypted, unfinished

_MOST_DELTAS = 8
_USUAL_DELTA = 4  # Characters.

_Event = tuple[str, JsonObject]
"""Its type, less the "response." that all begin with, and its fields."""


def events_of(body: JsonObject) -> tuple[JsonObject, ...]:
    return tuple(
        {"type": f"response.{kind}", **fields, "sequence_number": number}
        for number, (kind, fields) in enumerate(_events(body))
    )


def _events(body: JsonObject) -> Iterator[_Event]:
    if body["background"]:
        yield "created", {"response": unfinished(body, "queued")}
        yield "queued", {"response": unfinished(body, "queued")}
    else:
        yield "created", {"response": unfinished(body, "in_progress")}
    yield "in_progress", {"response": unfinished(body, "in_progress")}
    for index, item in enumerate(body["output"]):
        if item["type"] == "reasoning":
            yield from _reasoning(item, index)
        elif item["type"] == "message":
            yield from _message(item, index)
        else:
            yield from _call(item, index)
    yield body["status"], {"response": body}


def _reasoning(item: JsonObject, index: int) -> Iterator[_Event]:
    yield _added(item | {"summary": [], "encrypted_content": encrypted(item["id"], "added")}, index)
    for summary_index, part in enumerate(item["summary"]):
        place = _place(item, index) | {"summary_index": summary_index}
        yield "reasoning_summary_part.added", place | {"part": part | {"text": ""}}
        yield from _deltas("reasoning_summary_text", part["text"], place)
        yield "reasoning_summary_text.done", place | {"text": part["text"]}
        yield "reasoning_summary_part.done", place | {"part": part}
    yield _done(item | {"encrypted_content": encrypted(item["id"], "done")}, index)


def _message(item: JsonObject, index: int) -> Iterator[_Event]:
    [part] = item["content"]
    place = _place(item, index) | {"content_index": 0}
    text_fields: JsonObject
    if "text" in part:
        key = "text"
        text_fields = place | {"logprobs": []}
    else:
        key = "refusal"
        text_fields = place
    yield _added(item | {"status": "in_progress", "content": []}, index)
    yield "content_part.added", place | {"part": part | {key: ""}}
    yield from _deltas(part["type"], part[key], text_fields)
    yield f"{part['type']}.done", text_fields | {key: part[key]}
    yield "content_part.done", place | {"part": part}
    yield _done(item, index)


def _call(item: JsonObject, index: int) -> Iterator[_Event]:
    key = "input" if "input" in item else "arguments"
    kind = f"{item['type']}_{key}"
    place = _place(item, index)
    yield _added(item | {"status": "in_progress", key: ""}, index)
    yield from _deltas(kind, item[key], place)
    if item["status"] == "completed":
        yield f"{kind}.done", place | {key: item[key]}
    yield _done(item, index)


def _place(item: JsonObject, index: int) -> JsonObject:
    return {"item_id": item["id"], "output_index": index}


def _added(item: JsonObject, index: int) -> _Event:
    return "output_item.added", {"output_index": index, "item": item}


def _done(item: JsonObject, index: int) -> _Event:
    return "output_item.done", {"output_index": index, "item": item}


def _deltas(kind: str, text: str, fields: JsonObject) -> Iterator[_Event]:
    """At least two wherever the text allows, since an app that keeps just one must not pass."""
    size = min(_USUAL_DELTA, len(text) // 2)
    size = max(size, math.ceil(len(text) / _MOST_DELTAS), 1)
    padding = {} if kind == "refusal" else {"obfuscation": "sim"}
    for start in range(0, len(text), size):
        yield f"{kind}.delta", fields | {"delta": text[start : start + size], **padding}
