"""The usual way for handlers to run: once for each call, with its arguments, before the next request."""

from collections import defaultdict

from callsheet._json import Json, JsonObject, plainly_parsed
from callsheet._ledger.ledger import Ledger
from callsheet._ledger.records import Entry
from callsheet._observed import HandlerRun, Observed
from callsheet._values import values_in
from callsheet._wire.items import arguments_of, name_of

Outputs = dict[HandlerRun, Entry]
"""For each run, the output that answers its call."""


def pair_off(ledger: Ledger, observed: Observed) -> Outputs | None:
    """None unless each call of a watched tool has its run and its output, and no run is left over."""
    runs_after: dict[int, list[HandlerRun]] = defaultdict(list)
    for each in observed.runs:
        runs_after[each.began - 1].append(each)

    outputs = {}
    for turn in ledger.turns:
        for call in turn.response.calls if turn.response else ():
            tool = name_of(call.item)
            if tool not in observed.watched_tools:
                continue
            arguments = _arguments_of(call.item)
            if call.output is None or not isinstance(arguments, dict):
                return None
            run = _run_for(tool, arguments, runs_after[turn.exchange])
            if run is None:
                return None
            runs_after[turn.exchange].remove(run)
            outputs[run] = call.output
    return outputs if len(outputs) == len(observed.runs) else None


def _arguments_of(call: JsonObject) -> Json:
    """If the rough reading is wrong, no run has those values, and the rules take the long way."""
    text = call.get("arguments")
    return plainly_parsed(text) if isinstance(text, str) else arguments_of(call)


def _run_for(tool: str, arguments: JsonObject, runs: list[HandlerRun]) -> HandlerRun | None:
    """The first that was given these, by name or else by value. It may have more, such as its defaults."""
    for run in runs:
        if tool in run.handler.tools and arguments.items() <= run.arguments.items():
            return run
    values = values_in(arguments)
    for run in runs:
        if tool in run.handler.tools and run.given.issuperset(values):
            return run
    return None
