"""Ids that are the same in every run."""

from itertools import count

from callsheet._ledger import Entry


class Ids:
    def __init__(self) -> None:
        self._numbers = count(1)

    def new(self, prefix: str, context: Entry | None = None) -> str:
        """One that `context` doesn't hold: it may have items from an earlier simulation."""
        while True:
            made = f"{prefix}_sim{next(self._numbers):04}"
            is_taken = context is not None and (context.with_id(made) or context.latest(made))
            if not is_taken:
                return made
