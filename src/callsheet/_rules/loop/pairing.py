"""Every call gets exactly one output."""

from collections.abc import Iterator

from callsheet._ledger import Entry, Issued, Turn
from callsheet._python_source import sketch
from callsheet._rules.rule import Defect, rule
from callsheet._rules.subjects import (
    LostReasoning,
    MalformedItem,
    OpenCall,
    OrphanOutput,
    ResentItems,
    UnansweredCall,
    identity_of,
)
from callsheet._rules.wording import answered, called, label, one, place, sent, tool_of, when
from callsheet._text import brief
from callsheet._wire.api_errors import ApiError
from callsheet._wire.items import ANSWERED_BY, must_be_answered, name_of, result_of

_MISSING_IS_QUOTED = frozenset({"function_call", "custom_tool_call", "shell_call", "computer_call"})
_UNKNOWN_IS_QUOTED = frozenset({"function_call_output", "custom_tool_call_output"})


@rule("rejected", on="turn")
def missing_tool_output(turn: Turn) -> Iterator[Defect]:
    """The conversation goes on while a call has no output.

    Every call in the context needs an output, whether the call is in `input` or inherited through
    `previous_response_id` or a conversation. Only the calls of a tool declared `async` may stay open.

    The usual causes are a loop that answers only the first call, a handler whose exception skips its output, and
    history trimmed between a call and its output. Answer every call; if a tool fails, send the error as its output.
    """
    evidence: dict[object, list[str]] = {}
    for call in filter(_surely_waits, turn.newly_open):
        response = call.origin.response if call.origin else None
        if response not in evidence:
            evidence[response] = [*called(call.origin), answered(turn, response)] if response else [sent(turn)]
        output_type = ANSWERED_BY[call.type]
        if _answered_before(call.origin, turn):
            fix = "an earlier request held this output. When you trim history, keep or drop a call with its output."
        else:
            calls = f"every call in {when(call.origin)}" if call.origin else "every call in the input"
            fix = f"send {one(output_type)} for {calls}. If the tool raised, send the error as its output."
        yield Defect(
            what=f"turn {turn.number} sends no output for {brief(name_of(call.item))} (call_id {brief(call.key)})",
            evidence=evidence[response],
            api_error=ApiError(
                f"No tool output found for {call.type.replace('_', ' ')} {call.key}.",
                quoted=call.type in _MISSING_IS_QUOTED,
            ),
            fix=fix,
            tool=name_of(call.item),
            call_id=call.key,
            cause=identity_of(call),
            subject=OpenCall(identity_of(call)),
            explains=[UnansweredCall(call.origin), OpenCall(identity_of(call))],
        )


def _surely_waits(call: Entry) -> bool:
    origin = call.origin
    if call.earlier and call.earlier.role == "output" and not (origin and origin.key_reused):
        return False  # The call is only repeated: an output with its call_id is there.
    return not origin or must_be_answered(origin.item)


def _answered_before(call: Issued | None, turn: Turn) -> bool:
    return bool(call and call.output and call.answered_in < turn.exchange)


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
    # A wrong call_id also leaves the right call open. That is one defect.
    named = {orphan.origin for orphan in orphans if orphan.origin}
    by_origin = {call.origin: call for call in turn.open_calls if call.origin}
    by_id = {call.id: call for call in turn.open_calls if call.id}
    keys = {orphan.key for orphan in orphans}
    others = (call for call in turn.open_calls if call.origin not in named and call.id not in keys)
    for output in orphans:
        origin = output.origin
        meant = (by_origin.get(origin) if origin else None) or by_id.get(output.key or "")
        meant = meant or (None if origin else next(others, None))
        fix, example = _how_to_pair(output, meant, turn)
        stale = turn.newly_open if origin and not meant and turn.previous and output is orphans[0] else []
        tool = tool_of(meant or output)
        source = meant.origin if meant else origin
        yield Defect(
            what=f"turn {turn.number} sends an output{f' for {brief(tool)}' if tool else ''} with call_id "
            f"{brief(output.key)}, which no call in its context has",
            evidence=[*called(source), sent(turn)],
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
            explains=[
                *(OpenCall(identity_of(call)) for call in ([meant] if meant else stale)),
                UnansweredCall(source),
                LostReasoning(source.response if source and not meant else None),
            ],
        )


def _is_orphan(output: Entry, turn: Turn) -> bool:
    if output.gap or output.type == "message" or output.key is None:
        return False
    latest = turn.context.latest(output.key)
    return not latest or (latest.role == "output" and not latest.call)


def _how_to_pair(output: Entry, meant: Entry | None, turn: Turn) -> tuple[str, str | None]:
    origin = output.origin
    if meant:
        is_item_id = output.key == meant.id or (origin and output.key == origin.id)
        mistake = "that is the call's item id. Copy" if is_item_id else "copy"
        corrected = sketch({"type": output.type, "call_id": meant.key, "output": ...})
        return f"{mistake} the call's `call_id` into its output:", corrected if "output" in output.item else None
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
        if output.role == "output" and output.earlier and (first := _first_answer(output)):
            # An output under its sibling's call_id leaves the sibling open, which is the same defect.
            sibling = next((call for call in turn.open_calls[-64:] if _was_meant_for(output, first, call)), None)
            inherited = first.length <= turn.inherited.length
            yield Defect(
                what=f"turn {turn.number} sends a second output for {label(output)}",
                evidence=[
                    f"first   {'inherited' if inherited else place(first)}  {brief(result_of(first.item))}",
                    f"second  {place(output)}  {brief(result_of(output.item))}",
                ],
                fix="the server already has the first one. Send only the outputs for the latest response."
                if inherited
                else "append one output for each call, once.",
                tool=tool_of(output),
                call_id=output.key,
                cause=identity_of(output),
                subject=OpenCall(identity_of(sibling)) if sibling else ResentItems(turn),
            )


def _first_answer(output: Entry) -> Entry | None:
    """The output that had already answered this one's call."""
    earlier, call = output.earlier, output.call
    if not earlier or not call:
        return None
    if earlier.role == "output":
        return earlier if output.surplus < 0 else None
    # The call was sent again too. That is sound only if the model made it again.
    origin: Issued | None = output.origin
    if origin and origin.key == output.key and not origin.key_reused and (first := call.earlier) and first.call:
        return first if first.role == "output" and first.origin is origin and origin.output is first else None
    return None


def _was_meant_for(output: Entry, first: Entry, call: Entry) -> bool:
    if not call.origin or not output.origin or call.origin.response is not output.origin.response:
        return False
    return tool_of(call) == tool_of(output) or output.item != first.item


@rule("advice", on="turn")
def mismatched_output_type(turn: Turn) -> Iterator[Defect]:
    """A call is answered with another kind's output.

    Each kind of call has its own answer: a `custom_tool_call` takes a `custom_tool_call_output`, not a
    `function_call_output`. The API has been seen to accept a mismatch once, and nothing says that it always will.
    """
    for output in turn.new:
        if output.call and output.type != (expected := ANSWERED_BY.get(output.call.type, output.type)):
            yield Defect(
                what=f"turn {turn.number} answers the {output.call.type} {label(output)} with {one(output.type)}",
                fix=f'give the answer the type "{expected}".',
                tool=tool_of(output),
                call_id=output.key,
                cause=(output.call.type, output.type),
                subject=MalformedItem(output),
            )
