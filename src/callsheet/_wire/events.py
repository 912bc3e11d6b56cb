"""Responses event streams, in and out."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import cast

from callsheet._json import Json, JsonObject, encoded, parse_or, to_bytes

Frame = JsonObject | str
"""An event that travels as `event: {type}`, `data: {json}` and a blank line; or the exact text of any other frame."""

TERMINAL = frozenset({"response.completed", "response.incomplete", "response.failed"})

AFTER_FRAME = re.compile(rb"(?<=\n\n)|(?<=\r\n\r\n)")
_FRAME_END = re.compile(r"(?>\r\n|\n|\r){2}")
_LINE_END = re.compile(r"\r\n|\n|\r")
SAY_WHICH_TEXT = ("item_id", "output_index", "content_index", "summary_index", "command_index")
"""With its type, these fields say which text a delta is a piece of."""


class BareEvent(JsonObject):
    """An event that came without its `event:` line, as some compatible servers send them."""


def parse_frames(text: str) -> tuple[Frame, ...]:
    frames: list[Frame] = []
    start = 0
    for end in _FRAME_END.finditer(text):
        frames.append(_parse_frame(text[start : end.end()]))
        start = end.end()
    if start < len(text):
        frames.append(text[start:])
    return tuple(frames)


def _parse_frame(text: str) -> Frame:
    lines = _LINE_END.split(text)[:-2]  # The blank line that ends a frame leaves two empty strings.
    if len(lines) == 2 and lines[0].startswith("event:") and lines[1].startswith("data:"):
        name = lines[0].removeprefix("event:").removeprefix(" ")
        event = parse_or(lines[1].removeprefix("data:"))
        if isinstance(event, dict) and event.get("type") == name:
            return event
    elif len(lines) == 1 and text.startswith("data:"):
        event = parse_or(lines[0].removeprefix("data:"))
        if isinstance(event, dict):
            return BareEvent(event)
    return text


def render_frames(frames: Iterable[Frame]) -> bytes:
    return b"".join(map(_render_frame, frames))


def _render_frame(frame: Frame) -> bytes:
    if isinstance(frame, str):
        return to_bytes(frame)
    if isinstance(frame, BareEvent):
        return b"data: %b\n\n" % encoded(frame)
    return b"event: %b\ndata: %b\n\n" % (to_bytes(frame["type"]), encoded(frame))


def event_of(frame: Frame) -> JsonObject | None:
    """The JSON object that a frame carries, however the server framed it."""
    if not isinstance(frame, str):
        return frame
    data = [line.removeprefix("data:") for line in _LINE_END.split(frame) if line.startswith("data:")]
    event = parse_or("\n".join(data))
    return event if isinstance(event, dict) else None


def is_terminal(event: JsonObject) -> bool:
    kind = event.get("type")
    return isinstance(kind, str) and kind in TERMINAL


def with_fields(frame: Frame, fields: JsonObject) -> Frame:
    """The frame with these fields in its response, if it carries one."""
    if isinstance(frame, dict) and isinstance(frame.get("response"), dict):
        return type(frame)(frame, response=frame["response"] | fields)
    return frame


def with_deltas_changed(frames: Iterable[Frame], change: Callable[[str], str]) -> list[Frame]:
    """`change` gets each text whole, since a value may be split over several deltas.

    Each delta keeps its length, and the last takes what is left.
    """
    changed = list(frames)
    for places in _places_of_deltas(changed):
        deltas = cast("list[JsonObject]", [changed[place] for place in places])
        before = "".join([frame["delta"] for frame in deltas])
        after = change(before)
        if after == before:
            continue
        start = 0
        for place, frame in zip(places, deltas, strict=True):
            end = len(after) if place == places[-1] else start + len(frame["delta"])
            if after[start:end] != frame["delta"]:
                changed[place] = type(frame)(frame, delta=after[start:end])
            start = end
    return changed


def _places_of_deltas(frames: Sequence[Frame]) -> Iterable[list[int]]:
    """For each text, the places of the frames that carry its pieces."""
    places: dict[bytes, list[int]] = defaultdict(list)
    for place, frame in enumerate(frames):
        if isinstance(frame, dict) and isinstance(frame.get("delta"), str):
            places[encoded([frame.get("type"), *map(frame.get, SAY_WHICH_TEXT)])].append(place)
    return places.values()


def final_response(frames: Sequence[Frame]) -> JsonObject | None:
    """The last response that a stream carried. Where that lists no output, it gets the items that were done."""
    for event in _events(reversed(frames)):
        response = event.get("response")
        if not isinstance(response, dict):
            continue
        if not response.get("output"):
            done = _done_items(frames)
            if done:
                return {**response, "output": done}
        return response
    return None


def _done_items(frames: Iterable[Frame]) -> list[Json]:
    items = []
    for event in _events(frames):
        if event.get("type") == "response.output_item.done" and "item" in event:
            items.append(event["item"])
    return items


def _events(frames: Iterable[Frame]) -> Iterator[JsonObject]:
    for frame in frames:
        event = event_of(frame)
        if event:
            yield event
