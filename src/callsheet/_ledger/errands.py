"""The record of a request that is no turn, but that the API may refuse."""

from dataclasses import dataclass

from callsheet._exchange import Request
from callsheet._ledger.records import Turn
from callsheet._wire.endpoints import Endpoint


@dataclass(frozen=True, slots=True, eq=False, repr=False, kw_only=True)
class Errand:
    """A request that is no turn, but hands the server items: to compact them, or to add them to a conversation."""

    exchange: int
    """The index of its exchange in the history."""
    after_turn: int
    """The number of the last turn before it, or 0."""
    endpoint: Endpoint
    request: Request
    as_turn: Turn | None
    """For compaction, the request resolved as a turn would be. Its `number` means nothing."""
