"""The events in which the API streams a response."""

from collections.abc import Collection, Iterator
from itertools import groupby
from typing import TypeVar

from callsheet._json import JsonObject, text_at
from callsheet._simulator.parts import Oddity
from callsheet._simulator.responses import unfinished
from callsheet._wire.api_errors import ApiError
from callsheet._wire.events import Frame
from callsheet._wire.kinds import KINDS, CallKind, ItemKind
from callsheet._wire.kinds.base import Event

Events = tuple[JsonObject, ...]
_Block = list[Event]
"""The events of one item, from the one that adds it to the one that calls it done."""

F = TypeVar("F", JsonObject, Frame)

_UNKNOWN_KIND = ItemKind()


def events_of(body: JsonObject, oddities: Collection[Oddity] = ()) -> Events:
    return tuple(
        {"type": f"response.{kind}", **fields, "sequence_number": number}
        for number, (kind, fields) in enumerate(_events(body, oddities))
    )


def cut(events: tuple[F, ...], after: int | None) -> tuple[F, ...]:
    """The first `after` events, but never the last. With None, those up to the last item's first delta."""
    if after is None:
        starts = [index for index, event in enumerate(events) if text_at(event, "type") == "response.output_item.added"]
        start = starts[-1] if starts else len(events)
        first_delta = next((index for index in range(start, len(events)) if "delta" in events[index]), start)
        after = first_delta + 1
    return events[: min(after, len(events) - 1)]


def with_error(events: Events, error: ApiError) -> Events:
    """An `error` event comes before the last. The API nests its fields, and the SDK's types have them flat."""
    *earlier, last = events
    flat = {"code": error.code, "message": error.message, "param": error.param}
    event = {"type": "error", **flat, **error.body(), "sequence_number": len(earlier)}
    return (*earlier, event, last | {"sequence_number": len(events)})


def _events(body: JsonObject, oddities: Collection[Oddity]) -> Iterator[Event]:
    in_progress = {"response": unfinished(body, "in_progress")}
    if body["background"]:
        yield "created", {"response": unfinished(body, "queued")}
        yield "queued", {"response": unfinished(body, "queued")}
    else:
        yield "created", in_progress
    yield "in_progress", in_progress

    blocks = [_block_of(item, index) for index, item in enumerate(body["output"])]
    if blocks and body["status"] == "failed":
        blocks[-1] = _up_to_last_delta(blocks[-1])
    if "no-deltas" in oddities:
        blocks = [_without_deltas(block) if _is_of_a_call(block) else block for block in blocks]
    if "interleaved" in oddities:
        blocks = _with_calls_interleaved(blocks)
    for block in blocks:
        yield from block

    ending = body | {"output": []} if "empty-output" in oddities else body
    yield body["status"], {"response": ending}


def _block_of(item: JsonObject, index: int) -> _Block:
    kind = KINDS.get(item["type"], _UNKNOWN_KIND)
    item_id = text_at(item, "id") or ""
    added = item | {"status": "in_progress"} if "status" in item else dict(item)
    added |= kind.blank_fields(item)
    done = item
    sealed = kind.sealed_fields(item_id, "last")
    if sealed and sealed.items() <= item.items():  # An `Item` may have values of its own, which stay.
        added |= kind.sealed_fields(item_id, "added")
        done = item | kind.sealed_fields(item_id, "done")

    place: JsonObject = {"output_index": index}
    if kind.events_name_the_item:
        place["item_id"] = item_id
    return [
        ("output_item.added", {"output_index": index, "item": added}),
        *[(name, place | fields) for name, fields in kind.events(item)],
        ("output_item.done", {"output_index": index, "item": done}),
    ]


def _up_to_last_delta(block: _Block) -> _Block:
    last = max((index for index, (_, fields) in enumerate(block) if "delta" in fields), default=0)
    return block[: last + 1]


def _without_deltas(block: _Block) -> _Block:
    return [(name, fields) for name, fields in block if "delta" not in fields]


def _is_of_a_call(block: _Block) -> bool:
    _, added = block[0]
    return isinstance(KINDS.get(added["item"]["type"]), CallKind)


def _with_calls_interleaved(blocks: list[_Block]) -> list[_Block]:
    """Calls that stand together take turns, an event each."""
    mixed = []
    for are_calls, group in groupby(blocks, key=_is_of_a_call):
        if not are_calls:
            mixed += list(group)
            continue
        together = list(group)
        longest = max(map(len, together))
        mixed.append([block[place] for place in range(longest) for block in together if place < len(block)])
    return mixed
