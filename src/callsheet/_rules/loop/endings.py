"""How a run ends, or fails to."""

import re
from collections.abc import Hashable, Iterator
from functools import cache

from callsheet._json import parse_or, text_at
from callsheet._ledger import Issued, Ledger, RawHistory, Response, Turn
from callsheet._observed import Observed
from callsheet._python_source import sketch
from callsheet._rules.loop.agents import calls_a_handoff
from callsheet._rules.loop.final_tools import ends_in_a_final_tool
from callsheet._rules.loop.prompts import is_question
from callsheet._rules.rule import Defect, Rule, rule
from callsheet._rules.subjects import UnansweredCall
from callsheet._rules.wording import allowance, answered, called, label, place, tool_of, with_article
from callsheet._text import brief
from callsheet._wire.items import ANSWERED_BY, must_be_answered, name_of, text_of
from callsheet._wire.websocket import is_streamed

_WORD = re.compile(r"[\w-]{6,}")
_NOT_JSON = object()


@rule("broken", on="history")
def unanswered_call(history: RawHistory, ended: bool) -> Iterator[Defect]:
    """The run ends, or starts over, with a completed call that never got an output.

    The model asked for something and never heard back. The usual causes are a loop that runs one round only, one that
    stops at the first text, and one that leaves some of the calls out of its history.

    Some apps mean to: they use a call to extract data, or pause for approval. Allow the rule for that tool, as in
    `allow=["unanswered-call:extract"]`.

    A run may end in a final tool, which carries a structured answer. That is one with a name such as `final_result`,
    one whose description says that it ends the conversation, or one that is named like a class while `tool_choice`
    forces a call. Neither that call nor those beside it are reported.

    Not reported: calls in a response that was cut short, a call with broken JSON that the app drops before it asks
    again, calls to `async` tools, calls quoted in a summary of the history, a stop at a computer call's safety check,
    a handoff (`transfer_to_...`) after which another agent takes over, the calls of a user's message that a fault hit,
    and those of a request that the app sent twice, if it went on with the other response.
    Equal requests from worker threads count as such twins even where they arrive one by one.
    """
    ledger = history.ledger
    quoted_words = cache(lambda: _words_in_summaries(ledger))  # Few runs need these two.
    twins = cache(lambda: _Twins(history))
    for position, turn in enumerate(ledger.turns):
        response = turn.response
        if not response or response.status != "completed":
            continue
        if not ended and not response.continued_by:
            continue  # The app may yet answer.
        unanswered = [call for call in response.calls if not call.output and _is_owed(call)]
        if unanswered and _asks_again(ledger, position):
            unanswered = [call for call in unanswered if not _is_unreadable(call)]
        if not unanswered or _was_handed_off(ledger, position) or _stops_at_a_safety_check(response, unanswered):
            continue
        if history.observed.is_in_a_spoilt_message(turn.exchange) or ends_in_a_final_tool(response):
            continue
        if _awaits_the_user(turn, unanswered, history.observed) or twins().has_lost_to_a_twin(turn):
            continue

        evidence = called(unanswered[0])
        ending = "the run never sends"
        if response.continued_by:
            evidence.append(answered(response.continued_by, response))
            ending = f"turn {response.continued_by.number} goes on without"
        for call in unanswered:
            if call.key in quoted_words():
                continue
            name = name_of(call.item)
            output_type = ANSWERED_BY[call.item["type"]]
            yield Defect(
                what=f"{ending} an output for {brief(name)} (call_id {brief(call.key)}), called in turn {turn.number}",
                evidence=evidence,
                fix=f"send {with_article(output_type)} for every call, and ask again until a response has no calls. "
                "If the app means to stop at this call:",
                example=allowance("unanswered-call", name),
                tool=name,
                call_id=call.key,
                cause=call,
                subject=UnansweredCall(call),
                turn=turn,
            )


class _Twins:
    """An app may send one request several times and keep one response, as where it hedges against a slow server."""

    def __init__(self, history: RawHistory) -> None:
        self._observed = history.observed
        self._kept = {_request_of(turn): turn for turn in history.ledger.turns if self._may_have_been_kept(turn)}

    def has_lost_to_a_twin(self, turn: Turn) -> bool:
        kept = self._kept.get(_request_of(turn))
        if kept is None or kept.response is None or turn.response is None:
            return False
        # A slow twin may arrive after the app has gone on. Where requests come one by one, that is another run.
        came_in_time = all(turn.exchange < call.answered_in for call in kept.response.calls)
        was_passed_over = not any(call.output for call in turn.response.calls)
        return was_passed_over and (came_in_time or self._observed.may_hedge)

    def _may_have_been_kept(self, turn: Turn) -> bool:
        response = turn.response
        if response is None or response.status != "completed":
            return False
        if response.calls:
            return all(call.output for call in response.calls)
        return self._observed.may_hedge  # To ask again until no call comes is to ignore calls.


def _request_of(turn: Turn) -> Hashable:
    """Equal requests in one history share their values."""
    return id(turn.request.fields), turn.request.input_list


def _is_owed(call: Issued) -> bool:
    return must_be_answered(call.item) and call.item.get("status") != "incomplete"


def _asks_again(ledger: Ledger, position: int) -> bool:
    """Whether the next turn sends the history once more, with no new question."""
    following = ledger.turns[position + 1 : position + 2]
    return any(turn.response and not any(map(is_question, turn.new)) for turn in following)


def _is_unreadable(call: Issued) -> bool:
    """An app may drop such a call and ask again, as it may one that was cut short."""
    arguments = text_at(call.item, "arguments")
    return bool(arguments) and parse_or(arguments or "", default=_NOT_JSON) is _NOT_JSON


def _awaits_the_user(turn: Turn, unanswered: list[Issued], observed: Observed) -> bool:
    """Whether the conversation ended where the app would have asked for approval."""
    if not observed.messages or turn.exchange < observed.messages[-1].began:
        return False
    ran_since = {tool for run in observed.runs if run.began > turn.exchange for tool in run.handler.tools}
    return any(name_of(call.item) in observed.habits.deferred_tools - ran_since for call in unanswered)


def _stops_at_a_safety_check(response: Response, unanswered: list[Issued]) -> bool:
    """To answer such a call is to accept its risk, so an app that declines can only stop."""
    return not response.continued_by and any(call.item.get("pending_safety_checks") for call in unanswered)


def _was_handed_off(ledger: Ledger, position: int) -> bool:
    """Whether another agent took over. A handoff's filter may keep all calls and outputs from that agent.

    `position` is that of the turn that called, in `ledger.turns`.
    """
    turn = ledger.turns[position]
    if not calls_a_handoff(turn):
        return False
    later_positions = range(position + 1, len(ledger.turns))
    return any(_agent_of(ledger.turns[later]) != _agent_of(turn) for later in later_positions)


def _agent_of(turn: Turn) -> tuple[object, object]:
    return turn.fields.get("instructions"), turn.fields.get("tools")


def _words_in_summaries(ledger: Ledger) -> set[str]:
    """The words in the messages that neither the user nor the model wrote. A summary of the history is one."""
    words: set[str] = set()
    already_read = set()
    for turn in ledger.turns:
        for entry in turn.new:
            is_by_app = entry.role == "message" and entry.item.get("role") != "user" and not entry.issued
            if is_by_app and id(entry.item) not in already_read:
                already_read.add(id(entry.item))
                words.update(_WORD.findall(text_of(entry.item.get("content"))))
    return words


@unanswered_call.also(on="turn")
def _output_without_call_id(turn: Turn) -> Iterator[Defect]:
    for output in turn.new:
        if output.call and output.type.endswith("_call_output") and output.item.get("call_id") is None:
            if output.type == "local_shell_call_output" and "id" in output.item:
                continue  # This kind names its call in `id`.
            yield Defect(
                what=f"turn {turn.number} sends an output with no call_id, so nothing ties it to {label(output.call)}",
                evidence=[*called(output.origin), f"turn {turn.number}  {place(output)} has no call_id"],
                fix="copy the call's `call_id` into its output:",
                example=sketch({"type": output.type, "call_id": output.key, ...: ...}),
                tool=tool_of(output),
                call_id=output.key,
                cause=("no call_id", turn.thread),
            )


@rule("broken", on="run", only_in_fuzzers=True)
def unfinished_response(ledger: Ledger, ended: bool) -> Iterator[Defect]:
    """The run ends on a queued response that it never polled.

    With `background=True` the API answers at once, with the status `queued` and no output. An app that takes this for
    the answer shows the user an empty text, while the model works on, and is paid for, unseen. Poll the response,
    stream it or cancel it.

    An app that hears of the result by webhook, or fetches it in a later run, allows the rule.
    """
    for turn in ledger.turns if ended else ():
        if turn.response and _is_as_first_queued(turn, turn.response):
            yield Defect(
                what=f"the run never polls the response to turn {turn.number}, which is still {turn.response.status}",
                evidence=[
                    f"turn {turn.number}  background=True  the API returned {brief(turn.response.id)}, unfinished"
                ],
                fix='ask again while the status is "queued" or "in_progress", with a pause and a deadline:',
                example="response = client.responses.retrieve(response.id)",
                turn=turn,
            )


def _is_as_first_queued(turn: Turn, response: Response) -> bool:
    if response.status not in ("queued", "in_progress") or response.continued_by or response.was_fetched:
        return False
    return turn.fields.get("background") is True and not is_streamed(turn.fields)


# Only a simulated model calls for as long as the app asks, so the detector is in `_simulator/runaway.py`.
runaway_loop = Rule(
    "runaway-loop",
    "broken",
    "The app goes on asking, with no new user message, far past any sane cap.\n\n"
    "A model can call tools for ever, and one that is forced by `tool_choice` on every turn must. Cap the number of\n"
    'rounds, and go back to `tool_choice="auto"` after the forced call.\n\n'
    "Only a simulation reports this: after 120 requests for one user message, or 512 where a script has calls for\n"
    "them, as under `endless-calls`. It also reports 4,000 polls of one background response that never finishes.",
)

# Only the simulator knows the script, so the detector is there.
unplayed_script = Rule(
    "unplayed-script",
    "advice",
    "`simulate` ended with turns of its script left.\n\n"
    "The app stopped asking sooner than the script's author expected, so the test never showed what the app does with\n"
    "the turns that are left. Find out why it stopped, or take those turns out of the script.\n\n"
    "It also names a part that was passed over, such as `Expired()` at a request with no `previous_response_id`,\n"
    "and a function in `handlers` that never ran for the script's calls.\n\n"
    "Only a simulation reports this.",
)
