"""Reasoning travels with the items that it led to."""

from collections.abc import Iterator

from callsheet._ledger import Entry, Issued, Turn
from callsheet._rules.rule import Defect, rule
from callsheet._rules.subjects import LostReasoning, UnansweredCall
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
    entries = turn.new
    # Reasoning that was sound in an earlier request is no longer so if the history is cut just after it.
    last_old = turn.before_new
    if last_old and last_old.role == "reasoning":
        entries = [last_old, *entries]

    for entry in entries:
        issued = entry.issued
        if not issued or not _is_paired_by_api(entry, issued):
            continue
        if issued.role == "reasoning":
            follower = issued.follower
            if follower and follower.id and not turn.context.with_id(follower.id) and not _compacted(turn, issued):
                yield _lost_follower(turn, issued, follower)
        else:
            reasoning = issued.reasoning
            if reasoning and reasoning.id and not _is_carried(turn, reasoning):
                yield _lost_reasoning(turn, entry, reasoning)


def _is_paired_by_api(entry: Entry, issued: Issued) -> bool:
    """Whether the API is known to check that this item has its neighbours."""
    if issued.id_reused or not issued.response.stored:
        return False
    if entry.route != "input" or entry.role == "compaction":
        return False
    # How the API pairs items that the app has put into a conversation is not known.
    if issued.reasoning and issued.reasoning.filed:
        return False
    return not issued.filed


def _lost_follower(turn: Turn, reasoning: Issued, follower: Issued) -> Defect:
    if follower.role == "call":
        tool = name_of(follower.item)
        kind = f"call to {brief(tool)}"
    else:
        tool = None
        kind = brief(follower.item.get("type"))
    return Defect(
        what=f"turn {turn.number} sends reasoning from {when(reasoning)}, but the {kind} that followed it is missing "
        "or has lost its id",
        evidence=[returned(reasoning), sent(turn)],
        api_error=ApiError(
            f"Item '{reasoning.id}' of type 'reasoning' was provided without its required following item."
        ),
        fix="don't rebuild or filter the model's items:",
        example=_SEND_ALL,
        tool=tool,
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
    carried: set[Issued] = set()
    for call, output in turn.answers:
        if not call.reasoning or not _needs_its_reasoning(call, output, turn):
            continue
        dropped = _last_dropped(turn, call.reasoning, carried)
        if not dropped:
            continue
        fix = "carry the reasoning forward with the calls:"
        can_be_sent = call.response.stored or dropped.item.get("encrypted_content") or dropped.item.get("content")
        if not can_be_sent:
            fix = f'ask for include=["reasoning.encrypted_content"], and {fix}'
        yield Defect(
            what=f"turn {turn.number} answers {label(output)} but drops the reasoning from {when(call)}",
            evidence=[returned(call), sent(turn)],
            fix=fix,
            example=_SEND_ALL,
            tool=name_of(call.item),
            call_id=output.key,
            cause=turn.thread,
            subject=LostReasoning(call.response),
        )


def _needs_its_reasoning(call: Issued, output: Entry, turn: Turn) -> bool:
    """Whether it is the app's job to send the reasoning of the call that `output` answers."""
    if not output.call or output.type == "message":
        return False  # Other rules report these.
    if output.call.route == "model":
        return False  # The server brings the call, and its reasoning with it.
    asked = call.response.turn
    return asked is not None and asked.fields.get("model") == turn.fields.get("model")


def _last_dropped(turn: Turn, newest: Issued, carried: set[Issued]) -> Issued | None:
    """Of `newest` and the reasoning before it in its response, the last item that the turn lacks.

    `carried` remembers the items that were found, so that a response's calls don't each look for them again.
    """
    reasoning: Issued | None = newest
    while reasoning and reasoning not in carried:
        if not _is_carried(turn, reasoning):
            return reasoning
        carried.add(reasoning)
        reasoning = reasoning.reasoning
    return None


def _is_carried(turn: Turn, reasoning: Issued) -> bool:
    """Whether the context holds this reasoning, or may hold it in a form that can't be traced."""
    if reasoning.id and turn.context.with_id(reasoning.id):
        return True
    if _compacted(turn, reasoning):
        return True
    asked = reasoning.response.turn
    return _is_newer(turn.context.loose_reasoning, asked.context.loose_reasoning if asked else None)


def _compacted(turn: Turn, issued: Issued) -> bool:
    """Whether items may have vanished into a gap since the model gave this one out."""
    asked = issued.response.turn
    return _is_newer(turn.context.gap, asked.context.gap if asked else None)


def _is_newer(entry: Entry | None, than: Entry | None) -> bool:
    """Whether `entry` has come since `than`. The same item, no further on, has only been moved by trimming."""
    if entry is None:
        return False
    if than is None:
        return True
    return entry.item is not than.item or entry.length > than.length
