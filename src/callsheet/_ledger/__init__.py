"""What the server knows at each turn. The rules and the simulated model share it, so that they can't disagree."""

from callsheet._ledger.context import Entry
from callsheet._ledger.ledger import Ledger
from callsheet._ledger.raw_history import RawHistory
from callsheet._ledger.turn import Issued, Response, Turn

__all__ = ["Entry", "Issued", "Ledger", "RawHistory", "Response", "Turn"]
