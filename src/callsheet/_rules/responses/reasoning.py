"""Reasoning travels with the items that it led to."""

from collections.abc import Iterator

from callsheet._ledger import Entry, Issued, Turn
from callsheet._rules.rule import Defect, rule
from callsheet._rules.subjects import (
    LostReasoning,
    UnansweredCall,
)
from callsheet._rules.wording import label, noun, returned, sent, tool_of, when
from callsheet._text import brief
from callsheet._wire.api_errors import ApiError
from callsheet._wire.items import name_of

_SEND_ALL = "input += response.output  # every item, unchanged and in order"


@rule("rejected", on="turn")
def unpaired_reasoning(turn: Turn) -> Iterator[Defect]:
    """An item is sent by id without its reasoning item, or the reverse.

    In a stored response, a reasoning item and the items after it belong together, and the API checks that by their
    ids. It refuses a call or message that has its `id` but not the reasoning before it, and reasoning whose next item
    is missing or has lost its `id`.

    Send all of `response.output` back unchanged, or use `previous_response_id`. When you trim history, cut between
    responses, not inside one. The rule says nothing under `store=False`, where the API doesn't check, nor of items
    that the app has put into a conversation itself.
    """
    if not turn.stores:
        return
    # Reasoning that was sound in an earlier request is not once history is cut just after it.
    last_old = turn.new[0].parent if turn.new else turn.context
    for entry in [last_old, *turn.new] if last_old and last_old.role == "reasoning" else turn.new:
        issued = entry.issued
        if not issued or issued.id_reused or not issued.response.stored:
            continue
        if entry.route != "input" or entry.role == "compaction":
            continue
        if issued.filed or (issued.reasoning and issued.reasoning.filed):
            continue  # How the API pairs items that were stored in a conversation is not known.
        if issued.role == "reasoning":
            follower = issued.follower
            if follower and follower.id and not turn.context.with_id(follower.id) and not _compacted(turn, issued):
                yield _lost_follower(turn, issued, follower)
        elif (reasoning := issued.reasoning) and reasoning.id and not _is_carried(turn, reasoning):
            yield _lost_reasoning(turn, entry, reasoning)


def _lost_follower(turn: Turn, reasoning: Issued, follower: Issued) -> Defect:
    is_call = follower.role == "call"
    kind = f"call to {brief(name_of(follower.item))}" if is_call else brief(follower.item.get("type"))
    return Defect(
        what=f"turn {turn.number} sends reasoning from {when(reasoning)}, but the {kind} that followed it is missing "
        "or has lost its id",
        evidence=[returned(reasoning), sent(turn)],
        api_error=ApiError(
            f"Item '{reasoning.id}' of type 'reasoning' was provided without its required following item."
        ),
        fix="don't rebuild or filter the model's items:",
        example=_SEND_ALL,
        tool=name_of(follower.item) if is_call else None,
        call_id=follower.key,
        cause=("follower", turn.thread),
        subject=LostReasoning(reasoning.response),
        explains=[UnansweredCall(follower)],
    )


def _lost_reasoning(turn: Turn, entry: Entry, reasoning: Issued) -> Defect:
    return Defect(
        what=f"turn {turn.number} sends {noun(entry)} from {when(reasoning)} without the reasoning item before it",
        evidence=[returned(reasoning), sent(turn)],
        api_error=ApiError(
            f"Item '{entry.id}' of type '{entry.type}' was provided without its required 'reasoning' item: "
            f"'{reasoning.id}'."
        ),
        fix="carry the reasoning forward with the rest, or use previous_response_id:",
        example=_SEND_ALL,
        tool=tool_of(entry),
        call_id=entry.key,
        cause=("reasoning", turn.thread),
        subject=LostReasoning(reasoning.response),
        explains=[LostReasoning(reasoning.response)],
    )


@rule("broken", on="turn")
def dropped_output_item(turn: Turn) -> Iterator[Defect]:
    """A call is answered, but reasoning from the same response was not carried forward.

    The API accepts this, and the model then reads a tool's result without the thinking that led to the call. It has
    to work that out again, which costs tokens and quality.

    Send all of `response.output` back before the outputs, or use `previous_response_id`. Only the request that first
    answers a call is judged, so older reasoning may be trimmed; so may reasoning that another model is not to see.
    """
    carried = set()
    for call, output in turn.answers:
        reasoning, asked = call.reasoning, call.response.turn
        if not reasoning or not asked or not output.call or output.call.route == "model":
            continue
        if output.type == "message" or asked.fields.get("model") != turn.fields.get("model"):
            continue
        while reasoning and reasoning not in carried and _is_carried(turn, reasoning):
            carried.add(reasoning)
            reasoning = reasoning.reasoning
        if reasoning and reasoning not in carried:
            usable = call.response.stored or reasoning.item.get("encrypted_content") or reasoning.item.get("content")
            ask = "" if usable else 'ask for include=["reasoning.encrypted_content"], and '
            yield Defect(
                what=f"turn {turn.number} answers {label(output)} but drops the reasoning from {when(call)}",
                evidence=[returned(call), sent(turn)],
                fix=f"{ask}carry the reasoning forward with the calls:",
                example=_SEND_ALL,
                tool=name_of(call.item),
                call_id=output.key,
                cause=turn.thread,
                subject=LostReasoning(call.response),
            )


def _is_carried(turn: Turn, reasoning: Issued) -> bool:
    """Whether the context holds this reasoning, or may hold it in a form that can't be traced."""
    if (reasoning.id and turn.context.with_id(reasoning.id)) or _compacted(turn, reasoning):
        return True
    asked = reasoning.response.turn
    return _is_newer(turn.context.loose_reasoning, asked.context.loose_reasoning if asked else None)


def _compacted(turn: Turn, issued: Issued) -> bool:
    """Whether items may have vanished into a gap since the model gave this one out."""
    asked = issued.response.turn
    return _is_newer(turn.context.gap, asked.context.gap if asked else None)


def _is_newer(entry: Entry | None, than: Entry | None) -> bool:
    return entry is not None and (than is None or entry.item is not than.item or entry.length > than.length)
