"""Which values of a handler's result an output shows."""

import re
from collections.abc import Iterable, Iterator
from typing import TypeVar

from callsheet._json import escaped, parse_or
from callsheet._ledger import Entry
from callsheet._observed import HandlerRun
from callsheet._values import values_in
from callsheet._wire.items import text_of_output

_NEIGHBOURS = 32
"""At least this many calls on either side of one may have lent it their result."""
_SHORTEST_PART = 4
"""A value that is this long counts as shown even inside a word."""


class Output:
    """What the app sent for a call, with what that call's runs gave."""

    def __init__(self, entry: Entry, runs: list[HandlerRun]) -> None:
        self.text = text_of_output(entry.item)
        self.runs = runs
        self.results = [run.result for run in runs if run.ending != "raised"]
        self.result = frozenset(values_in(self.results))

        is_prose = self.text[:1].isalpha()
        parsed = self.text if is_prose else parse_or(self.text, default=self.text)
        self._sent = frozenset(values_in(parsed))
        self._as_one_text = "\0".join([*self._sent, self.text.casefold()])
        self.is_plainly_its_own = parsed in self.results or (bool(self.result) and self.result <= self._sent)

    def shows_a_foreign_one(self, values: Iterable[str]) -> bool:
        text = self._as_one_text
        has_escapes = "\\" in text
        for value in values:
            is_mentioned = value in text or (has_escapes and escaped(value) in text)
            if is_mentioned and value not in self.result and self.shows(value):
                return True
        return False

    def shows(self, value: str) -> bool:
        """Whether the output holds a value whole, and not as a part of a word or a number."""
        if value in self._sent:
            return True
        spellings = (value, escaped(value))
        found = (spelling for spelling in spellings if spelling in self._as_one_text)
        return any(re.search(rf"(?<![\w.]){re.escape(each)}(?!\.?\w)", self._as_one_text) for each in found)

    def hints_at(self, value: str) -> bool:
        return self.shows(value) or (len(value) >= _SHORTEST_PART and value in self._as_one_text)


AnyOutput = TypeVar("AnyOutput", bound=Output)


def showing_foreign_values(outputs: list[AnyOutput]) -> Iterator[tuple[AnyOutput, list[AnyOutput]]]:
    """Each that shows a value which only another's result has, with those that may have lent it."""
    for start in range(0, len(outputs), _NEIGHBOURS):
        neighbours = outputs[max(start - _NEIGHBOURS, 0) : start + 2 * _NEIGHBOURS]
        their_values = {value for other in neighbours for value in other.result}
        for output in outputs[start : start + _NEIGHBOURS]:
            if output.is_plainly_its_own or None in output.results:
                continue
            if output.shows_a_foreign_one(their_values):
                yield output, neighbours
