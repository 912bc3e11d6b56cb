"""A handler runs once for each whole call, and for no other."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from itertools import pairwise
from math import inf

from callsheet._json import Json, fingerprint, text_at
from callsheet._ledger import Asked, Attribution, RawHistory, Turn
from callsheet._observed import HandlerRun
from callsheet._rules.handlers.evidence import declared_arguments, ran, turn_from
from callsheet._rules.rule import Defect, rule
from callsheet._rules.wording import allowance, label, when
from callsheet._text import brief
from callsheet._values import folded, values_in
from callsheet._wire.items import payload_of
from callsheet._wire.outputs import invites_a_retry


@rule("broken", on="history", only_in_fuzzers=True)
def repeated_run(history: RawHistory, ended: bool) -> Iterator[Defect]:
    """A handler returned twice for one call, with equal arguments, from one line of the loop.

    Whatever the tool does is done twice, and the model hears of it once. The usual causes are a retry that wraps the
    tools together with the request, and a loop that runs a call from its stream and again from the finished response.
    Allow the rule for a tool that is harmless to repeat.

    Not reported: trying again after the handler raised, or at once after a result that is an error, empty or
    pending; the app's own calls of a handler; a second run from another line; and a second run, with no
    request in between, of a function that only computes a value and is not named after the tool. Only a
    [watched handler](watching-handlers.md) shows this.
    """
    runs = history.observed.runs
    if not history.has_unpaired_runs or len({run.given for run in runs}) == len(runs):
        return
    attribution = history.attribution
    for alike in _alike_runs(history):
        calls = list(dict.fromkeys(call for run in alike for call in attribution.calls_of[run]))
        if not calls or len(alike) <= len(calls) or len(alike) <= _most_runs_due(alike, calls, attribution):
            continue
        call = max(calls, key=lambda each: len(attribution.shown_with[each.issued]))
        yield Defect(
            what=f"{brief(alike[0].handler.name)} ran again for {label(call.issued)}, after it had returned",
            evidence=[f"{when(call.issued)}  model called   {label(call.issued)}", *map(ran, alike[-2:])],
            fix="keep each result by its call_id, and retry only the request. If the tool is harmless to repeat:",
            example=allowance("repeated-run", call.tool),
            tool=call.tool,
            call_id=call.issued.key,
            cause=call.tool,
            turn=turn_from(alike[-1].began, history),
        )


def successful_runs(runs: list[HandlerRun]) -> list[HandlerRun]:
    """Those that returned, less each that invited a retry, and got one with no request in between."""
    by_arguments: dict[Hashable, list[HandlerRun]] = defaultdict(list)
    for run in runs:
        by_arguments[_sameness(run)].append(run)
    retried = {
        run
        for alike in by_arguments.values()
        for run, following in pairwise(alike)
        if (run.began, run.message) == (following.began, following.message)
        and (run.found_nothing or invites_a_retry(run.result))
    }
    return [run for run in runs if run.ending == "returned" and run not in retried]


def _sameness(run: HandlerRun) -> Hashable:
    return run.handler, run.site, run.objects, fingerprint(run.arguments)


def _alike_runs(history: RawHistory) -> list[list[HandlerRun]]:
    groups: dict[Hashable, list[HandlerRun]] = defaultdict(list)
    for run in successful_runs(list(history.attribution.calls_of)):
        alike = groups[_sameness(run)]
        if not alike or not (_may_only_help(run, alike[-1]) or _may_refresh_a_screen(run, alike[0], history)):
            alike.append(run)
    return [alike for alike in groups.values() if len(alike) > 1]


def _may_only_help(run: HandlerRun, before: HandlerRun) -> bool:
    """A retry shows even in a function that has no effect, since a request comes between its runs."""
    return run.handler.may_be_a_helper and run.began == before.began


def _may_refresh_a_screen(run: HandlerRun, first: HandlerRun, history: RawHistory) -> bool:
    """Whether another part of the app used the loop's dispatcher, once the model was done with the call."""
    if run.callers == first.callers:
        return False
    calls = history.attribution.calls_of[run]
    if any(call.was_open_at(run.began) for call in calls):
        return False
    replies = (turn.response for turn in history.ledger.turns if first.began <= turn.exchange < run.began)
    return any(response and response.status == "completed" for response in replies)


def _most_runs_due(alike: list[HandlerRun], matched: list[Asked], attribution: Attribution) -> float:
    """How many such runs a sound app might have made. Every doubt counts in the app's favour."""
    run = alike[-1]
    if all(call.runs[0].site != run.site for call in matched):
        return inf  # Another line served these calls, so this one may refresh a screen.
    has_other_sites = any(other.handler is run.handler and other.site != run.site for other in attribution.calls_of)

    due: float = 0
    for call in attribution.calls:
        if call.turn.exchange >= run.began:
            break
        if call.tool in run.handler.tools:
            due += 0 if _was_served_otherwise(call, run) else _runs_due_to(call, run)
        elif has_other_sites or _may_be_for(call, run):
            due += 1
    return due


def _may_be_for(call: Asked, run: HandlerRun) -> bool:
    """A handler may also serve another tool than those that we know of, or run as a part of one."""
    return not call.values.isdisjoint(run.given) or not (call.values or call.runs)


def _was_served_otherwise(call: Asked, run: HandlerRun) -> bool:
    return not call.values <= run.given and any(call.values <= other.given for other in call.runs)


def _runs_due_to(call: Asked, run: HandlerRun) -> float:
    """One, unless the loop may spread the call over many runs: by a list, a count, or a text that it splits."""
    kept_back = Counter(values_in(call.arguments)) - Counter(values_in(run.arguments))
    if kept_back and _holds_a_list(call.arguments):
        return inf
    for value in kept_back:
        is_a_count = value.isdecimal() and value not in ("0", "1")
        if is_a_count or any(part and part in value for part in run.given):
            return inf
    return 1


def _holds_a_list(data: Json) -> bool:
    if isinstance(data, dict):
        return any(map(_holds_a_list, data.values()))
    return isinstance(data, list) and (len(data) > 1 or any(map(_holds_a_list, data)))


@rule("broken", on="history", only_in_fuzzers=True)
def ran_cut_call(history: RawHistory, ended: bool) -> Iterator[Defect]:
    """A handler ran for a call whose arguments never arrived whole.

    The limit on output tokens, or a lost connection, can cut a call short. An app that falls back to `{}`, or closes
    the JSON itself, then runs the tool with its defaults or with half a value: `"amount": 10` for `1000`. Run a call
    only if its status is `completed`.

    Not reported: a whole call in a response that was cut after it; a tool that has no arguments to lose; and a handler
    that is given the call itself, or its JSON as text, and so can refuse it. Only a
    [watched handler](watching-handlers.md) shows this.
    """
    if not history.has_unpaired_runs:
        return
    attribution = history.attribution
    for call in attribution.calls:
        if not call.is_cut or declared_arguments(call.turn, call.tool) == {}:
            continue
        runs = [run for run in _runs_left_unexplained(call, history) if not _can_see_the_cut(run, call)]
        if runs:
            received = brief(payload_of(call.issued.item) or "")
            yield Defect(
                what=f"{brief(runs[0].handler.name)} ran for {label(call.issued)}, whose arguments were cut short",
                evidence=[f"{when(call.issued)}  model began    {brief(call.tool)}({received}", ran(runs[0])],
                fix='run a call only if its status is "completed". Drop one that is not, or answer it with an error.',
                tool=call.tool,
                call_id=call.issued.key,
                cause=call.tool,
                turn=call.turn,
            )


def _can_see_the_cut(run: HandlerRun, cut: Asked) -> bool:
    broken_json = text_at(cut.issued.item, "arguments")
    return run.has_the_call or bool(broken_json and folded(broken_json) in run.given)


def _runs_left_unexplained(cut: Asked, history: RawHistory) -> list[HandlerRun]:
    """Those between the cut and the next request, for which no whole call can account."""
    attribution = history.attribution
    moment = cut.turn.exchange + 1
    runs = [
        run
        for run in attribution.runs_for(cut)
        if _latest_turn(run, history) is cut.turn and all(call.is_cut for call in attribution.calls_of[run])
    ]
    whole = [call for call in attribution.calls if not call.is_cut and call.was_open_at(moment)]
    if not all(_has_a_run_of_its_own(call) for call in whole):
        return []
    return runs


def _has_a_run_of_its_own(call: Asked) -> bool:
    return any(call.values <= run.given for run in call.runs)


def _latest_turn(run: HandlerRun, history: RawHistory) -> Turn | None:
    return next((turn for turn in reversed(history.ledger.turns) if turn.exchange < run.began), None)
