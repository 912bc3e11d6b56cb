"""A call is run, and sent back, as the model made it."""

from collections import Counter
from collections.abc import Iterator

from callsheet._json import Json, object_at, parse_or
from callsheet._ledger import Asked, Attribution, Entry, Issued, RawHistory, Turn
from callsheet._observed import Habits, HandlerRun
from callsheet._rules.handlers.evidence import as_written, declared_arguments, may_be_respelt, ran
from callsheet._rules.handlers.running import successful_runs
from callsheet._rules.rule import Defect, rule
from callsheet._rules.wording import label, when, with_article
from callsheet._text import brief
from callsheet._values import values_in
from callsheet._wire.items import REDACTED, arguments_of, name_of, payload_of

_BLANK = frozenset({"", "0", "false"})
_SHORTEST_EXCERPT = 40
"""An app may keep only the start of long arguments, to save tokens."""
_MOST_SIBLINGS = 64

_TAKE_IT_WHOLE = (
    "take each call whole from `response.output` or from `response.output_item.done`. If you gather deltas, keep them "
    "apart by `item_id`, and don't add the finished arguments to them."
)


@rule("broken", on="history", only_in_fuzzers=True)
def changed_call(history: RawHistory, ended: bool) -> Iterator[Defect]:
    """A call is run, or first sent back, as another kind, or with arguments that are garbled, emptied or another's.

    The tool then does something that the model never asked for, or the model reads that it asked for something else.
    The usual causes are a stream whose deltas are gathered in one buffer or added twice, a call kept as it was first
    announced, and a closure that binds the loop's variable late.

    Not reported: reformatting, filling in defaults, redaction and repair, and any change to a call in a later request
    than the one that answers it. What is sent back shows in a cassette too. What is run needs a
    [watched handler](watching-handlers.md).
    """
    habits = history.observed.habits
    for turn in history.ledger.turns:
        for issued, output in turn.answers:
            sent = output.call
            if sent is not None and sent.item is not issued.item:
                yield from _changes_on_the_wire(issued, sent, turn, habits)
    if history.has_unpaired_runs:
        for call in history.attribution.calls:
            if call.values and call.issued.output and not call.runs:
                yield from _changes_in_the_run(call, history)


def _changes_on_the_wire(issued: Issued, sent: Entry, turn: Turn, habits: Habits) -> Iterator[Defect]:
    fix = _TAKE_IT_WHOLE
    change: str | None
    if sent.type != issued.item.get("type"):
        change = f"as {with_article(brief(sent.type))}, though it was {with_article(brief(issued.item.get('type')))}"
        fix = "send each item of `response.output` back as it came, and answer it with an output of its own kind."
    elif payload_of(sent.item) == payload_of(issued.item):
        return
    else:
        change = _change_of_arguments(issued, sent, habits)
    if change is None:
        return
    yield Defect(
        what=f"turn {turn.number} sends {label(issued)} back {change}",
        evidence=[
            f"{when(issued)}  model called   {as_written(issued.item)}",
            f"turn {turn.number}  you sent       {as_written(sent.item)}",
        ],
        fix=fix,
        tool=name_of(issued.item),
        call_id=issued.key,
        cause=issued,
        turn=turn,
    )


def _change_of_arguments(issued: Issued, sent: Entry, habits: Habits) -> str | None:
    made, resent = payload_of(issued.item), payload_of(sent.item)
    if not isinstance(made, str) or not isinstance(resent, str) or REDACTED in made + resent:
        return None
    original, changed = arguments_of(issued.item), arguments_of(sent.item)
    is_json = "arguments" in issued.item
    if issued.response.status != "completed" or (is_json and not isinstance(original, dict)):
        return None  # Anything that the app makes of a broken call is a repair.

    if not resent.strip() or changed == {}:
        is_emptied = bool(_chosen_values(original, _schemas_of(issued)))
        is_redacted = changed == {} and _may_redact(name_of(issued.item), habits)
        return "with its arguments emptied" if is_emptied and not is_redacted else None
    siblings = [call for call in issued.response.calls[:_MOST_SIBLINGS] if call is not issued]
    for sibling in siblings:
        if arguments_of(sibling.item) == changed and _is_anothers(original, changed, habits):
            return f"with the arguments of {label(sibling)}"
    if is_json and not isinstance(changed, dict) and _is_garbled(made, resent, siblings):
        return "with its arguments garbled"
    if not is_json and made.strip() and resent == made * 2:
        return "with its input doubled"
    return None


def _may_redact(tool: str, habits: Habits) -> bool:
    """A slip in reading calls would befall every tool, so to blank just some is a choice."""
    return bool(habits.resent_tools) and tool not in habits.resent_tools


def resent_tools_in(history: RawHistory) -> set[str]:
    tools = set()
    for turn in history.ledger.turns:
        for issued, output in turn.answers:
            sent = output.call
            if sent is None or sent.route != "input" or sent.by_reference:
                continue  # The app did not spell this call out.
            if arguments_of(sent.item):
                tools.add(name_of(issued.item))
    return tools


def _is_garbled(made: str, resent: str, siblings: list[Issued]) -> bool:
    """Whether text that is no JSON object is made of the response's own pieces. A mask brings characters of its own."""
    if parse_or(resent) == made:
        return True  # It was encoded twice.
    if len(resent) >= _SHORTEST_EXCERPT and made.startswith(resent.rstrip(".")):
        return False
    pieces = made + "".join(str(payload_of(sibling.item)) for sibling in siblings)
    return set(resent) <= set(pieces) and any(mark in resent for mark in '{}"') and not _is_masked(made, resent)


def _is_masked(made: str, resent: str) -> bool:
    """Whether it keeps the start and the end, and has something else between them that is no piece of the call."""
    is_framed = resent[:2] == made[:2] and resent.endswith("}")
    return is_framed and resent.count(made[:2]) == made.count(made[:2]) and not _is_within(resent, made)


def _is_within(part: str, whole: str) -> bool:
    """Whether `part` is `whole` with some characters left out."""
    rest = iter(whole)
    return all(character in rest for character in part)


def _is_anothers(original: Json, changed: Json, habits: Habits) -> bool:
    own, other = frozenset(values_in(original)), frozenset(values_in(changed))
    if not own - other or may_be_respelt(own, other):
        return False
    return not all(map(habits.may_have_made, other - own))


def _schemas_of(issued: Issued) -> Json:
    turn = issued.response.turn
    return declared_arguments(turn, name_of(issued.item)) if turn else None


def _chosen_values(arguments: Json, schemas: Json) -> set[str]:
    """Those that are neither blank, nor a default, nor under a name that the tool doesn't have."""
    if isinstance(arguments, dict) and schemas is not None:
        arguments = [
            value
            for name, value in arguments.items()
            if name in schemas and value != object_at(schemas, name).get("default")
        ]
    return set(values_in(arguments)) - _BLANK


def _changes_in_the_run(call: Asked, history: RawHistory) -> Iterator[Defect]:
    """For a call whose values reached no run of its handler."""
    attribution = history.attribution
    runs = attribution.runs_for(call)
    is_unrepaired = all(_has_just_the_arguments(run, attribution.calls_of[run]) for run in runs)
    doubled = {value * 2 for value in call.values if len(value) > 1}
    for run in runs:
        served = attribution.calls_of[run]
        fix = _TAKE_IT_WHOLE
        if _has_emptied(run, call, attribution) and not _may_be_a_repair(call, history.observed.habits):
            change = "with none of its arguments"
        elif not served and not doubled.isdisjoint(run.given):
            change = "with its arguments doubled"
        elif is_unrepaired and _is_a_spare_run(run, served, runs, call, history.observed.habits):
            change = f"with the arguments of {label(served[0].issued)}"
            fix = "give each job its own call, as with `functools.partial`. A closure reads the loop's variable late."
        else:
            continue
        yield Defect(
            what=f"{brief(run.handler.name)} ran for {label(call.issued)} {change}",
            evidence=[f"{when(call.issued)}  model called   {as_written(call.issued.item)}", ran(run)],
            fix=fix,
            tool=call.tool,
            call_id=call.issued.key,
            cause=call.issued,
            turn=call.turn,
        )
        return


def _has_emptied(run: HandlerRun, call: Asked, attribution: Attribution) -> bool:
    return run.is_at_defaults and not attribution.calls_of[run] and bool(chosen_values_of(call))


def _may_be_a_repair(call: Asked, habits: Habits) -> bool:
    """An app that passes other values on has a reason to drop these, unless another call got in their way."""
    if chosen_values_of(call) <= habits.dropped_values:
        return True
    return habits.passes_arguments_on and len(call.issued.response.calls) == 1


def dropped_values_in(history: RawHistory) -> set[str]:
    """Those of each call that came alone, and ran with its handler's defaults."""
    attribution = history.attribution
    unserved = [call for call in attribution.calls if not call.runs and len(call.issued.response.calls) == 1]
    emptied = [
        call for call in unserved if any(_has_emptied(run, call, attribution) for run in attribution.runs_for(call))
    ]
    return {value for call in emptied for value in chosen_values_of(call)}


def chosen_values_of(call: Asked) -> set[str]:
    return _chosen_values(call.arguments, _schemas_of(call.issued))


def _has_just_the_arguments(run: HandlerRun, served: list[Asked]) -> bool:
    return bool(served) and not Counter(values_in(served[0].arguments)) - Counter(values_in(run.arguments))


def _is_a_spare_run(run: HandlerRun, served: list[Asked], runs: list[HandlerRun], call: Asked, habits: Habits) -> bool:
    """Whether more runs had just the arguments of other calls than there are such calls."""
    other = served[0]
    alike = [each for each in successful_runs(runs) if each.arguments == run.arguments and each.objects == run.objects]
    due = sum(each.was_open_at(run.began) for each in served)
    return len(alike) > due and _is_anothers(call.arguments, other.arguments, habits)
