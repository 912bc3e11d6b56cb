"""The texts that match some patterns and miss others, by length."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import chain, cycle, islice
from threading import Lock
from typing import NamedTuple

from callsheet._schema.patterns.derivatives import TRUE, Behind, Clause, Stepper, TooManySteps, behind
from callsheet._schema.patterns.syntax import ANY_CHAR, Char, parse
from callsheet._schema.text import ALPHABET

_MAX_STEPS = 300_000
_BEYOND_THE_ALPHABET = re.compile(r"\\[upxcvfb0]|[^ -~]")


class _Arrival(NamedTuple):
    """One way into a state. They sort with the simplest characters first."""

    rank: int
    origin: int
    characters: str


class Language:
    """An automaton that is unrolled on demand: layer n holds the states that n characters can reach.

    A text is spelled backwards from an accepting state, so no choice can lead to a dead end.
    """

    def __init__(self, wanted: tuple[str, ...], unwanted: tuple[str, ...]) -> None:
        self.gave_up = False
        """Longer texts may exist, but finding them would take too long."""
        self._stepper = Stepper(_MAX_STEPS)
        self._symbols = _partition(char for source in wanted + unwanted for char in parse(source).chars)
        self._states: list[tuple[Clause, Behind]] = []
        self._numbers: dict[tuple[Clause, Behind], int] = {}
        self._accepting: set[int] = set()
        self._successors: dict[int, set[int]] = {}
        self._arrivals: dict[int, list[_Arrival]] = defaultdict(list)
        self._following: dict[frozenset[int], frozenset[int]] = {}
        self._layers: list[frozenset[int]] = []
        self._lock = Lock()
        try:
            formula = TRUE
            for source in wanted:
                formula = self._stepper.both(formula, self._stepper.start(parse(source).tree))
            for source in unwanted:
                formula = self._stepper.both(formula, self._stepper.negate(self._stepper.start(parse(source).tree)))
            self._layers.append(frozenset(self._number(clause, "start") for clause in formula))
        except TooManySteps:
            self.gave_up = True
            self._layers.append(frozenset())

    def lengths(self, low: int, high: int) -> Iterator[int]:
        """The lengths from `low` to `high` that some text has, in order."""
        for length in range(low, high + 1):
            layer = self._layer(length)
            if not layer:
                return
            if not layer.isdisjoint(self._accepting):
                yield length

    def spell(self, length: int, noise: bytes) -> str:
        """A text of one of `lengths`. Lower bytes of `noise` give simpler characters."""
        ends = sorted(self._layer(length) & self._accepting)
        if not any(noise):
            return self._simplest(length, ends)
        picks = cycle(noise)
        state = ends[next(picks) % len(ends)]
        chars = []
        for layer in reversed(self._layers[:length]):
            arrivals = sorted(arrival for arrival in self._arrivals[state] if arrival.origin in layer)
            _, state, characters = arrivals[next(picks) % len(arrivals)]
            chars.append(characters[next(picks) % len(characters)])
        return "".join(reversed(chars))

    def _simplest(self, length: int, ends: list[int]) -> str:
        states = set(ends)
        chars = []
        for layer in reversed(self._layers[:length]):
            arrivals = [arrival for state in states for arrival in self._arrivals[state] if arrival.origin in layer]
            best = min(arrivals)
            states = {arrival.origin for arrival in arrivals if arrival.rank == best.rank}
            chars.append(best.characters[0])
        return "".join(reversed(chars))

    def _layer(self, length: int) -> frozenset[int]:
        with self._lock:
            while len(self._layers) <= length:
                last = self._layers[-1]
                if not last:
                    break  # No text is this long, so none is longer.
                try:
                    if last not in self._following:
                        self._stepper.spend(len(last))
                        self._following[last] = frozenset(chain.from_iterable(map(self._expand, sorted(last))))
                    self._layers.append(self._following[last])
                except TooManySteps:
                    self.gave_up = True
                    self._layers.append(frozenset())
            return self._layers[min(length, len(self._layers) - 1)]

    def _expand(self, state: int) -> set[int]:
        if state not in self._successors:
            clause, before = self._states[state]
            self._successors[state] = set()
            for rank, (symbol, members) in enumerate(self._symbols.items()):
                for remains in sorted(self._stepper.step(frozenset({clause}), before, symbol), key=sorted):
                    successor = self._number(remains, behind(symbol))
                    self._successors[state].add(successor)
                    self._arrivals[successor].append(_Arrival(rank, state, members))
        return self._successors[state]

    def _number(self, clause: Clause, before: Behind) -> int:
        state = (clause, before)
        if state not in self._numbers:
            self._numbers[state] = len(self._states)
            self._states.append(state)
            if self._stepper.step(frozenset({clause}), before, None):
                self._accepting.add(self._numbers[state])
        return self._numbers[state]


language = lru_cache(maxsize=256)(Language)


def _partition(chars: Iterable[Char]) -> dict[frozenset[Char], str]:
    """Characters, simplest first, grouped by which of `chars` match them."""
    distinct = list(dict.fromkeys([ANY_CHAR, *chars]))
    alphabet = dict.fromkeys(chain(ALPHABET, *map(_rare_members, distinct)))
    members = {}
    for char in distinct:
        regex = char.regex()
        members[char] = {character for character in alphabet if regex.find(character)}
    groups: dict[frozenset[Char], str] = defaultdict(str)
    for character in alphabet:
        matching = frozenset(char for char in distinct if character in members[char])
        groups[matching] += character
    return groups


@lru_cache(maxsize=1024)
def _rare_members(char: Char) -> str:
    """A few characters that `char` matches and that the usual alphabet may lack."""
    if len(char.source) == 1:
        return char.source
    if not _BEYOND_THE_ALPHABET.search(char.source):
        return ""
    return "".join(islice(_members(char), 24))


def _members(char: Char) -> Iterator[str]:
    blocks, encoded_blocks = _all_characters()
    # The scan is block by block, since regress lists every match before it returns the first.
    for block, encoded in zip(blocks, encoded_blocks, strict=True):
        for match in char.regex().find_iter(block) or ():
            yield encoded[match.range()].decode()  # regress counts in bytes.


@cache
def _all_characters() -> tuple[list[str], list[bytes]]:
    """Nearly all of Unicode in blocks, as text and as UTF-8. Controls and unassigned planes come last."""
    spans = [(0xA1, 0x800), (0x800, 0xD800), (0xF900, 0x20000), (0, 0xA1), (0xE000, 0xF900), (0x20000, 0x110000)]
    blocks = ["".join(map(chr, range(*span))) for span in spans]
    return blocks, [block.encode() for block in blocks]
