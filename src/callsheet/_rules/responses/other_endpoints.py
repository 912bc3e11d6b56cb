"""What the API refuses at its other endpoints. These are defects of the rules that judge turns, in other words."""

from collections.abc import Iterator
from dataclasses import replace

from callsheet._json import list_at
from callsheet._ledger import Errand, Issued, Turn
from callsheet._rules.loop.pairing import missing_tool_output
from callsheet._rules.responses.malformed import malformed_request
from callsheet._rules.rule import Defect, Rule
from callsheet._rules.wording import called
from callsheet._text import brief
from callsheet._wire.api_errors import ApiError

_MOST_ITEMS_AT_ONCE = 20


def defects_of(errand: Errand) -> Iterator[tuple[Rule, Defect]]:
    if errand.as_turn:
        # Only this much is known of how the API checks what it is to compact.
        for defect in _open_calls(errand.as_turn):
            yield missing_tool_output, _at_compaction(defect, errand)
        return
    count = len(list_at(errand.request.fields, "items"))
    if count > _MOST_ITEMS_AT_ONCE:
        yield malformed_request, _too_many_items(errand, count)


def _open_calls(turn: Turn) -> list[Defect]:
    return [defect for _, detect in missing_tool_output.detectors for defect in detect(turn)]


def _at_compaction(defect: Defect, errand: Errand) -> Defect:
    call = defect.subject.about if defect.subject else None
    return replace(
        defect,
        what=f"{_name_of(errand)} has no output for {brief(defect.tool)} (call_id {brief(defect.call_id)})",
        evidence=called(call) if isinstance(call, Issued) else (),
        fix="compact only once every call has its output, or send the outputs in this request's `input`.",
        example=None,
    )


def _too_many_items(errand: Errand, count: int) -> Defect:
    message = (
        f"Invalid 'items': array too long. Expected an array with maximum length {_MOST_ITEMS_AT_ONCE}, "
        f"but got an array with length {count} instead."
    )
    return Defect(
        what=f"{_name_of(errand)} adds {count} items to a conversation, which takes {_MOST_ITEMS_AT_ONCE} at a time",
        api_error=ApiError(message, "items", "array_above_max_length", quoted=False),
        fix="add them in batches:",
        example=f"for start in range(0, len(items), {_MOST_ITEMS_AT_ONCE}): "
        f"client.conversations.items.create(conversation.id, items=items[start : start + {_MOST_ITEMS_AT_ONCE}])",
        cause=("too many items", errand.endpoint.kind),
    )


def _name_of(errand: Errand) -> str:
    """It has no number of its own, so it is named as `POST /responses/compact after turn 2`."""
    request = f"POST {brief(errand.endpoint.path)}"
    return f"{request} after turn {errand.after_turn}" if errand.after_turn else request
