"""Finds the few recorded requests that are worth comparing with a sent one, however many the cassette holds.

A request with a redacted or ignored value is not identical to its recording, and trying each in turn would cost the
square of their number. But the two share nearly all their words, and few others share the rare ones.
"""

import re
from collections import defaultdict
from collections.abc import Mapping

from callsheet._exchange import Request
from callsheet._json import Json, compact

_WORD = re.compile(r"\w+")
_LONGEST_TEXT = 2**14


class Shortlist:
    def __init__(self, recorded: Mapping[int, Request]) -> None:
        self._known_words: dict[int, tuple[Json, frozenset[str]]] = {}
        self._words = {index: self._words_of(request) for index, request in recorded.items()}
        self._holders: dict[str, set[int]] = defaultdict(set)
        for index, words in self._words.items():
            for word in words:
                self._holders[word].add(index)

    def remove(self, index: int) -> None:
        for word in self._words.pop(index):
            self._holders[word].remove(index)

    def for_request(self, sent: Request, recorded_words: Mapping[str, str]) -> list[int]:
        """A guess, in the recorded order. What it leaves out may still match."""
        words = (recorded_words.get(word, word) for word in self._words_of(sent))
        holders = [found for word in words if (found := self._holders.get(word))]
        holders.sort(key=len)
        narrowed = holders[0] if holders else set()
        for others in holders[1:]:
            narrowed = (narrowed & others) or narrowed
        return sorted(narrowed)

    def _words_of(self, request: Request) -> frozenset[str]:
        values = list(request.fields.values()) if isinstance(request.fields, dict) else [request.fields]
        if request.input_list:
            values.append(request.input_list.item)
        raw = (request.raw or b"")[:_LONGEST_TEXT].decode(errors="ignore")
        return frozenset(_WORD.findall(f"{request.url} {raw}")).union(*map(self._words_in, values))

    def _words_in(self, value: Json) -> frozenset[str]:
        if isinstance(value, list) and value and isinstance(value[-1], dict):
            value = value[-1]  # A list of messages grows with each request, and its newest tells them apart.
        if id(value) not in self._known_words:
            # Holding `value` keeps its id its own.
            self._known_words[id(value)] = value, frozenset(_WORD.findall(compact(value)[:_LONGEST_TEXT]))
        return self._known_words[id(value)][1]
