"""The entries of a script that wait for their own requests."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from callsheet._simulator.offer import Offer
from callsheet._simulator.parts import Picker

P = TypeVar("P", bound=Picker)


def fits(picker: Picker, offer: Offer, job: str | None) -> bool:
    if picker.job is not None and picker.job != job:
        return False
    if picker.outputs is not None and picker.outputs != offer.output_count:
        return False
    return (picker.on is None or offer.holds(picker.on)) and not any(map(offer.holds, picker.unless))


@dataclass(eq=False)
class _Entry(Generic[P]):
    picker: P
    fitting_requests: int = 0


class Waiting(Generic[P]):
    def __init__(self) -> None:
        self._entries: list[_Entry[P]] = []

    @property
    def pickers(self) -> list[P]:
        return [entry.picker for entry in self._entries]

    def add(self, picker: P) -> None:
        self._entries.append(_Entry(picker))

    def take_for(self, offer: Offer, job: str | None) -> P | None:
        """The first that is due at this request."""
        due = None
        for entry in self._entries:
            if fits(entry.picker, offer, job):
                entry.fitting_requests += 1
                if due is None and entry.fitting_requests > entry.picker.skip:
                    due = entry
        if due is None:
            return None
        self._entries.remove(due)
        return due.picker
