"""What becomes of a history that the server has compacted."""

from bisect import bisect_right
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from callsheet._json import JsonObject, list_at, text_at
from callsheet._ledger import Entry, Ledger, Response, Turn
from callsheet._rules.loop.agents import is_another_agent
from callsheet._rules.loop.lines import Succession, has_failed, last_question, rewrite_of, successions_of
from callsheet._rules.loop.prompts import as_read, content_as_text, is_answer, is_question
from callsheet._rules.rule import Defect, rule
from callsheet._rules.subjects import ChangedPrompt
from callsheet._rules.wording import sent
from callsheet._text import brief

# How many turns after a compaction are looked at, for the one that goes on from it.
_MOST_TURNS_SEARCHED = 16


class _Compaction(NamedTuple):
    item: JsonObject
    request: Turn
    """The request whose context was compacted. For the endpoint, it is none of the ledger's turns."""
    response: Response

    @property
    def is_by_endpoint(self) -> bool:
        return self.response.turn is None

    @property
    def was_asked_for(self) -> bool:
        """Otherwise the server did it by itself, at a threshold."""
        return self.is_by_endpoint or self.request.context.type == "compaction_trigger"


@rule("broken", on="run", only_in_fuzzers=True)
def dropped_compaction(ledger: Ledger, ended: bool) -> Iterator[Defect]:
    """The history was compacted, and the compaction item is not carried on.

    The item holds all that the model is to remember. An app that lets go of the old history, and then filters the item
    out as a type that it doesn't know, goes on with no memory and no error. This holds for all three ways to compact:
    a `compaction_trigger` item, a threshold in `context_management`, and `POST /responses/compact`.

    Not reported: an app that ignores the item but keeps its history or a summary of its own, and one that goes on by
    `previous_response_id` or in a conversation. A new conversation straight after a `compaction_trigger` can't be told
    from this defect, so an app that starts one allows the rule.
    """
    compactions = _compactions(ledger)
    if not compactions:
        return
    successions = {succession.turn: succession for succession in successions_of(ledger)}
    carried = {_seal_of(entry.item) for turn in ledger.turns for entry in turn.new if entry.role == "compaction"}
    for compaction in compactions:
        if _seal_of(compaction.item) in carried:
            continue
        turn = _turn_that_lost(compaction, ledger.turns, successions, ended)
        if turn:
            yield _defect(compaction, turn)


def _compactions(ledger: Ledger) -> list[_Compaction]:
    """In the order of the run."""
    requests = [errand.as_turn for errand in ledger.errands if errand.as_turn]
    compactions = []
    for response in reversed(ledger.responses):
        if response.turn:
            # The requests to the endpoint that are left after this turn have failed.
            while requests and requests[-1].exchange > response.turn.exchange:
                requests.pop()
            request = None if has_failed(response.turn) else response.turn
        elif response.body.get("object") == "response":
            continue  # It followed on steering.
        else:
            request = requests.pop() if requests else None
        items = [item for item in list_at(response.body, "output") if text_at(item, "type") == "compaction"]
        if request and items:
            compactions.append(_Compaction(items[-1], request, response))
    return compactions[::-1]


def _seal_of(item: JsonObject) -> str | None:
    return text_at(item, "encrypted_content") or text_at(item, "id")


def _turn_that_lost(
    compaction: _Compaction, turns: list[Turn], successions: dict[Turn, Succession], ended: bool
) -> Turn | None:
    """The turn that goes on with neither the compaction item nor the history, unless a later one has either."""
    start = bisect_right(turns, compaction.request.exchange, key=attrgetter("exchange"))
    agent = _turn_of_the_agent(compaction.request, turns[start - 1 : start], successions)
    lost = None
    for turn in turns[start : start + _MOST_TURNS_SEARCHED]:
        succession = successions.get(turn)
        if turn.context.gap or _keeps_history(compaction, turn, succession):
            return None
        if lost or (agent and is_another_agent(agent, turn)):
            continue
        goes_on = _is_in_line(compaction, succession) if succession else ended and _may_go_on(compaction, turn)
        if goes_on and not _has_own_summary(compaction, turn):
            lost = turn
    return lost


def _turn_of_the_agent(compacted: Turn, latest: list[Turn], successions: dict[Turn, Succession]) -> Turn | None:
    """A request to compact may leave out the agent's tools and instructions. The turn before it has them."""
    if compacted.fields.get("tools"):
        return compacted
    if compacted in successions:
        return successions[compacted].before
    return next((turn for turn in latest if turn is not compacted), None)


def _is_in_line(compaction: _Compaction, succession: Succession) -> bool:
    """Whether a turn follows the response that compacted, or the last one that was compacted."""
    if succession.before is compaction.request:
        return True
    asked, compacted = last_question(succession.before.context), last_question(compaction.request.context)
    if not compaction.was_asked_for or not asked or not compacted:
        return False
    return succession.before.exchange < compaction.request.exchange and as_read(asked) == as_read(compacted)


def _may_go_on(compaction: _Compaction, turn: Turn) -> bool:
    """Whether a turn that holds nothing of the model's goes on from a compaction, and is no new conversation."""
    if not compaction.was_asked_for:
        return False
    held = [entry for entry in turn.context.entries() if is_question(entry)]
    retained = [item for item in list_at(compaction.response.body, "output") if text_at(item, "role") == "user"]
    if {entry.id for entry in held if entry.id} & {text_at(item, "id") for item in retained}:
        return True

    held_texts = {as_read(entry).text for entry in held}
    if retained and held_texts.isdisjoint(content_as_text(item.get("content")) for item in retained):
        return False
    # With no new question, this is the same run again.
    return not held_texts <= {as_read(entry).text for entry in compaction.request.context.entries()}


def _keeps_history(compaction: _Compaction, turn: Turn, succession: Succession | None) -> bool:
    """Whether a turn still has any of what the model did about the first question that was compacted."""
    compacted = compaction.request.context
    if succession and succession.before is compaction.request and not rewrite_of(compacted, succession.resent):
        return True
    opening = _opening_of(compacted)
    if not opening:
        return True
    held = {as_read(entry) for entry in turn.context.entries() if not _is_from(compaction.response, entry)}
    return any(as_read(entry) in held for entry in opening)


def _opening_of(context: Entry) -> list[Entry]:
    """The model's calls and messages for its first question. If it has made none yet, the user's messages."""
    questions: list[Entry] = []
    by_model: list[Entry] = []
    for entry in context.entries():
        if is_question(entry):
            if by_model:
                break
            questions.append(entry)
        elif entry.role == "call" or is_answer(entry):
            by_model.append(entry)
    return by_model or questions


def _is_from(response: Response, entry: Entry) -> bool:
    issued = entry.origin or entry.issued
    return issued is not None and issued.response is response and not is_question(entry)


def _has_own_summary(compaction: _Compaction, turn: Turn) -> bool:
    """Whether the turn has a message that is neither old, nor the model's, nor the user's next one."""
    known = {as_read(entry) for entry in compaction.request.context.entries()}
    said = {content_as_text(issued.item.get("content")) for issued in compaction.response.output}
    unknown = [
        entry
        for entry in turn.context.entries()
        if entry.role == "message" and as_read(entry) not in known and as_read(entry).text not in said
    ]
    return len(unknown) > 1 or not all(map(is_question, unknown))


def _defect(compaction: _Compaction, turn: Turn) -> Defect:
    source = "POST /responses/compact" if compaction.is_by_endpoint else f"turn {compaction.request.number}"
    return Defect(
        what=f"turn {turn.number} has neither the compaction item from {source} nor the history that it replaces",
        evidence=[f"{source}  returned  compaction ({brief(compaction.item.get('id') or 'no id')})", sent(turn)],
        fix="keep every item of the output, whatever its type:",
        example="history = [*compacted.output, next_message]"
        if compaction.was_asked_for
        else "history += response.output",
        cause=compaction.was_asked_for,
        explains=[ChangedPrompt(turn)],
        turn=turn,
    )
