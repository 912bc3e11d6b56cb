"""The usual way for handlers to run, in which no rule on them has anything to find."""

from callsheet._json import parse_or
from callsheet._ledger.ledger import Ledger
from callsheet._ledger.records import Issued
from callsheet._observed import HandlerRun, Observed
from callsheet._wire.items import arguments_of, name_of, text_of_output


def are_plain(ledger: Ledger, observed: Observed) -> bool:
    """Whether the watched calls and the runs pair off in order, with no value changed on the way in or out."""
    runs = iter(observed.runs)
    watched_tools = observed.watched_tools
    for turn in ledger.turns:
        for call in turn.response.calls if turn.response else ():
            tool = name_of(call.item)
            if tool not in watched_tools:
                continue
            run = next(runs, None)
            if run is None or run.began != turn.exchange + 1 or tool not in run.handler.tools:
                return False
            if not _has_the_values_of(call, run):
                return False
    return next(runs, None) is None


def _has_the_values_of(call: Issued, run: HandlerRun) -> bool:
    if call.output is None or run.arguments != arguments_of(call.item):
        return False
    sent = text_of_output(call.output.item)
    return bool(parse_or(sent, default=sent) == run.result)
