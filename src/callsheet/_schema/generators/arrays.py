"""Arrays: lists, tuples and sets."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice

from callsheet._json import Json
from callsheet._schema.choices import Choices
from callsheet._schema.generators.base import GeneratorOf, Sample, Tour, ValueGenerator
from callsheet._schema.generators.edits import shorter, spread
from callsheet._schema.limits import MAX_COUNT, MAX_VALUE_DEPTH, MAX_VALUE_SIZE
from callsheet._schema.subschema import Subschema, gather
from callsheet._schema.values import identity, size_of


class Arrays(ValueGenerator):
    def __init__(self, atoms: Sequence[Subschema], generator_of: GeneratorOf) -> None:
        super().__init__()
        self._atoms, self._generator_of = atoms, generator_of
        self._low = max(gather(atoms, "minItems"), default=0)
        self._high = min(gather(atoms, "maxItems"), default=MAX_COUNT + 1)
        self._unique = any(gather(atoms, "uniqueItems"))
        self._prefix = max(map(len, gather(atoms, "prefixItems")), default=0)
        self._layouts: dict[int, tuple[list[ValueGenerator], int] | None] = {}

    def _find_least(self, depth: int) -> Sample | None:
        layout = self._layout(depth) if depth else None
        if layout is None or layout[1] > self._high:
            return None
        samples = [self._slot(index, depth).least(depth - 1) for index in range(layout[1])]
        if not all(samples):
            return None
        size = 2 + sum(1 + sample.size for sample in samples if sample)
        if size > MAX_VALUE_SIZE:
            return Sample(None, size)
        items = self._build(layout[1], depth)
        return None if items is None else Sample(items, size)

    def typical(self, depth: int, levels: int = 3) -> Json:
        length = max(self._shortest(depth), min(self._prefix or 1, self._longest(depth)))
        return (levels and self._build(length, depth, levels=levels - 1)) or self.simplest(depth)

    def children(self) -> Iterable[ValueGenerator]:
        return (self._layout(MAX_VALUE_DEPTH) or ([], 0))[0]

    def draw(self, choices: Choices, depth: int) -> Json:
        choices.room -= 1
        shortest, longest = self._shortest(depth), self._longest(depth)
        # Most arrays are short, the more so the deeper they lie.
        odds = 4 if MAX_VALUE_DEPTH - depth < 3 else 2
        items: list[Json] = []
        seen: set[Hashable] = set()
        spare: dict[ValueGenerator, Iterator[Json]] = {}

        def extend(needed: bool) -> bool:
            if not needed and (choices.room <= 0 or not choices.pick(odds)):
                return False
            slot = self._slot(len(items), depth)
            candidates = [slot.draw(choices, depth - 1)]
            if not self._unique:
                items.extend(candidates)
                return True
            for item in chain(candidates, spare.setdefault(slot, slot.distinct(depth - 1))):
                if identity(item) not in seen:
                    seen.add(identity(item))
                    items.append(item)
                    return True
            return False

        while len(items) < longest and choices.together(partial(extend, len(items) < shortest)):
            pass
        return items if len(items) >= shortest else self.simplest(depth)

    def edges(self, tour: Tour, depth: int) -> Iterator[Json]:
        shortest, longest = self._shortest(depth), self._longest(depth)
        yield from (self.simplest(depth), self.typical(depth))
        if longest <= MAX_COUNT:
            arrays = [self._build(longest, depth) or self._fullest(longest, depth)]
        else:
            arrays = [self._fullest(shortest + 50, depth)]
        slots = self._slots(depth)
        for index in range(min(len(slots), longest)):
            if index and slots[index] is slots[index - 1] and index >= self._prefix:
                continue
            items = list(slots[index].edges(tour, depth - 1))
            arrays += [self._build(max(shortest, index + 1), depth, {index: item}, levels=1) for item in items]
            if tour.thorough and slots[index] is slots[-1]:
                arrays += self._awkward(index, items, depth)
        yield from (array for array in arrays if array is not None)

    def simpler(self, value: Json, depth: int, *, cautious: bool) -> Iterator[Json]:
        yield self.simplest(depth)
        yield from shorter(value)
        for index in spread(range(min(len(value), self._longest(depth)))):
            for item in self._slot(index, depth).simpler(value[index], depth - 1, cautious=cautious):
                yield [*value[:index], item, *value[index + 1 :]]

    def _awkward(self, start: int, edges: list[Json], depth: int) -> Iterator[list[Json] | None]:
        """Repeats, both orders, a mixture and a long run."""
        slot = self._slot(start, depth)
        few = list(islice(slot.distinct(depth - 1), 3))
        typical = slot.typical(depth - 1, 1)
        for items in ([typical] * 2, [few[0]] * 2, few[:2], few, few[::-1], edges[:20], edges[:20][::-1]):
            length = min(max(self._shortest(depth), start + len(items)), self._longest(depth))
            yield self._build(length, depth, dict(enumerate(items, start)))
        if self._longest(depth) > 200 > self._shortest(depth):
            yield self._build(200, depth)

    def _fullest(self, length: int, depth: int) -> list[Json] | None:
        """A set that holds every item there is, where those are fewer than `length`."""
        if not self._unique or self._prefix or not length:
            return None
        count = sum(1 for _ in islice(self._slot(length, depth).distinct(depth - 1), length))
        return self._build(count, depth) if self._shortest(depth) <= count < length else None

    def _build(
        self, length: int, depth: int, given: Mapping[int, Json] | None = None, levels: int = 0
    ) -> list[Json] | None:
        """An array with the `given` items in their places, and plain ones elsewhere."""
        given = {index: item for index, item in (given or {}).items() if index < length}
        seen = set(map(identity, given.values())) if self._unique else set()
        if self._unique and len(seen) < len(given):
            return None
        supplies: dict[ValueGenerator, Iterator[Json]] = {}
        plain: dict[ValueGenerator, Sample] = {}
        items, size = [], 0
        for index in range(length):
            if index in given:
                items.append(given[index])
                continue
            slot = self._slot(index, depth)
            if slot not in plain:
                value = slot.typical(depth - 1, levels) if levels and length < 50 else slot.simplest(depth - 1)
                plain[slot], supplies[slot] = Sample(value, size_of(value)), chain([value], slot.distinct(depth - 1))
            item = plain[slot].value
            if self._unique:
                for item in supplies[slot]:
                    if identity(item) not in seen:
                        seen.add(identity(item))
                        break
                else:
                    return None
            items.append(item)
            if (size := size + 1 + plain[slot].size) > MAX_VALUE_SIZE:
                return None
        return items

    def _shortest(self, depth: int) -> int:
        return len(self.simplest(depth))

    def _longest(self, depth: int) -> int:
        for index, slot in enumerate(self._slots(depth)):
            sample = slot.least(depth - 1)
            if sample is None or sample.size > MAX_VALUE_SIZE:
                return min(index, self._high)
        # A tuple that says nothing of further items is not asking for them.
        if self._prefix and not gather(self._atoms, "items", "unevaluatedItems", "maxItems"):
            return max(self._prefix, self._shortest(depth))
        return self._high

    def _slot(self, index: int, depth: int) -> ValueGenerator:
        slots = self._slots(depth)
        return slots[min(index, len(slots) - 1)]

    def _slots(self, depth: int) -> list[ValueGenerator]:
        layout = self._layout(depth)
        assert layout
        return layout[0]

    def _layout(self, depth: int) -> tuple[list[ValueGenerator], int] | None:
        """The generator at each index, the last standing for all later ones, and how many items there must be."""
        if depth not in self._layouts:
            self._layouts[depth] = self._lay_out(depth, overlap=False) or self._lay_out(depth, overlap=True)
        return self._layouts[depth]

    def _lay_out(self, depth: int, *, overlap: bool) -> tuple[list[ValueGenerator], int] | None:
        searches = [atom.keywords for atom in self._atoms if "contains" in atom.keywords]
        room = min(self._prefix + sum(search.get("minContains", 1) for search in searches), self._high)
        rules = [self._rules(index) for index in range(max(room, self._prefix) + 1)]
        taken: set[int] = set()
        for search in searches:
            wanted, needed = search["contains"], search.get("minContains", 1)
            fitting = (
                index
                for index in range(room)
                if (overlap or index not in taken) and self._generator_of([*rules[index], wanted]).least(depth - 1)
            )
            places = set(islice(fitting, needed))
            if len(places) < needed or needed > search.get("maxContains", needed):
                return None
            taken |= places
            unwanted = [Subschema({"not": wanted}, wanted.path)] if "maxContains" in search else []
            for index, rule in enumerate(rules):
                rule += [wanted] if index in places else unwanted
        return [self._generator_of(rule) for rule in rules], max(self._low, max(taken, default=-1) + 1)

    def _rules(self, index: int) -> list[Subschema]:
        rules = []
        for atom in self._atoms:
            prefix = atom.keywords.get("prefixItems", ())
            rules += [prefix[index]] if index < len(prefix) else gather([atom], "items")
        return rules or gather(self._atoms, "contains")[:1] * self._sealed() or gather(self._atoms, "unevaluatedItems")

    def _sealed(self) -> bool:
        """Whether only `contains` can account for an item."""
        return bool(gather(self._atoms, "unevaluatedItems")) and not gather(self._atoms, "maxContains")
