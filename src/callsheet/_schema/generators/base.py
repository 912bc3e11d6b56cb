"""What every generator can do."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count, takewhile
from typing import NamedTuple

from callsheet._json import Json
from callsheet._schema.choices import Choices
from callsheet._schema.subschema import Subschema
from callsheet._schema.values import identity, size_of


class Sample(NamedTuple):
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
    varied: set[tuple[str, "ValueGenerator"]] | None = None
    """The properties that other branches at this position have been through, where they are not to be repeated."""


class ValueGenerator(ABC):
    """A set of values. `depth` is how many levels of arrays and objects may still be opened.

    Every method but `least` needs `least(depth)` to have found a value. Values may share parts: copy before changing.
    """

    def __init__(self) -> None:
        self._least: dict[int, Sample | None] = {}

    def least(self, depth: int) -> Sample | None:
        """The simplest value, or None where there is none."""
        if depth not in self._least:
            self._least[depth] = self._find_least(depth)
        return self._least[depth]

    def simplest(self, depth: int) -> Json:
        sample = self.least(depth)
        assert sample
        return sample.value

    def typical(self, depth: int, levels: int = 3) -> Json:
        """A value that a handler is unlikely to turn away at once, as it may an empty one, for the first `levels`."""
        return self.simplest(depth)

    @abstractmethod
    def _find_least(self, depth: int) -> Sample | None: ...

    @abstractmethod
    def draw(self, choices: Choices, depth: int) -> Json: ...

    @abstractmethod
    def edges(self, tour: Tour, depth: int) -> Iterable[Json]:
        """Values that between them reach every branch and bound."""

    def simpler(self, value: Json, depth: int, *, cautious: bool) -> Iterable[Json]:
        """Simpler values than one of this generator's, boldest first, and not all valid. See `edits.smaller`."""
        return ()

    def children(self) -> Iterable["ValueGenerator"]:
        return ()

    def series(self, depth: int) -> Iterable[Json]:
        """Plain values in order, as far as the generator can count them off."""
        return [self.simplest(depth)]

    def distinct(self, depth: int) -> Iterator[Json]:
        """Different values, simple ones first, until no more turn up."""
        seen: set[Hashable] = set()
        misses = 0
        for value in chain(self.series(depth), (self.draw(Choices(seed), depth) for seed in count(1))):
            if (key := identity(value)) not in seen:
                seen.add(key)
                misses = 0
                yield value
            elif (misses := misses + 1) > 50 + 10 * min(len(seen), 200):
                return


GeneratorOf = Callable[[Iterable[Subschema]], ValueGenerator]
"""The generator of the values that fit all of some subschemas."""


class Constants(ValueGenerator):
    def __init__(self, values: Sequence[Json]) -> None:
        super().__init__()
        self._values = values

    def _find_least(self, depth: int) -> Sample | None:
        # The length of a tag must not make its branch look any less simple than a later one.
        return next((Sample(value, 1 if isinstance(value, str) else size_of(value)) for value in self._values), None)

    def simpler(self, value: Json, depth: int, *, cautious: bool) -> Iterable[Json]:
        return takewhile(lambda member: identity(member) != identity(value), self._values[:10])

    def typical(self, depth: int, levels: int = 3) -> Json:
        return next((value for value in self._values if value not in (None, "")), self._values[0])

    def draw(self, choices: Choices, depth: int) -> Json:
        return self._values[choices.pick(len(self._values))]

    def edges(self, tour: Tour, depth: int) -> Iterable[Json]:
        return self._values

    def series(self, depth: int) -> Iterable[Json]:
        return self._values
