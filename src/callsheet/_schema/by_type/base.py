"""What every generator can do."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count, takewhile
from typing import NamedTuple

from callsheet._json import Json
from callsheet._schema.choices import Choices
from callsheet._schema.limits import MAX_VALUE_SIZE
from callsheet._schema.subschema import Subschema
from callsheet._schema.values import identity, size_of


class Sample(NamedTuple):
    """A value, with its size as `size_of` counts it. A value past the limit of size may be left unbuilt, as None."""

    value: Json
    size: int


@dataclass(frozen=True)
class Tour:
    """The state of one walk over a schema's boundaries."""

    thorough: bool = False
    """Also visit values that are on no bound, but often break code."""
    references: int = 0
    """How many `$ref`s led here."""
    visits: Counter[object] = field(default_factory=Counter)
    """How often each referenced generator has been toured. The key "repeats" counts all tours after a first."""
    varied: set[tuple[str, "ValueGenerator"]] | None = None
    """The properties whose edges an earlier branch of this union has visited. None lets each branch visit its own."""


class ValueGenerator(ABC):
    """Builds a set of values. `depth` is how many levels of arrays and objects may still be opened.

    Every method but `least` and `is_usable` needs `least(depth)` to have found a value.
    Values may share parts: copy before changing.
    """

    def __init__(self) -> None:
        self._least: dict[int, Sample | None] = {}

    def least(self, depth: int) -> Sample | None:
        """The simplest value, or None where there is none."""
        if depth not in self._least:
            self._least[depth] = self._find_least(depth)
        return self._least[depth]

    def is_usable(self, depth: int) -> bool:
        """Whether it has a value that is within the limit of size."""
        sample = self.least(depth)
        return sample is not None and sample.size <= MAX_VALUE_SIZE

    def simplest(self, depth: int) -> Json:
        sample = self.least(depth)
        assert sample
        return sample.value

    def typical(self, depth: int, levels: int = 3) -> Json:
        """A plain value that is not empty, since a handler may turn an empty one away at once.

        Only the outer `levels` of arrays and objects are filled. Below them it is the simplest value.
        """
        return self.simplest(depth)

    @abstractmethod
    def _find_least(self, depth: int) -> Sample | None: ...

    @abstractmethod
    def draw(self, choices: Choices, depth: int) -> Json:
        """One value, with every decision taken from `choices`."""

    @abstractmethod
    def edges(self, tour: Tour, depth: int) -> Iterable[Json]:
        """Values that between them reach every branch and bound."""

    def simpler(self, value: Json, depth: int, *, cautious: bool) -> Iterable[Json]:
        """Candidates to shrink `value` to, boldest first. Not all are valid. `edits.smaller` explains `cautious`."""
        return ()

    def children(self) -> Iterable["ValueGenerator"]:
        """The generators that this one is made of."""
        return ()

    def series(self, depth: int) -> Iterable[Json]:
        """Plain values in order, as far as the generator can count them off."""
        return [self.simplest(depth)]

    def distinct(self, depth: int) -> Iterator[Json]:
        """Different values, simple ones first, until no more turn up."""
        seen: set[Hashable] = set()
        misses = 0
        drawn = (self.draw(Choices(seed), depth) for seed in count(1))
        for value in chain(self.series(depth), drawn):
            key = identity(value)
            if key not in seen:
                seen.add(key)
                misses = 0
                yield value
                continue
            # The more values have been seen, the longer it takes to come upon one of the last few.
            misses += 1
            if misses > 50 + 10 * min(len(seen), 200):
                return


GeneratorOf = Callable[[Iterable[Subschema]], ValueGenerator]
"""The generator of the values that fit all of some subschemas."""


class Constants(ValueGenerator):
    """A fixed list of values: an enum, the booleans, or null."""

    def __init__(self, values: Sequence[Json]) -> None:
        super().__init__()
        self._values = values

    def _find_least(self, depth: int) -> Sample | None:
        if not self._values:
            return None
        first = self._values[0]
        if isinstance(first, str):
            # Such a string is often the tag of a union's branch. A long tag must not make its branch seem less simple.
            return Sample(first, 1)
        return Sample(first, size_of(first))

    def simpler(self, value: Json, depth: int, *, cautious: bool) -> Iterable[Json]:
        return takewhile(lambda member: identity(member) != identity(value), self._values[:10])

    def typical(self, depth: int, levels: int = 3) -> Json:
        for value in self._values:
            if value not in (None, ""):
                return value
        return self._values[0]

    def draw(self, choices: Choices, depth: int) -> Json:
        return self._values[choices.pick(len(self._values))]

    def edges(self, tour: Tour, depth: int) -> Iterable[Json]:
        return self._values

    def series(self, depth: int) -> Iterable[Json]:
        return self._values
