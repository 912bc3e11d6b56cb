"""The usual way for handlers to run: once for each call, in order, with its arguments."""

from callsheet._ledger.ledger import Ledger
from callsheet._ledger.records import Entry, Issued
from callsheet._observed import HandlerRun, Observed
from callsheet._wire.items import arguments_of, name_of

Outputs = dict[HandlerRun, Entry]
"""For each run, the output that answers its call."""


def pair_off(ledger: Ledger, observed: Observed) -> Outputs | None:
    """None unless each call of a watched tool has its run and its output, and no run is left over."""
    outputs = {}
    runs = iter(observed.runs)
    for turn in ledger.turns:
        for call in turn.response.calls if turn.response else ():
            tool = name_of(call.item)
            if tool not in observed.watched_tools:
                continue
            run = next(runs, None)
            if run is None or run.began != turn.exchange + 1 or tool not in run.handler.tools:
                return None
            if call.output is None or not _has_the_arguments_of(call, run):
                return None
            outputs[run] = call.output
    return outputs if len(outputs) == len(observed.runs) else None


def _has_the_arguments_of(call: Issued, run: HandlerRun) -> bool:
    """It may have more, such as its defaults."""
    arguments = arguments_of(call.item)
    return isinstance(arguments, dict) and arguments.items() <= run.arguments.items()
