"""Generators made of other generators: one of several, and those values of a generator that a validator accepts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from callsheet._json import Json
from callsheet._schema.by_type.base import Sample, Tour, ValueGenerator
from callsheet._schema.choices import Choices
from callsheet._schema.limits import MAX_VALUE_SIZE, Budget
from callsheet._schema.subschema import Subschema, all_accept
from callsheet._schema.values import size_of

# A definition is toured again at each place that uses it, within these limits, and elsewhere only the first time.
_REFERENCES = 3
_REPEATS = 300


@dataclass(frozen=True)
class Alternative:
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
    all: Sequence[Alternative]
    share_properties: bool
    """Whether the branches are likely to have properties in common, whose edges need only one visit."""


class Union(ValueGenerator):
    """The values that fit all of `subschemas`. Its branches are worked out on first use, so it can contain itself."""

    def __init__(self, subschemas: Sequence[Subschema], split: Callable[[Sequence[Subschema]], Branches]) -> None:
        super().__init__()
        self.subschemas = subschemas
        self._split = split
        self._branches: Branches | None = None
        self._viable_at: dict[int, list[Alternative]] = {}

    @property
    def branches(self) -> Branches:
        if self._branches is None:
            self._branches = self._split(self.subschemas)
        return self._branches

    def _viable(self, depth: int) -> list[Alternative]:
        """The branches that have a value, simplest first."""
        if depth not in self._viable_at:
            sized = self._sized(depth, fallback=False)
            if not sized:
                sized = self._sized(depth, fallback=True)
            # If even the smallest is too large it stays, so that the refusal can name the limit.
            smallest = sized[0][0] if sized else 0
            limit = max(MAX_VALUE_SIZE, smallest)
            self._viable_at[depth] = [branch for size, branch in sized if size <= limit]
        return self._viable_at[depth]

    def _sized(self, depth: int, *, fallback: bool) -> list[tuple[int, Alternative]]:
        """The branches of one kind that have a value, each with the size of its simplest, smallest first."""
        sized = []
        for branch in self.branches.all:
            if branch.fallback == fallback:
                sample = branch.generator.least(depth)
                if sample:
                    sized.append((sample.size, branch))
        return sorted(sized, key=lambda pair: pair[0])

    def _find_least(self, depth: int) -> Sample | None:
        viable = self._viable(depth)
        return viable[0].generator.least(depth) if viable else None

    def children(self) -> Iterable[ValueGenerator]:
        return [branch.generator for branch in self.branches.all if not branch.fallback]

    def typical(self, depth: int, levels: int = 3) -> Json:
        if levels <= 0:
            return self.simplest(depth)
        for branch in self._viable(depth):
            value = branch.generator.typical(depth, levels)
            if value is not None:
                return value
        return None

    def series(self, depth: int) -> Iterable[Json]:
        return chain.from_iterable(branch.generator.series(depth) for branch in self._viable(depth))

    def draw(self, choices: Choices, depth: int) -> Json:
        viable = self._viable(depth)
        if len(viable) == 1 or choices.room <= 0:
            return viable[0].generator.draw(choices, depth)

        def draw_from_any_branch() -> Json:
            branch = viable[choices.pick(len(viable))]
            return branch.generator.draw(choices, depth)

        return choices.together(draw_from_any_branch)

    def edges(self, tour: Tour, depth: int) -> Iterator[Json]:
        viable = self._viable(depth)
        if self.branches.share_properties and len(viable) > 4:
            tour = replace(tour, varied=set())
        else:
            tour = replace(tour, varied=None)
        for branch in viable:
            if not branch.toured and branch is not viable[0]:
                continue
            if branch.opaque:
                yield branch.generator.simplest(depth)
                yield branch.generator.typical(depth, 1)
            elif branch.referenced:
                yield from _edges_of_definition(branch, tour, depth)
            else:
                yield from branch.generator.edges(tour, depth)

    def simpler(self, value: Json, depth: int, *, cautious: bool) -> Iterator[Json]:
        viable = self._viable(depth)
        for index, branch in enumerate(viable):
            if branch.holds(value):
                yield from (earlier.generator.simplest(depth) for earlier in viable[: min(index, 10)])
                yield from branch.generator.simpler(value, depth, cautious=cautious)
                return


def _edges_of_definition(branch: Alternative, tour: Tour, depth: int) -> Iterable[Json]:
    """The edges of a branch that a `$ref` led to. Past the limits on repeats, only its simplest value."""
    visits = tour.visits[branch.referenced]
    if visits:
        if tour.references >= _REFERENCES or tour.visits["repeats"] >= _REPEATS:
            return [branch.generator.simplest(depth)]
        tour.visits["repeats"] += 1
    tour.visits[branch.referenced] += 1
    inner_tour = replace(tour, references=tour.references + 1, thorough=tour.thorough and visits < 2)
    return branch.generator.edges(inner_tour, depth)


class Checked(ValueGenerator):
    """Sifts a generator that only approximates its subschemas."""

    def __init__(self, generator: ValueGenerator, subschemas: Sequence[Subschema], budget: Budget) -> None:
        super().__init__()
        self.inner = generator
        self._subschemas = subschemas
        self._budget = budget

    def _accepts(self, value: Json) -> bool:
        return all_accept(self._subschemas, value)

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
            value = self.inner.draw(choices, depth)
            if self._accepts(value):
                return value
        return self.simplest(depth)

    def edges(self, tour: Tour, depth: int) -> Iterable[Json]:
        return chain([self.simplest(depth)], filter(self._accepts, self.inner.edges(tour, depth)))
