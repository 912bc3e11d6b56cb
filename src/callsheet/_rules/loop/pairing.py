"""Every call gets exactly one output."""

from collections.abc import Iterator

from callsheet._ledger import Entry, Issued, Response, Turn
from callsheet._python_source import sketch
from callsheet._rules.rule import Defect, rule
from callsheet._rules.subjects import (
    LostReasoning,
    MalformedItem,
    OpenCall,
    OrphanOutput,
    ResentItems,
    Subject,
    UnansweredCall,
    identity_of,
)
from callsheet._rules.wording import answered, called, label, place, sent, tool_of, when, with_article
from callsheet._text import brief
from callsheet._wire.api_errors import ApiError
from callsheet._wire.items import ANSWERED_BY, must_be_answered, name_of, result_of

# The kinds for which the API has been seen to use the words that these rules give it.
_MISSING_IS_QUOTED = frozenset(
    {"function_call", "custom_tool_call", "shell_call", "computer_call", "apply_patch_call", "tool_search_call"}
)
_UNKNOWN_IS_QUOTED = frozenset({"function_call_output", "custom_tool_call_output", "shell_call_output"})

# To search every open call for each output would be quadratic.
_MOST_SIBLINGS = 64


@rule("rejected", on="turn")
def missing_tool_output(turn: Turn) -> Iterator[Defect]:
    """The conversation goes on while a call has no output.

    Every call in the context needs an output, whether the call is in `input` or inherited through
    `previous_response_id` or a conversation. Only the calls of a tool declared `async` may stay open. The same
    holds for a request to `/responses/compact`.

    The usual causes are a loop that answers only the first call, a handler whose exception skips its output, and
    history trimmed between a call and its output. Answer every call; if a tool fails, send the error as its output.
    """
    if not turn.newly_open:
        return
    no_approval = _no_approval(turn)
    evidence_for: dict[Response | None, list[str]] = {}  # The calls of one response share theirs.
    for call in turn.newly_open:
        if not _surely_waits(call):
            continue
        response = call.origin.response if call.origin else None
        if response not in evidence_for:
            evidence_for[response] = _evidence_of_open_call(call, turn)
        yield Defect(
            what=f"turn {turn.number} sends no output for {brief(name_of(call.item))} (call_id {brief(call.key)})",
            evidence=evidence_for[response],
            api_error=no_approval if call.type == "mcp_approval_request" else _no_output(call),
            fix=_how_to_answer(call, turn),
            tool=name_of(call.item),
            call_id=call.key,
            cause=identity_of(call),
            subject=OpenCall(identity_of(call)),
            explains=[UnansweredCall(call.origin), OpenCall(identity_of(call))],
        )


def _no_output(call: Entry) -> ApiError:
    message = f"No tool output found for {call.type.replace('_', ' ')} {call.key}."
    return ApiError(message, quoted=call.type in _MISSING_IS_QUOTED)


def _no_approval(turn: Turn) -> ApiError:
    ids = [call.key or "" for call in turn.open_calls[-_MOST_SIBLINGS:] if call.type == "mcp_approval_request"]
    return ApiError(f"The following MCP approval requests do not have an approval: {', '.join(ids)}")


def _evidence_of_open_call(call: Entry, turn: Turn) -> list[str]:
    if not call.origin:
        return [sent(turn)]
    return [*called(call.origin), answered(turn, call.origin.response)]


def _how_to_answer(call: Entry, turn: Turn) -> str:
    if _answered_before(call.origin, turn):
        return "an earlier request held this output. When you trim history, keep or drop a call with its output."
    output = with_article(ANSWERED_BY[call.type])
    where = when(call.origin) if call.origin else "the input"
    if call.type == "mcp_approval_request":
        return f'send {output} for every request in {where}. To deny one, send it with "approve": False.'
    return f"send {output} for every call in {where}. If the tool raised, send the error as its output."


def _surely_waits(call: Entry) -> bool:
    origin = call.origin
    if call.earlier and call.earlier.role == "output" and not (origin and origin.key_reused):
        return False  # The call is only repeated: an output with its call_id is there.
    return not origin or must_be_answered(origin.item)


def _answered_before(call: Issued | None, turn: Turn) -> bool:
    if not call or not call.output:
        return False
    return call.answered_in < turn.exchange


@rule("rejected", on="turn")
def unknown_call_id(turn: Turn) -> Iterator[Defect]:
    """An output answers a call that the server can't see.

    The API keeps nothing between requests unless it is asked to. An output needs its call in the same `input`, or in
    what `previous_response_id` or the conversation brings along. Its `call_id` is the call's `call_id` (`call_...`),
    not the call's item `id` (`fc_...`).

    Where the context starts before the history does, or has been compacted, the call may be there unseen, and the
    rule says nothing.
    """
    orphans = [entry for entry in turn.new if entry.role == "output" and not entry.call and _is_orphan(entry, turn)]
    if not orphans:
        return
    for output, meant in _with_intended_calls(orphans, turn):
        # A wrong call_id also leaves the right call open. That is one defect.
        explains: list[Subject[object]] = []
        if meant:
            origin = meant.origin
            explains.append(OpenCall(identity_of(meant)))
        else:
            origin = output.origin
            explains.append(LostReasoning(origin.response if origin else None))
            if origin and turn.previous and output is orphans[0]:
                # previous_response_id names an older response, whose own calls therefore look open.
                explains.extend(OpenCall(identity_of(call)) for call in turn.newly_open)
        explains.append(UnansweredCall(origin))

        tool = tool_of(meant or output)
        an_output = f"an output for {brief(tool)}" if tool else "an output"
        fix, example = _how_to_pair(output, meant, turn)
        yield Defect(
            what=f"turn {turn.number} sends {an_output} with call_id {brief(output.key)}, "
            "which no call in its context has",
            evidence=[*called(origin), sent(turn)],
            api_error=ApiError(
                f"No tool call found for {output.type.replace('_', ' ')} with call_id {output.key}.",
                quoted=output.type in _UNKNOWN_IS_QUOTED,
            ),
            fix=fix,
            example=example,
            tool=tool,
            call_id=output.key,
            cause=identity_of(output),
            subject=OrphanOutput(output),
            explains=explains,
        )


def _is_orphan(output: Entry, turn: Turn) -> bool:
    """Whether an output that has no call before it surely has none after it either."""
    if output.gap or output.type == "message" or output.key is None:
        return False
    latest = turn.context.latest(output.key)
    if not latest:
        return True
    return latest.role == "output" and not latest.call


def _with_intended_calls(orphans: list[Entry], turn: Turn) -> Iterator[tuple[Entry, Entry | None]]:
    """Each output, with the open call that it was probably meant for."""
    open_by_origin = {call.origin: call for call in turn.open_calls if call.origin}
    open_by_item_id = {call.id: call for call in turn.open_calls if call.id}
    claimed_origins = {output.origin for output in orphans if output.origin}
    claimed_ids = {output.key for output in orphans}
    unclaimed = (call for call in turn.open_calls if call.origin not in claimed_origins and call.id not in claimed_ids)
    for output in orphans:
        if output.origin and output.origin in open_by_origin:
            yield output, open_by_origin[output.origin]
        elif output.key and output.key in open_by_item_id:
            yield output, open_by_item_id[output.key]
        elif output.origin:
            yield output, None  # Its call is known, and is not in this context.
        else:
            yield output, next(unclaimed, None)


def _how_to_pair(output: Entry, meant: Entry | None, turn: Turn) -> tuple[str, str | None]:
    """The fix, and its example."""
    origin = output.origin
    if meant:
        fix = "copy the call's `call_id` into its output:"
        if output.key == meant.id or (origin and output.key == origin.id):
            fix = "that is the call's item id. Copy the call's `call_id` into its output:"
        if "output" not in output.item:
            return fix, None
        return fix, sketch({"type": output.type, "call_id": meant.key, "output": ...})
    if origin and turn.previous:
        return (
            f"previous_response_id names a response that doesn't lead to this call. Name the one from {when(origin)}:",
            f"previous_response_id=response.id  # {brief(origin.response.id)}, set again after every response",
        )
    if _answered_before(origin, turn):
        return "an earlier request held the call. When you trim history, keep or drop a call with its output.", None
    return (
        "send the model's items back before the outputs, or let the server bring them:",
        "input=[*input, *response.output, *outputs]  # or: previous_response_id=response.id, input=outputs",
    )


@rule("broken", on="turn")
def duplicate_tool_output(turn: Turn) -> Iterator[Defect]:
    """One call has two outputs.

    The model reads two results for one call, and as a rule the tool ran twice. Some servers refuse the request; what
    OpenAI does is not known.

    The usual causes are a list of outputs that is not cleared between turns, and a retry that appends again. With
    `previous_response_id` or a conversation, send only the new outputs.
    """
    for output in turn.new:
        if output.role != "output" or not output.earlier:
            continue
        first = _first_answer(output)
        if not first:
            continue
        if first.length <= turn.inherited.length:
            first_place = "inherited"
            fix = "the server already has the first one. Send only the outputs for the latest response."
        else:
            first_place = place(first)
            fix = "append one output for each call, once."
        # An output under its sibling's call_id leaves the sibling open, which is the same defect.
        sibling = _intended_sibling(output, first, turn)
        yield Defect(
            what=f"turn {turn.number} sends a second output for {label(output)}",
            evidence=[
                f"first   {first_place}  {brief(result_of(first.item))}",
                f"second  {place(output)}  {brief(result_of(output.item))}",
            ],
            fix=fix,
            tool=tool_of(output),
            call_id=output.key,
            cause=identity_of(output),
            subject=OpenCall(identity_of(sibling)) if sibling else ResentItems(turn),
        )


def _first_answer(output: Entry) -> Entry | None:
    """The output that had already answered this one's call."""
    if not output.earlier or not output.call:
        return None
    if output.earlier.role == "output":
        return output.earlier if output.surplus < 0 else None

    # The call was sent again too. That is sound only if the model made it again.
    origin = output.origin
    if not origin or origin.key != output.key or origin.key_reused:
        return None
    first = output.call.earlier
    if not first or first.role != "output" or not first.call:
        return None
    if first.origin is origin and origin.output is first:
        return first
    return None


def _intended_sibling(second: Entry, first: Entry, turn: Turn) -> Entry | None:
    """An open call from the same response, for which the second output may have been meant."""
    if not second.origin:
        return None
    for call in turn.open_calls[-_MOST_SIBLINGS:]:
        is_sibling = call.origin is not None and call.origin.response is second.origin.response
        if is_sibling and (tool_of(call) == tool_of(second) or second.item != first.item):
            return call
    return None


@rule("advice", on="turn")
def mismatched_output_type(turn: Turn) -> Iterator[Defect]:
    """A call is answered with another kind's output.

    Each kind of call has its own answer: a `custom_tool_call` takes a `custom_tool_call_output`, not a
    `function_call_output`. The API has been seen to accept a mismatch once, and nothing says that it always will.
    """
    for output in turn.new:
        if not output.call:
            continue
        expected = ANSWERED_BY.get(output.call.type)
        if expected and output.type != expected:
            yield Defect(
                what=f"turn {turn.number} answers the {output.call.type} {label(output)} "
                f"with {with_article(output.type)}",
                fix=f'give the answer the type "{expected}".',
                tool=tool_of(output),
                call_id=output.key,
                cause=(output.call.type, output.type),
                subject=MalformedItem(output),
            )
