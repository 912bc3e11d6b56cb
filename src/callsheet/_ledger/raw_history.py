"""The exchanges of a run, with the ledger that follows from them."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from callsheet._exchange import RawExchange
from callsheet._json import count_at
from callsheet._ledger.attribution import Attribution
from callsheet._ledger.ledger import Ledger
from callsheet._ledger.paired_runs import Outputs, pair_off
from callsheet._observed import NOTHING_OBSERVED, Observed


class Tokens(NamedTuple):
    input: int
    output: int
    total: int


class RawHistory:
    """What the rules judge and the reports print. Users see it through a `History`, which gives copies."""

    def __init__(
        self,
        exchanges: Iterable[RawExchange] = (),
        *,
        omniscient: bool = False,
        ledger: Ledger | None = None,
        observed: Observed = NOTHING_OBSERVED,
    ) -> None:
        """Give a `ledger` only if it has taken in just these exchanges. `omniscient` is as for `Ledger`."""
        self.exchanges = tuple(exchanges)
        self.omniscient = omniscient
        self.observed = observed
        self._ledger = ledger

    @property
    def ledger(self) -> Ledger:
        if self._ledger is None:
            self._ledger = Ledger.of(self.exchanges, omniscient=self.omniscient)
        return self._ledger

    @cached_property
    def attribution(self) -> Attribution:
        return Attribution(self.ledger, self.observed)

    @cached_property
    def paired_runs(self) -> Outputs | None:
        """Where they pair off, the rules seldom need `attribution`, which is a large part of what watching costs."""
        return pair_off(self.ledger, self.observed)

    @property
    def has_unpaired_runs(self) -> bool:
        return bool(self.observed.runs) and self.paired_runs is None

    @property
    def turn_count(self) -> int:
        return max((turn.number for turn in self.ledger.turns), default=0)

    @property
    def call_count(self) -> int:
        return sum(len(turn.response.calls) for turn in self.ledger.turns if turn.response)

    @property
    def tokens(self) -> Tokens:
        """Each response counts once, however often it was fetched."""
        sent = 0
        received = 0
        total = 0
        for response in self.ledger.responses:
            usage = response.usage
            if usage is None:
                continue
            tokens_in = count_at(usage, "input_tokens") or 0
            tokens_out = count_at(usage, "output_tokens") or 0
            sent += tokens_in
            received += tokens_out
            # Some compatible servers give no total.
            total += count_at(usage, "total_tokens") or (tokens_in + tokens_out)
        return Tokens(sent, received, total)
