"""A reply answers the request that the model saw."""

from collections.abc import Iterator

from callsheet._ledger import RawHistory
from callsheet._rules.rule import Defect, rule
from callsheet._text import counted


@rule("advice", on="history")
def stale_recording(history: RawHistory, ended: bool) -> Iterator[Defect]:
    """A reply was recorded for another request, and [`accept`](editing.md) has kept it.

    The test still shows that the app handles that reply. It no longer shows what the model makes of the app's prompt.
    Deny the rule on a main branch, so that each edit is recorded before it is merged. That doesn't stop `accept`.
    """
    count = sum(exchange.reply.is_stale for exchange in history.exchanges)
    if count:
        first = next((turn for turn in history.ledger.turns if turn.reply and turn.reply.is_stale), None)
        since = f", from turn {first.number} on" if first else ""
        yield Defect(
            what=f"the model never saw {counted(count, 'request')} of this recording{since}",
            evidence=["The request was edited and accepted, and its reply is the one that the old request got."],
            fix="record it again, with a key: pytest --callsheet=record",
            turn=first,
        )
