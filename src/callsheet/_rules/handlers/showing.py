"""Which values of a handler's result an output shows."""

import re
from collections.abc import Iterator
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
_AFTER_A_GAP = re.compile(r"(?<![\w.])")
_BEFORE_A_GAP = re.compile(r"(?!\.?\w)")


class Output:
    """What the app sent for a call, with what that call's runs gave."""

    def __init__(self, entry: Entry, runs: list[HandlerRun]) -> None:
        self.text = text = text_of_output(entry.item)
        self.runs = runs
        self.results = results = [run.result for run in runs if run.ending != "raised"]
        self.result = frozenset(values_in(results))

        self._as_one_text = text.casefold()
        if is_prose(text):
            self._sent = {self._as_one_text.strip()}
            is_a_result = text in results
        else:
            parsed = parse_or(text, default=text)
            self._sent = set(values_in(parsed))
            self._as_one_text = "\0".join([*self._sent, self._as_one_text])
            is_a_result = parsed in results
        self.is_plainly_its_own = is_a_result or (bool(self.result) and self.result <= self._sent)

    def shows_a_foreign_one(self, values: set[str]) -> bool:
        text = self._as_one_text
        foreign = values - self.result
        mentioned = foreign if "\\" in text else filter(text.__contains__, foreign)
        return any(map(self.shows, mentioned))

    def shows(self, value: str) -> bool:
        """Whether the output holds a value whole, and not as a part of a word or a number."""
        if value in self._sent:
            return True
        text = self._as_one_text
        return _stands_alone_in(text, value) or ("\\" in text and _stands_alone_in(text, escaped(value)))

    def hints_at(self, value: str) -> bool:
        return self.shows(value) or (len(value) >= _SHORTEST_PART and value in self._as_one_text)


def _stands_alone_in(text: str, value: str) -> bool:
    """A pattern that held the value would have to be compiled for each."""
    start = text.find(value)
    while start >= 0:
        if _AFTER_A_GAP.match(text, start) and _BEFORE_A_GAP.match(text, start + len(value)):
            return True
        start = text.find(value, start + 1)
    return False


def is_prose(text: str) -> bool:
    return text[:1].isalpha()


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
