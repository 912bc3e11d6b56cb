"""The items that belong to no tool."""

from collections.abc import Iterator

from callsheet._json import JsonObject, list_at, text_at
from callsheet._wire.kinds.base import Event, ItemKind, deltas, encrypted


class Message(ItemKind):
    item_type = "message"
    id_prefix = "msg"

    def blank_fields(self, item: JsonObject) -> JsonObject:
        return {"content": []}

    def events(self, item: JsonObject) -> Iterator[Event]:
        for index, part in enumerate(list_at(item, "content")):
            if isinstance(part, dict):
                yield from self._events_of_part(part, {"content_index": index})

    def _events_of_part(self, part: JsonObject, place: JsonObject) -> Iterator[Event]:
        if part.get("type") == "refusal":
            kind, key = "refusal", "refusal"
            text_fields = place
            blank = part | {key: ""}
        else:
            kind, key = "output_text", "text"
            text_fields = place | {"logprobs": []}
            blank = part | {key: "", "annotations": []}
        text = text_at(part, key) or ""
        yield "content_part.added", place | {"part": blank}
        yield from deltas(kind, text, text_fields)
        for index, annotation in enumerate(list_at(part, "annotations")):
            yield "output_text.annotation.added", place | {"annotation_index": index, "annotation": annotation}
        yield f"{kind}.done", text_fields | {key: text}
        yield "content_part.done", place | {"part": part}


class Reasoning(ItemKind):
    item_type = "reasoning"
    id_prefix = "rs"
    has_status = False

    def sealed_fields(self, item_id: str, moment: str) -> JsonObject:
        return {"encrypted_content": encrypted(item_id, moment)}

    def blank_fields(self, item: JsonObject) -> JsonObject:
        return {"summary": []}

    def events(self, item: JsonObject) -> Iterator[Event]:
        for index, part in enumerate(list_at(item, "summary")):
            text = text_at(part, "text")
            if text is None:
                continue
            place: JsonObject = {"summary_index": index}
            yield "reasoning_summary_part.added", place | {"part": part | {"text": ""}}
            yield from deltas("reasoning_summary_text", text, place)
            yield "reasoning_summary_text.done", place | {"text": text}
            yield "reasoning_summary_part.done", place | {"part": part}


class Compaction(ItemKind):
    item_type = "compaction"
    id_prefix = "cmp"
    has_status = False

    def sealed_fields(self, item_id: str, moment: str) -> JsonObject:
        return {"encrypted_content": encrypted(item_id, moment)}

    def events(self, item: JsonObject) -> Iterator[Event]:
        yield "compaction.compacting", {}
