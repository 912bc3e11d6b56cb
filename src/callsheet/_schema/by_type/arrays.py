"""Arrays: lists, tuples and sets."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from callsheet._json import Json
from callsheet._schema.by_type.base import GeneratorOf, Sample, Tour, ValueGenerator
from callsheet._schema.by_type.edits import shorter, spread
from callsheet._schema.choices import Choices
from callsheet._schema.limits import MAX_COUNT, MAX_VALUE_DEPTH, MAX_VALUE_SIZE
from callsheet._schema.subschema import Subschema, gather
from callsheet._schema.values import identity, size_of

_MANY_ITEMS = 200


class _SlotPlan(NamedTuple):
    slots: list[ValueGenerator]
    """The generator of the item at each index. The last one stands for all later indexes too."""
    fewest: int
    """How many items there must be."""


class Arrays(ValueGenerator):
    """The arrays that fit all of `atoms`."""

    def __init__(self, atoms: Sequence[Subschema], generator_of: GeneratorOf) -> None:
        super().__init__()
        self._atoms = atoms
        self._generator_of = generator_of
        self._min_items = max(gather(atoms, "minItems"), default=0)
        self._max_items = min(gather(atoms, "maxItems"), default=MAX_COUNT + 1)
        self._unique = any(gather(atoms, "uniqueItems"))
        self._prefix_length = max(map(len, gather(atoms, "prefixItems")), default=0)
        self._plans: dict[int, _SlotPlan | None] = {}

    def _find_least(self, depth: int) -> Sample | None:
        if depth == 0:
            return None
        plan = self._plan(depth)
        if plan is None or plan.fewest > self._max_items:
            return None
        samples = [self._slot(index, depth).least(depth - 1) for index in range(plan.fewest)]
        size = 2
        for sample in samples:
            if sample is None:
                return None
            size += 1 + sample.size
        if size > MAX_VALUE_SIZE:
            return Sample(None, size)
        items = self._build(plan.fewest, depth)
        if items is None:
            return None
        return Sample(items, size)

    def typical(self, depth: int, levels: int = 3) -> Json:
        wanted = max(self._prefix_length, 1)
        length = max(self._shortest(depth), min(wanted, self._longest(depth)))
        if levels:
            items = self._build(length, depth, levels=levels - 1)
            if items:
                return items
        return self.simplest(depth)

    def children(self) -> Iterable[ValueGenerator]:
        plan = self._plan(MAX_VALUE_DEPTH)
        if plan is None:
            return []
        return plan.slots

    def draw(self, choices: Choices, depth: int) -> Json:
        choices.room -= 1
        shortest = self._shortest(depth)
        longest = self._longest(depth)
        # An array ends at each item with a chance of one in `odds`, so those that lie deep are shorter.
        odds = 4 if MAX_VALUE_DEPTH - depth < 3 else 2
        items: list[Json] = []
        seen: set[Hashable] = set()
        spares: dict[ValueGenerator, Iterator[Json]] = {}

        def add_item() -> bool:
            """Returns False where the array ends instead."""
            may_end = len(items) >= shortest
            if may_end and (choices.room <= 0 or choices.pick(odds) == 0):
                return False
            slot = self._slot(len(items), depth)
            item = slot.draw(choices, depth - 1)
            if not self._unique:
                items.append(item)
                return True
            if slot not in spares:
                spares[slot] = slot.distinct(depth - 1)
            return _add_first_unseen(items, chain([item], spares[slot]), seen)

        while len(items) < longest:
            if not choices.together(add_item):
                break
        if len(items) < shortest:
            return self.simplest(depth)
        return items

    def edges(self, tour: Tour, depth: int) -> Iterator[Json]:
        shortest = self._shortest(depth)
        longest = self._longest(depth)
        yield self.simplest(depth)
        yield self.typical(depth)
        arrays = [self._at_upper_bound(depth)]
        slots = self._slots(depth)
        for index, slot in enumerate(slots[:longest]):
            is_like_the_last = index > 0 and slot is slots[index - 1]
            if is_like_the_last and index >= self._prefix_length:
                continue
            item_edges = list(slot.edges(tour, depth - 1))
            length = max(shortest, index + 1)
            for item in item_edges:
                arrays.append(self._build(length, depth, {index: item}, levels=1))
            if tour.thorough and slot is slots[-1]:
                arrays.extend(self._awkward(index, item_edges, depth))
        for array in arrays:
            if array is not None:
                yield array

    def simpler(self, value: Json, depth: int, *, cautious: bool) -> Iterator[Json]:
        yield self.simplest(depth)
        yield from shorter(value)
        length = min(len(value), self._longest(depth))
        for index in spread(range(length)):
            for item in self._slot(index, depth).simpler(value[index], depth - 1, cautious=cautious):
                yield [*value[:index], item, *value[index + 1 :]]

    def _at_upper_bound(self, depth: int) -> list[Json] | None:
        """The longest array, if `maxItems` or the supply of unique items sets a bound."""
        longest = self._longest(depth)
        if longest > MAX_COUNT:
            return self._full_set(self._shortest(depth) + 50, depth)
        items = self._build(longest, depth)
        if items:
            return items
        return self._full_set(longest, depth)

    def _full_set(self, length: int, depth: int) -> list[Json] | None:
        """A set that holds every item there is, where those are fewer than `length`."""
        if not self._unique or self._prefix_length or not length:
            return None
        supply = self._slot(length, depth).distinct(depth - 1)
        count = len(list(islice(supply, length)))
        if self._shortest(depth) <= count < length:
            return self._build(count, depth)
        return None

    def _awkward(self, start: int, edges: list[Json], depth: int) -> Iterator[list[Json] | None]:
        """Arrays that hold, from index `start` on: repeats, both orders, a mixture of `edges`, and a long run."""
        shortest = self._shortest(depth)
        longest = self._longest(depth)
        slot = self._slot(start, depth)
        few = list(islice(slot.distinct(depth - 1), 3))
        typical = slot.typical(depth - 1, 1)
        mixture = edges[:20]
        runs = [[typical, typical], [few[0], few[0]], few[:2], few, few[::-1], mixture, mixture[::-1]]
        for run in runs:
            length = min(max(shortest, start + len(run)), longest)
            yield self._build(length, depth, dict(enumerate(run, start)))
        if shortest < _MANY_ITEMS < longest:
            yield self._build(_MANY_ITEMS, depth)

    def _build(
        self, length: int, depth: int, given: Mapping[int, Json] | None = None, levels: int = 0
    ) -> list[Json] | None:
        """An array with the `given` items at their indexes, and plain ones elsewhere. None if there is no such array.

        The plain items are typical ones to `levels` deep, but the simplest ones in a long array.
        """
        given = {index: item for index, item in (given or {}).items() if index < length}
        seen: set[Hashable] = set()
        if self._unique:
            seen.update(map(identity, given.values()))
            if len(seen) < len(given):
                return None
        plain: dict[ValueGenerator, Sample] = {}
        supplies: dict[ValueGenerator, Iterator[Json]] = {}
        items: list[Json] = []
        size = 0
        for index in range(length):
            if index in given:
                items.append(given[index])
                continue
            slot = self._slot(index, depth)
            if slot not in plain:
                if levels and length < 50:
                    value = slot.typical(depth - 1, levels)
                else:
                    value = slot.simplest(depth - 1)
                plain[slot] = Sample(value, size_of(value))
                supplies[slot] = chain([value], slot.distinct(depth - 1))
            if not self._unique:
                items.append(plain[slot].value)
            elif not _add_first_unseen(items, supplies[slot], seen):
                return None
            size += 1 + plain[slot].size
            if size > MAX_VALUE_SIZE:
                return None
        return items

    def _shortest(self, depth: int) -> int:
        return len(self.simplest(depth))

    def _longest(self, depth: int) -> int:
        for index, slot in enumerate(self._slots(depth)):
            if not slot.is_usable(depth - 1):
                return min(index, self._max_items)
        # A tuple that says nothing of further items is not asking for them.
        if self._prefix_length and not gather(self._atoms, "items", "unevaluatedItems", "maxItems"):
            return max(self._prefix_length, self._shortest(depth))
        return self._max_items

    def _slot(self, index: int, depth: int) -> ValueGenerator:
        slots = self._slots(depth)
        return slots[min(index, len(slots) - 1)]

    def _slots(self, depth: int) -> list[ValueGenerator]:
        plan = self._plan(depth)
        assert plan
        return plan.slots

    def _plan(self, depth: int) -> _SlotPlan | None:
        if depth not in self._plans:
            plan = self._make_plan(depth, overlap=False)
            if plan is None:
                plan = self._make_plan(depth, overlap=True)
            self._plans[depth] = plan
        return self._plans[depth]

    def _make_plan(self, depth: int, *, overlap: bool) -> _SlotPlan | None:
        """Give each `contains` the first indexes at which its items fit. With `overlap`, two may share an index."""
        searches = [atom.keywords for atom in self._atoms if "contains" in atom.keywords]
        sought = sum(search.get("minContains", 1) for search in searches)
        room = min(self._prefix_length + sought, self._max_items)
        slot_count = max(room, self._prefix_length) + 1
        rules_at = [self._rules(index) for index in range(slot_count)]
        taken: set[int] = set()
        for search in searches:
            wanted = search["contains"]
            needed = search.get("minContains", 1)
            free = [index for index in range(room) if overlap or index not in taken]
            fitting = (index for index in free if self._generator_of([*rules_at[index], wanted]).least(depth - 1))
            places = set(islice(fitting, needed))
            if len(places) < needed or needed > search.get("maxContains", needed):
                return None
            taken |= places
            unwanted = Subschema({"not": wanted}, wanted.path)
            for index, rules in enumerate(rules_at):
                if index in places:
                    rules.append(wanted)
                elif "maxContains" in search:
                    rules.append(unwanted)
        slots = [self._generator_of(rules) for rules in rules_at]
        last_taken = max(taken, default=-1)
        return _SlotPlan(slots, fewest=max(self._min_items, last_taken + 1))

    def _rules(self, index: int) -> list[Subschema]:
        """The subschemas that the item at `index` must fit."""
        rules = []
        for atom in self._atoms:
            prefix = atom.keywords.get("prefixItems", ())
            if index < len(prefix):
                rules.append(prefix[index])
            elif "items" in atom.keywords:
                rules.append(atom.keywords["items"])
        if rules:
            return rules
        unevaluated = gather(self._atoms, "unevaluatedItems")
        contains = gather(self._atoms, "contains")
        if unevaluated and contains and not gather(self._atoms, "maxContains"):
            # An item that fits `contains` counts as evaluated, so it is valid whatever `unevaluatedItems` says.
            return [contains[0]]
        return unevaluated


def _add_first_unseen(items: list[Json], candidates: Iterable[Json], seen: set[Hashable]) -> bool:
    """Append the first of `candidates` that is not in `seen`, and say whether there was one."""
    for candidate in candidates:
        key = identity(candidate)
        if key not in seen:
            seen.add(key)
            items.append(candidate)
            return True
    return False
