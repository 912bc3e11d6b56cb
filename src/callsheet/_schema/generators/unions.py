"""Generators made of other generators: one of several, and those values of a generator that a validator accepts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from callsheet._json import Json
from callsheet._schema.choices import Choices
from callsheet._schema.generators.base import Sample, Tour, ValueGenerator
from callsheet._schema.limits import MAX_VALUE_SIZE, Budget
from callsheet._schema.subschema import Subschema
from callsheet._schema.values import size_of

# A definition is toured again at each place that uses it, within these limits, and elsewhere only the first time.
_REFERENCES = 3
_REPEATS = 300


@dataclass(frozen=True)
class Branch:
    generator: ValueGenerator
    holds: Callable[[Json], bool]
    """Whether a value belongs to this branch."""
    referenced: ValueGenerator | None = None
    """The array or the object, where it was reached through a `$ref`."""
    toured: bool = True
    """False for a combination of options that other branches each reach."""
    opaque: bool = False
    """An array or an object that the schema says nothing about, and so has no bounds inside."""
    fallback: bool = False
    """Valid, but not what the schema's author meant: used only where nothing else is."""


@dataclass(frozen=True)
class Branches:
    all: Sequence[Branch]
    share_properties: bool


class Union(ValueGenerator):
    """The values that fit all of `subschemas`. Its branches are worked out on first use, so it can contain itself."""

    def __init__(self, subschemas: Sequence[Subschema], split: Callable[[Sequence[Subschema]], Branches]) -> None:
        super().__init__()
        self.subschemas, self._split = subschemas, split
        self._branches: Branches | None = None
        self._open: dict[int, list[Branch]] = {}

    @property
    def branches(self) -> Branches:
        self._branches = self._branches or self._split(self.subschemas)
        return self._branches

    def _viable(self, depth: int) -> list[Branch]:
        """The branches that have a value, simplest first."""
        if depth not in self._open:
            sized: list[tuple[int, Branch]] = []
            for fallback in (False, True):
                meant = (branch for branch in self.branches.all if branch.fallback == fallback)
                sized = sized or [
                    (sample.size, branch) for branch in meant if (sample := branch.generator.least(depth))
                ]
            sized.sort(key=lambda pair: pair[0])
            self._open[depth] = [branch for size, branch in sized if size <= max(MAX_VALUE_SIZE, sized[0][0])]
        return self._open[depth]

    def _find_least(self, depth: int) -> Sample | None:
        viable = self._viable(depth)
        return viable[0].generator.least(depth) if viable else None

    def children(self) -> Iterable[ValueGenerator]:
        return [branch.generator for branch in self.branches.all if not branch.fallback]

    def typical(self, depth: int, levels: int = 3) -> Json:
        values = (branch.generator.typical(depth, levels) for branch in self._viable(depth))
        return next((value for value in values if value is not None), None) if levels > 0 else self.simplest(depth)

    def series(self, depth: int) -> Iterable[Json]:
        return chain.from_iterable(branch.generator.series(depth) for branch in self._viable(depth))

    def draw(self, choices: Choices, depth: int) -> Json:
        viable = self._viable(depth)
        if len(viable) == 1 or choices.room <= 0:
            return viable[0].generator.draw(choices, depth)
        return choices.together(lambda: viable[choices.pick(len(viable))].generator.draw(choices, depth))

    def edges(self, tour: Tour, depth: int) -> Iterator[Json]:
        viable = self._viable(depth)
        tour = replace(tour, varied=set() if self.branches.share_properties and len(viable) > 4 else None)
        for branch in viable:
            visits = tour.visits[branch.referenced]
            if not branch.toured and branch is not viable[0]:
                continue
            if branch.opaque:
                yield from (branch.generator.simplest(depth), branch.generator.typical(depth, 1))
            elif not branch.referenced:
                yield from branch.generator.edges(tour, depth)
            elif not visits or (tour.references < _REFERENCES and tour.visits["repeats"] < _REPEATS):
                tour.visits.update([branch.referenced, "repeats"] if visits else [branch.referenced])
                inner = replace(tour, references=tour.references + 1, thorough=tour.thorough and visits < 2)
                yield from branch.generator.edges(inner, depth)
            else:
                yield branch.generator.simplest(depth)

    def simpler(self, value: Json, depth: int, *, cautious: bool) -> Iterator[Json]:
        viable = self._viable(depth)
        for index, branch in enumerate(viable):
            if branch.holds(value):
                yield from (earlier.generator.simplest(depth) for earlier in viable[: min(index, 10)])
                yield from branch.generator.simpler(value, depth, cautious=cautious)
                return


class Checked(ValueGenerator):
    """Sifts a generator that only approximates its subschemas."""

    def __init__(self, generator: ValueGenerator, subschemas: Sequence[Subschema], budget: Budget) -> None:
        super().__init__()
        self.inner, self._subschemas, self._budget = generator, subschemas, budget

    def _accepts(self, value: Json) -> bool:
        return all(subschema.accepts(value) for subschema in self._subschemas)

    def _find_least(self, depth: int) -> Sample | None:
        least = self.inner.least(depth)
        if least is None or least.size > MAX_VALUE_SIZE or self._accepts(least.value):
            return least
        for value in chain(islice(self.inner.distinct(depth), 300), self._edges(depth)):
            size = size_of(value)
            self._budget.spend(20 + size // 50, self._subschemas[0].path)
            if self._accepts(value):
                return Sample(value, size)
        return None

    def _edges(self, depth: int) -> Iterator[Json]:
        yield from islice(self.inner.edges(Tour(thorough=True), depth), 300)

    def children(self) -> Iterable[ValueGenerator]:
        return [self.inner]

    def simpler(self, value: Json, depth: int, *, cautious: bool) -> Iterable[Json]:
        return self.inner.simpler(value, depth, cautious=cautious)

    def typical(self, depth: int, levels: int = 3) -> Json:
        value = self.inner.typical(depth, levels)
        return value if self._accepts(value) else self.simplest(depth)

    def series(self, depth: int) -> Iterable[Json]:
        return chain([self.simplest(depth)], filter(self._accepts, islice(self.inner.series(depth), 20_000)))

    def draw(self, choices: Choices, depth: int) -> Json:
        for _ in range(3):
            if self._accepts(value := self.inner.draw(choices, depth)):
                return value
        return self.simplest(depth)

    def edges(self, tour: Tour, depth: int) -> Iterable[Json]:
        return chain([self.simplest(depth)], filter(self._accepts, self.inner.edges(tour, depth)))
