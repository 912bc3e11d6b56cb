"""Responses event streams, in and out."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, groupby

from callsheet._json import Json, JsonObject, encoded, parse_or, to_bytes
from callsheet._wire.encoding import encoded_event

Frame = JsonObject | str
"""An event that travels as `event: {type}`, `data: {json}` and a blank line; or the exact text of any other frame."""

TERMINAL = frozenset({"response.completed", "response.incomplete", "response.failed"})

AFTER_FRAME = re.compile(rb"(?<=\n\n)|(?<=\r\n\r\n)")
_FRAME_END = re.compile(r"(?>\r\n|\n|\r){2}")
_LINE_END = re.compile(r"\r\n|\n|\r")
SAY_WHICH_TEXT = ("item_id", "output_index", "content_index", "summary_index", "command_index")
"""With its type, these fields say which text a delta is a piece of."""
_NAME_A_TEXT = ("type", *SAY_WHICH_TEXT)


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
        return b"data: %b\n\n" % encoded_event(frame)
    return b"event: %b\ndata: %b\n\n" % (to_bytes(frame["type"]), encoded_event(frame))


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
    for deltas in _deltas_by_text(changed):
        pieces = [frame["delta"] for frame in deltas.values()]
        whole = change("".join(pieces))
        starts = [0, *accumulate(map(len, pieces[:-1]))]
        for (place, frame), start, end in zip(deltas.items(), starts, [*starts[1:], None], strict=True):
            if whole[start:end] != frame["delta"]:
                changed[place] = type(frame)(frame, delta=whole[start:end])
    return changed


def _deltas_by_text(frames: Sequence[Frame]) -> Iterable[dict[int, JsonObject]]:
    """For each text, the frames that carry its pieces, by their places."""
    deltas = [
        (place, frame)
        for place, frame in enumerate(frames)
        if isinstance(frame, dict) and isinstance(frame.get("delta"), str)
    ]
    texts: dict[bytes, dict[int, JsonObject]] = defaultdict(dict)
    for which, in_a_row in groupby(deltas, key=lambda delta: list(map(delta[1].get, _NAME_A_TEXT))):
        texts[encoded(which)].update(in_a_row)
    return texts.values()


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
