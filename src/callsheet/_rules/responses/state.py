"""What the server keeps between requests, and what it doesn't."""

from collections.abc import Iterator
from dataclasses import replace

from callsheet._json import text_at
from callsheet._ledger import Entry, Ledger, Turn, Unavailable
from callsheet._rules.loop.prompts import is_instruction
from callsheet._rules.responses.recovery import unrecovered
from callsheet._rules.rule import Defect, rule
from callsheet._rules.subjects import OpenCall, RepeatedId, ResentItems, Subject
from callsheet._rules.wording import noun, place, tool_of, when
from callsheet._text import brief
from callsheet._wire.api_errors import ApiError, previous_response_not_found

# What is wrong with a previous_response_id, and the fix.
_BROKEN_CHAINS: dict[Unavailable, tuple[str, str]] = {
    "unstored": (
        "was made with store=False",
        "leave `store` on, or drop previous_response_id and send the whole history: input += response.output",
    ),
    "disconnected": (
        "was made with store=False on another WebSocket, and lived only there",
        "after a reconnect, drop previous_response_id and send the whole history. Or leave `store` on.",
    ),
    "evicted": (
        "was made with store=False, and left the WebSocket's cache when a request that built on it failed",
        "after an error event, drop previous_response_id and send the whole history. Or leave `store` on.",
    ),
    "deleted": ("has been deleted", "delete a response only once nothing builds on it."),
    "item": ("is an item's id, not a response's", "pass response.id."),
    "unknown": (
        "the server never issued",
        "pass the id of a response from this run. If a saved id may have expired, catch previous_response_not_found "
        "and send the whole history without it.",
    ),
}
# Such an id never was a response's, so it can't be one that has expired.
_OTHER_ID_PREFIXES = ("msg_", "rs_", "fc_", "call_", "conv_")


@rule("rejected", on="turn")
def unstored_reference(turn: Turn) -> Iterator[Defect]:
    """A request names a response or an item that the server never kept.

    With `store=False`, nothing is left for a `previous_response_id`, an `item_reference`, or a reasoning item without
    `encrypted_content` to point at. The same goes for a response that was deleted.

    Either leave `store` on, or send whole items, reasoning with its `encrypted_content`. An id from before the
    history began may well exist, so the rule says nothing about it, except in a simulation.

    There, a `previous_response_id` that the server never issued is refused as an expired one would be. It is not
    reported if the app recovers: a later request that is accepted carries the same input on without that id.

    A [WebSocket](websockets.md) can go on from an unstored response of its own. That response is lost with the
    connection, or when the server refuses a request that builds on it. The app may recover from that in the same way.
    """
    # A preview has no reply, and must be refused whatever the app will do next.
    if turn.why_no_previous and not (turn.reply and _may_have_expired(turn)):
        yield _broken_chain(turn, turn.why_no_previous)
    for entry in turn.new:
        if not entry.id:
            continue
        needs_stored_item = entry.by_reference or (entry.role == "reasoning" and not _stands_alone(entry))
        if not needs_stored_item:
            continue
        if entry.issued and not entry.issued.response.stored:
            yield _unstored_item(turn, entry, f"which {when(entry.issued)} made with store=False")
        elif not entry.issued and turn.omniscient:
            yield _unstored_item(turn, entry, "which the server never issued")


@unstored_reference.also(on="run")
def _expired_chain(ledger: Ledger, ended: bool) -> Iterator[Defect]:
    refused = [turn for turn in ledger.turns if turn.why_no_previous and _may_have_expired(turn)]
    if not refused:
        return
    fatal = unrecovered(ledger.turns, set(refused))
    for turn in refused:
        if turn in fatal and turn.why_no_previous:
            yield replace(_broken_chain(turn, turn.why_no_previous), turn=turn)


def _may_have_expired(turn: Turn) -> bool:
    if turn.why_no_previous in ("disconnected", "evicted"):
        return True
    return turn.why_no_previous == "unknown" and not turn.fields["previous_response_id"].startswith(_OTHER_ID_PREFIXES)


def _broken_chain(turn: Turn, reason: Unavailable) -> Defect:
    response_id = turn.fields["previous_response_id"]
    why, fix = _BROKEN_CHAINS[reason]
    response = brief(response_id)
    if turn.previous and turn.previous.turn:
        response += f" from turn {turn.previous.turn.number}"
    return Defect(
        what=f"turn {turn.number} sends previous_response_id {response}, which {why}",
        api_error=previous_response_not_found(response_id, quoted=reason != "item"),
        fix=fix,
        cause=(reason, turn.thread),
    )


def _stands_alone(reasoning: Entry) -> bool:
    """Whether the server can read a reasoning item without having stored it."""
    if reasoning.item.get("encrypted_content"):
        return True
    # Servers of open models give reasoning as plain `content`, where OpenAI would have encrypted it.
    came_plain = reasoning.issued is not None and not reasoning.issued.item.get("encrypted_content")
    return came_plain and bool(reasoning.item.get("content"))


def _unstored_item(turn: Turn, entry: Entry, why: str) -> Defect:
    if entry.by_reference:
        what = f"an item_reference to {brief(entry.id)}"
        fix = "send the whole item, or leave `store` on."
    else:
        what = f"reasoning {brief(entry.id)} without encrypted_content"
        fix = "send the item back with its `encrypted_content`, or leave `store` on."
        if entry.issued and not entry.issued.item.get("encrypted_content"):
            fix = f'ask for include=["reasoning.encrypted_content"], and {fix}'
    message = f"Item with id '{entry.id}' not found."
    if entry.issued:
        message += (
            " Items are not persisted when `store` is set to false. Try again with `store` set to true, or remove this "
            "item from your input."
        )
    return Defect(
        what=f"turn {turn.number} sends {what}, {why}",
        api_error=ApiError(message, status=404, quoted=entry.issued is not None),
        fix=fix,
        cause=("item", turn.thread),
    )


@rule("rejected", on="turn")
def duplicate_item(turn: Turn) -> Iterator[Defect]:
    """One item id is in the context twice.

    Inherited items count, so the usual cause is to send the history again along with `previous_response_id` or a
    conversation. The other is to append `response.output` once for each call instead of once for each response.

    An id that the server itself gave out twice, as a mock or a scrubbed recording may, is not reported.
    """
    for entry in turn.new:
        twin = entry.twin
        if not twin or entry.route != "input":
            continue
        if entry.issued and entry.issued.id_reused:
            continue
        if twin.length <= turn.inherited.length:
            through = "the conversation" if turn.conversation else "previous_response_id"
            evidence = f"{place(entry)} is already inherited through {through}"
            fix = f"with {through}, send only what is new: the outputs, or the next message."
        else:
            evidence = f"{place(twin)} and {place(entry)} have the same id"
            fix = "append response.output once for each response, not once for each call."
        explains: list[Subject[object]] = [RepeatedId(entry.id), ResentItems(turn)]
        if entry.origin:
            explains.append(OpenCall(entry.origin))
        yield Defect(
            what=f"turn {turn.number} sends {noun(entry)} ({brief(entry.id)}) a second time",
            evidence=[evidence],
            api_error=ApiError(
                f"Duplicate item found with id {entry.id}. Remove duplicate items from your input and try again."
            ),
            fix=fix,
            tool=tool_of(entry),
            call_id=entry.key,
            cause=turn.thread,
            subject=RepeatedId(entry.id),
            explains=explains,
        )


@rule("advice", on="turn")
def dropped_instructions(turn: Turn) -> Iterator[Defect]:
    """A request with `previous_response_id` leaves out the `instructions` of the one before.

    `instructions` are not inherited, and the API says nothing: the model just goes on without them, usually in the
    very turn that writes the answer. Pass them with every request. To go on without any, pass `instructions=""`.
    """
    before = turn.previous.turn if turn.previous else None
    if not before or turn.fields.get("instructions") is not None or turn.fields.get("prompt"):
        return
    lost = text_at(before.fields, "instructions")
    if lost and not any(is_instruction(entry) for entry in turn.new):
        yield Defect(
            what=f"turn {turn.number} has no instructions, and doesn't inherit those of turn {before.number}",
            evidence=[f"turn {before.number}  instructions  {brief(lost)}"],
            fix="pass `instructions` with every request; previous_response_id doesn't carry them.",
            cause=lost,
            gist="instructions",  # Their text may differ from test to test, while the mistake is one.
        )
