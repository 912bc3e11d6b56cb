"""What an app should carry from one request to the next, though the API doesn't insist."""

from collections.abc import Iterator
from itertools import pairwise

from callsheet._json import object_at, text_at
from callsheet._ledger import Entry, Issued, Ledger, Turn
from callsheet._rules.loop.agents import calls_a_handoff, is_another_agent, tool_names
from callsheet._rules.loop.lines import Rewrite, Succession, has_failed, last_question, rewrite_of, successions_of
from callsheet._rules.loop.prompts import (
    as_read,
    content_as_text,
    format_as_text,
    is_answer,
    is_question,
)
from callsheet._rules.rule import Defect, rule
from callsheet._rules.subjects import ChangedPrompt, ResentItems
from callsheet._rules.wording import label, name_or_type, place, sent, when
from callsheet._text import brief, listed
from callsheet._wire.items import REDACTED, name_of, payload_of


@rule("advice", on="run")
def forgotten_call(ledger: Ledger, ended: bool) -> Iterator[Defect]:
    """An answered call vanishes from the history while earlier items stay, so the model may make it again.

    The model still reads the user's request, but not that it was carried out. That costs a second look-up, or a second
    refund. The usual causes are a chat that keeps only the words of each answer, and a retry that starts the question
    over after an error. Allow the rule for a tool that is harmless to repeat.

    Not reported: a call that goes together with its question, one that a summary or a compaction item replaces, one
    whose tool is no longer on offer, and one that is shed after the input was too long.
    """
    latest_before = {turn: earlier for earlier, turn in pairwise(ledger.turns)}
    for before, turn, resent in successions_of(ledger):
        if resent is not before.context and not _quotes_a_side_request(turn, latest_before[turn], before):
            fix = "keep each call and its output in the history, or put a summary in their place:"
            yield from _forgotten(before, turn, resent, fix, example="history += response.output + outputs")
    for failed, turn, resent in _restarts(ledger):
        fix = "after an error, keep the calls and outputs so far in the history. Don't start the question over."
        yield from _forgotten(failed, turn, resent, fix)


def _quotes_a_side_request(turn: Turn, latest: Turn, before: Turn) -> bool:
    """Whether the app has just had the model write a summary. It may read just like the one that it replaces."""
    if latest is before or not latest.response or latest.response.calls:
        return False
    messages = [issued.item for issued in latest.response.output if issued.role == "message"]
    summary = content_as_text(messages[-1].get("content")) if messages else ""
    return bool(summary) and any(summary in as_read(entry).text for entry in turn.context.entries() if not entry.issued)


def _was_too_long(turn: Turn) -> bool:
    """Then the app must shed some of its history."""
    error = object_at(turn.reply.body, "error") if turn.reply else {}
    return error.get("code") == "context_length_exceeded"


def _restarts(ledger: Ledger) -> Iterator[Succession]:
    """From each failed turn that was never tried again to the next turn, if that has less of the history."""
    failures = [(turn, after) for turn, after in pairwise(ledger.turns) if has_failed(turn) and not _was_too_long(turn)]
    if not failures:
        return
    last_to_follow = {turn.follows: turn for turn in ledger.turns}
    for failed, after in failures:
        if last_to_follow[failed.follows] is not failed or (failed.response and failed.response.continued_by):
            continue
        resent = _less_a_new_question(after.context, last_question(failed.context))
        if resent.length < failed.context.length:
            yield Succession(failed, after, resent)


def _less_a_new_question(context: Entry, old_question: Entry | None) -> Entry:
    if context.parent and old_question and is_question(context) and as_read(context) != as_read(old_question):
        return context.parent
    return context


def _forgotten(before: Turn, turn: Turn, resent: Entry, fix: str, example: str | None = None) -> Iterator[Defect]:
    rewrite = rewrite_of(before.context, resent)
    if not rewrite:
        return
    calls = _vanished_calls(rewrite, turn)
    if not calls or _may_hold_a_summary(rewrite, turn, resent) or is_another_agent(before, turn, rewrite):
        return
    on_offer = tool_names(turn)
    for call in calls:
        name = name_of(call.item)
        if name in on_offer:
            yield Defect(
                what=f"turn {turn.number} no longer holds {label(call)} and its output, but still holds the question",
                evidence=[f"turn {before.number}  you sent        {name}({brief(payload_of(call.item))})", sent(turn)],
                fix=fix,
                example=example,
                tool=name,
                call_id=call.key,
                cause=name,
                subject=ChangedPrompt(turn),
                turn=turn,
            )


def _vanished_calls(rewrite: Rewrite, turn: Turn) -> list[Entry]:
    """The answered calls that are gone, though the user's message that led to them is not."""
    kept = set(map(as_read, rewrite.new))
    kept_origins = {entry.origin for entry in rewrite.new if entry.origin}
    question_stays = last_question(rewrite.old[0].parent or rewrite.old[0]) is not None
    calls = []
    for entry in rewrite.old:
        if is_question(entry):
            question_stays = as_read(entry) in kept
        if not entry.call or turn.context.latest(entry.key or ""):
            continue
        if entry.origin in kept_origins or as_read(entry.call) in kept:
            continue  # It has another call_id now.
        if question_stays:
            calls.append(entry.call)
    return calls


def _may_hold_a_summary(rewrite: Rewrite, turn: Turn, resent: Entry) -> bool:
    """Whether the turn has a gap, or a message that is neither old, nor the model's, nor the user's next one."""
    latest = turn.context.entries(resent.length)
    if any(entry.gap is entry for entry in latest):
        return True
    old = set(map(as_read, rewrite.old))
    if any(entry.role == "message" and as_read(entry) not in old for entry in rewrite.new):
        return True
    by_app = [entry for entry in latest if entry.role == "message" and not is_answer(entry)]
    return len(by_app) > 1 or not all(map(is_question, by_app))


@rule("advice", on="turn")
def reused_call_id(turn: Turn) -> Iterator[Defect]:
    """Two different calls in one request have the same `call_id`.

    Only the `call_id` ties an output to its call, so the model may take one call's result for the other's. Some
    servers refuse the request; what OpenAI does is not known. The usual cause is an app that numbers the calls itself,
    and starts again in each turn. A few compatible servers do the same, and then the app must make the ids unique.
    """
    for call in turn.new:
        if call.role != "call" or not call.earlier or call.twin or REDACTED in (call.key or ""):
            continue
        first = call.earlier.call if call.earlier.role == "output" else call.earlier
        if not first or _is_same_call(first, call):
            continue
        fix = "send each call back under the `call_id` that the model gave it."
        if call.origin and call.origin.key == call.key:
            fix = "the server gave this `call_id` twice. Add the response's id to it, in the call and in its output."
        yield Defect(
            what=f"turn {turn.number} sends two calls with the call_id {brief(call.key)}",
            evidence=[
                f"{place(each)}  {brief(name_of(each.item))}({brief(payload_of(each.item))})" for each in (first, call)
            ],
            fix=fix,
            tool=name_of(call.item),
            call_id=call.key,
            cause=fix,
            subject=ResentItems(turn),
        )


def _is_same_call(first: Entry, second: Entry) -> bool:
    """Whether one call was sent twice, which other rules report."""
    if first.origin and second.origin and first.origin is not second.origin:
        return False
    return as_read(first) == as_read(second)


@rule("advice", on="run")
def dropped_phase(ledger: Ledger, ended: bool) -> Iterator[Defect]:
    """An assistant message is sent back without its `phase`.

    Newer models mark each message as `commentary` or `final_answer`. Without the mark, the model takes its own "Let me
    look" for an answer, and may stop early. The usual cause is an app that rebuilds items from the fields it knows.

    Not reported: a final answer that is sent back as bare text with no id, and a message that goes to another model.
    """
    commentary: dict[str, Issued] = {}  # By text, for messages that come back without their ids.
    for turn in ledger.turns:
        for entry in turn.new:
            if not is_answer(entry) or entry.item.get("phase"):
                continue
            issued = entry.issued
            if not issued and commentary:
                issued = commentary.get(as_read(entry).text)
            if issued and _needs_its_phase(issued, turn):
                yield Defect(
                    what=f"turn {turn.number} sends the message from {when(issued)} back without its phase",
                    evidence=[
                        f'{when(issued)}  model returned  phase="{brief(issued.item["phase"])}"',
                        f"turn {turn.number}  {place(entry)} has no phase: {brief(as_read(entry).text)}",
                    ],
                    fix="send the model's items back as they came, or copy `phase` into each message that you rebuild:",
                    example='{"role": "assistant", "content": ..., "phase": item.phase}',
                    turn=turn,
                )
        if turn.response:
            _note_commentary(turn.response.output, commentary)


def _note_commentary(output: list[Issued], commentary: dict[str, Issued]) -> None:
    for issued in output:
        if issued.item.get("phase") == "commentary":
            commentary[content_as_text(issued.item.get("content"))] = issued
        elif commentary and issued.role == "message":
            commentary.pop(content_as_text(issued.item.get("content")), None)


def _needs_its_phase(issued: Issued, turn: Turn) -> bool:
    asked = issued.response.turn
    if not asked or issued.id_reused or not text_at(issued.item, "phase"):
        return False
    return asked.fields.get("model") == turn.fields.get("model")


@rule("advice", on="turn")
def dropped_tools(turn: Turn) -> Iterator[Defect]:
    """A request sends outputs, but no longer offers any tools.

    `tools` are not inherited, not even with `previous_response_id`. The model can't make the next call that the task
    needs, or try a failed one again, so it answers with what it has. Pass them with every request. To force an answer,
    keep them and pass `tool_choice="none"`, which also keeps the prompt cache.

    Not reported: a loop that keeps its tools for some rounds and withdraws them in the last, and a request that has a
    stored `prompt`, another agent's instructions, a new `text.format`, `tool_choice="none"`, or a message after its
    outputs.
    """
    if turn.fields.get("tools") or not turn.answers:
        return
    asked = turn.answers[-1][0].response.turn
    if not asked or not asked.fields.get("tools") or turn.tools() or _withdraws_on_purpose(asked, turn):
        return
    names = [brief(name_or_type(tool)) for tool in asked.tools()]
    yield Defect(
        what=f"turn {turn.number} answers {label(turn.answers[-1][1])} but offers no tools",
        evidence=[f"turn {asked.number}  tools  {listed(names)}", f"turn {turn.number}  tools  (none)"],
        fix='pass `tools` with every request. To force an answer, keep them and pass tool_choice="none".',
        tool=name_of(turn.answers[-1][0].item),
        explains=[ChangedPrompt(turn)],
    )


def _withdraws_on_purpose(asked: Turn, turn: Turn) -> bool:
    if asked.answers or turn.fields.get("prompt") or turn.fields.get("tool_choice") == "none":
        return True
    if turn.context.role == "message":
        return True  # The outputs are followed by something like "Now answer."
    if format_as_text(turn.fields) not in ("", format_as_text(asked.fields)):
        return True
    if turn.previous and turn.fields.get("instructions") is None and not calls_a_handoff(asked):
        return False  # It has forgotten its instructions too, and is not another agent for that.
    return is_another_agent(asked, turn, rewrite_of(asked.context, turn.context))
