"""Objects: records, whose keys the schema names, and maps, whose keys it describes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from random import Random

from callsheet._json import Json, JsonObject
from callsheet._schema.by_type.base import GeneratorOf, Sample, Tour, ValueGenerator
from callsheet._schema.by_type.edits import shorter
from callsheet._schema.choices import Choices
from callsheet._schema.limits import MAX_COUNT, MAX_VALUE_DEPTH
from callsheet._schema.patterns import matches
from callsheet._schema.subschema import NOTHING, Subschema, all_accept, gather

_STRING = Subschema({"type": ["string"]})
# Each boundary value changes one property. A wider object changes several, or the cost would be its width squared.
_GROUPS = 32
_THOROUGH_WIDTH = 256
_MIXTURES = 40

_Columns = dict[str, list[Json]]
"""The edges of each property."""


def rules_for(atoms: Sequence[Subschema], name: str) -> list[Subschema]:
    """The subschemas that the property `name` must fit."""
    rules = []
    for atom in atoms:
        keywords = atom.keywords
        own = [rule for pattern, rule in keywords.get("patternProperties", {}).items() if matches(pattern, name)]
        if name in keywords.get("properties", ()):
            own.append(keywords["properties"][name])
        if not own and "additionalProperties" in keywords:
            own.append(keywords["additionalProperties"])
        rules += own
    if rules:
        return rules
    return gather(atoms, "unevaluatedProperties")


class Objects(ValueGenerator):
    """The objects that fit all of `atoms`."""

    def __init__(self, atoms: Sequence[Subschema], generator_of: GeneratorOf) -> None:
        super().__init__()
        self._atoms = atoms
        self._generator_of = generator_of
        self._fewest = max(gather(atoms, "minProperties"), default=0)
        self._most = min(gather(atoms, "maxProperties"), default=MAX_COUNT * 100)
        self._key_rules = gather(atoms, "propertyNames")
        self.required = dict.fromkeys(chain.from_iterable(gather(atoms, "required")))
        self.named = {name: self._look_up(name) for name in chain(*gather(atoms, "properties"), self.required)}
        """The generator of each property that the schema names."""

    def children(self) -> Iterable[ValueGenerator]:
        rules = gather(self._atoms, "additionalProperties")
        for by_pattern in gather(self._atoms, "patternProperties"):
            rules.extend(by_pattern.values())
        unnamed = [self._generator_of([rule]) for rule in rules]
        return [*self.named.values(), *self._key_generators, *unnamed]

    def _find_least(self, depth: int) -> Sample | None:
        if depth == 0 or max(self._fewest, len(self.required)) > self._most:
            return None
        if not all(self.named[name].least(depth - 1) for name in self.required):
            return None
        required = {name: self.named[name].simplest(depth - 1) for name in self.required}
        value = self._fill(required, self._fewest, depth)
        if len(value) < self._fewest:
            return None
        size = 2
        for name in value:
            sample = self._property(name).least(depth - 1)
            if sample:
                size += 1 + sample.size
        return Sample(value, size)

    def typical(self, depth: int, levels: int = 3) -> Json:
        simplest = self.simplest(depth)
        if levels <= 0:
            return simplest
        return {name: self._property(name).typical(depth - 1, levels - 1) for name in simplest}

    def draw(self, choices: Choices, depth: int) -> Json:
        choices.room -= 1
        may_grow = choices.room > 0 or depth == MAX_VALUE_DEPTH
        value: JsonObject = {}
        places_left = self._most - len(self.required)
        for name, generator in self.named.items():
            if name in self.required:
                value[name] = generator.draw(choices, depth - 1)
            elif may_grow and places_left and generator.is_usable(depth - 1):
                if choices.pick(2) == 1:
                    value[name] = generator.draw(choices, depth - 1)
                    places_left -= 1

        def add_entry() -> bool:
            """Try a key that the schema does not name. Returns False where the object ends instead."""
            if choices.room <= 0 or choices.pick(3) == 0:
                return False
            keys = self._key_generators[choices.pick(len(self._key_generators))]
            key = keys.draw(choices, 0)
            if key not in self.named:
                generator = self._look_up(key)
                if generator.is_usable(depth - 1):
                    value[key] = generator.draw(choices, depth - 1)
            return True

        while self._key_generators and len(value) < self._most:
            if not choices.together(add_entry):
                break
        value = self._fill(value, self._fewest, depth)
        if len(value) < self._fewest:
            return self.simplest(depth)
        return value

    def edges(self, tour: Tour, depth: int) -> Iterator[Json]:
        """Each edge of each property is tried in `base`, whose other properties are typical."""
        base = self.typical(depth)
        yield self.simplest(depth)
        yield base
        names = [name for name, generator in self.named.items() if generator.is_usable(depth - 1)]
        for keys in self._key_generators:
            names.extend(islice(self._free_keys(keys, depth), 1))
        full = {name: self._property(name).typical(depth - 1, 2) for name in names}
        columns = self._columns(names, tour, depth)

        rows = []
        for group in self._varied_together(names):
            longest_column = max(len(columns[name]) for name in group)
            for index in range(longest_column):
                changes = {name: columns[name][index] for name in group if index < len(columns[name])}
                rows.append(base | changes)
        rows.append(full)
        if self._most <= MAX_COUNT:
            rows.append(self._fill(dict(base), self._most, depth))
        if tour.thorough:
            rows.extend(self._with_odd_keys(base, depth))
            rows.extend(self._all_but_one(full))
            rows.extend(_several_edges_at_once(base, columns, depth))
        for row in rows:
            fitted = self._fill(self._trim(row, base), self._fewest, depth)
            if self._fewest <= len(fitted) <= self._most:
                yield fitted

    def simpler(self, value: Json, depth: int, *, cautious: bool) -> Iterator[Json]:
        optional = [name for name in value if name not in self.required]
        for fewer in shorter(optional):
            kept = {*self.required, *fewer}
            yield {name: child for name, child in value.items() if name in kept}
        for name, child in value.items():
            generator = self._property(name)
            if generator.is_usable(depth - 1):
                for simpler_child in generator.simpler(child, depth - 1, cautious=cautious):
                    yield value | {name: simpler_child}

    def _columns(self, names: list[str], tour: Tour, depth: int) -> _Columns:
        inner_tour = replace(tour, varied=None, thorough=tour.thorough and len(names) <= _THOROUGH_WIDTH)
        columns: _Columns = {}
        for name in names:
            generator = self._property(name)
            if tour.varied is not None:
                if (name, generator) in tour.varied:
                    columns[name] = []
                    continue
                tour.varied.add((name, generator))
            columns[name] = list(generator.edges(inner_tour, depth - 1))
        return columns

    def _varied_together(self, names: list[str]) -> Iterator[list[str]]:
        """The groups of properties that change at once. In an object of up to `_GROUPS`, each is a group of its own."""
        room = max(1, self._most - len(self.required))
        for first in range(min(len(names), _GROUPS)):
            group = names[first::_GROUPS]
            for start in range(0, len(group), room):
                yield group[start : start + room]

    def _with_odd_keys(self, base: JsonObject, depth: int) -> Iterator[JsonObject]:
        for keys in self._key_generators:
            for key in keys.edges(Tour(thorough=True), 0):
                if key in self.named:
                    continue
                generator = self._look_up(key)
                if generator.is_usable(depth - 1):
                    yield base | {key: generator.typical(depth - 1, 1)}
        if self._key_generators:
            yield self._fill(dict(base), min(len(base) + 3, self._most), depth)

    def _all_but_one(self, full: JsonObject) -> Iterator[JsonObject]:
        optional = [name for name in full if name not in self.required]
        for absent in optional[:_GROUPS]:
            yield {name: value for name, value in full.items() if name != absent}

    def _trim(self, row: JsonObject, base: JsonObject) -> JsonObject:
        """`row` cut down to `maxProperties`, sparing what differs from `base`."""
        if len(row) <= self._most:
            return row

        def dispensability(name: str) -> tuple[bool, bool]:
            is_optional = name not in self.required
            is_unchanged = name in base and row[name] is base[name]
            return is_optional, is_unchanged

        count = max(self._most, len(self.required))
        return {name: row[name] for name in sorted(row, key=dispensability)[:count]}

    def _fill(self, value: JsonObject, count: int, depth: int) -> JsonObject:
        """Add the simplest properties to `value` until it has `count`, as far as there are any."""
        if len(value) >= count:
            return value
        key_generators = self._key_generators
        if not key_generators and len(value) < self._fewest:
            key_generators = [self._any_key]
        named = (name for name, generator in self.named.items() if generator.is_usable(depth - 1))
        unnamed = [self._free_keys(keys, depth) for keys in key_generators]
        for name in chain(named, *unnamed):
            # Keys that the schema does not ask for are used only to reach `minProperties`.
            is_asked_for = name in self.named or bool(self._key_generators)
            if not is_asked_for and len(value) >= self._fewest:
                break
            value.setdefault(name, self._property(name).simplest(depth - 1))
            if len(value) >= count:
                break
        return value

    def _free_keys(self, keys: ValueGenerator, depth: int) -> Iterator[str]:
        """Keys that the schema allows and does not name."""
        if not keys.least(0):
            return
        seen = set(self.named)
        misses = 0
        for key in chain([keys.typical(0)], keys.distinct(0)):
            if key not in seen and self._look_up(key).is_usable(depth - 1):
                seen.add(key)
                yield key
                continue
            misses += 1
            if misses > 50 + len(self.named):
                return

    def _property(self, name: str) -> ValueGenerator:
        """The generator of a property's values, whether or not the schema names it."""
        if name in self.named:
            return self.named[name]
        return self._look_up(name)

    def _look_up(self, name: str) -> ValueGenerator:
        if all_accept(self._key_rules, name):
            return self._generator_of(rules_for(self._atoms, name))
        return self._generator_of([NOTHING])

    @cached_property
    def _any_key(self) -> ValueGenerator:
        return self._generator_of([_STRING, *self._key_rules])

    @cached_property
    def _key_generators(self) -> list[ValueGenerator]:
        """The kinds of undeclared key that the schema asks for. Merely allowing them, as most do, is not asking."""
        generators = []
        for by_pattern in gather(self._atoms, "patternProperties"):
            for pattern, rule in by_pattern.items():
                matching = Subschema({"type": ["string"], "pattern": pattern}, rule.path)
                generators.append(self._generator_of([matching, *self._key_rules]))
        if self._asks_for_any_key(has_patterns=bool(generators)):
            generators.append(self._any_key)
        return [keys for keys in generators if keys.least(0)]

    def _asks_for_any_key(self, *, has_patterns: bool) -> bool:
        rules = gather(self._atoms, "additionalProperties")
        if not rules:
            rules = gather(self._atoms, "unevaluatedProperties")
        if NOTHING in rules:
            return False
        if any(rule.keywords for rule in rules):
            return True
        if gather(self._atoms, "properties"):
            return False
        # It names no property, so it is a map if it says anything at all about other keys.
        if rules:
            return True
        return bool(self._key_rules) and not has_patterns


def _several_edges_at_once(base: JsonObject, columns: _Columns, depth: int) -> Iterator[JsonObject]:
    columns = {name: column for name, column in columns.items() if column}
    if len(columns) < 2:
        return
    yield base | {name: column[0] for name, column in columns.items()}
    yield base | {name: column[-1] for name, column in columns.items()}
    if MAX_VALUE_DEPTH - depth >= 3:
        return  # Only objects near the top are worth the cost of mixtures.
    random = Random(0)
    for _ in range(_MIXTURES):
        mixture = dict(base)
        for name, column in columns.items():
            if name in base or random.random() < 0.7:
                mixture[name] = _mostly_plain(column, random)
        yield mixture


def _mostly_plain(column: list[Json], random: Random) -> Json:
    if len(column) < 12 or random.random() < 0.25:
        return random.choice(column)
    # The first few edges of a property are its plainest: null, empty, zero, the first members of an enum.
    return random.choice(column[:4])
