"""Objects: records, whose keys the schema names, and maps, whose keys it describes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice
from random import Random

from callsheet._json import Json, JsonObject
from callsheet._schema.choices import Choices
from callsheet._schema.generators.base import GeneratorOf, Sample, Tour, ValueGenerator
from callsheet._schema.generators.edits import shorter
from callsheet._schema.limits import MAX_COUNT, MAX_VALUE_DEPTH, MAX_VALUE_SIZE
from callsheet._schema.patterns import matches
from callsheet._schema.subschema import NOTHING, Subschema, gather

_STRING = Subschema({"type": ["string"]})
# Each boundary value changes one property. A wider object changes several, or the cost would be its width squared.
_GROUPS = 32
_THOROUGH_WIDTH = 256
_MIXTURES = 40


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
    return rules or gather(atoms, "unevaluatedProperties")


class Objects(ValueGenerator):
    def __init__(self, atoms: Sequence[Subschema], generator_of: GeneratorOf) -> None:
        super().__init__()
        self._atoms, self._generator_of = atoms, generator_of
        self._low = max(gather(atoms, "minProperties"), default=0)
        self._high = min(gather(atoms, "maxProperties"), default=MAX_COUNT * 100)
        self._key_rules = gather(atoms, "propertyNames")
        self.required = dict.fromkeys(chain.from_iterable(gather(atoms, "required")))
        self.named = {name: self.child(name) for name in chain(*gather(atoms, "properties"), self.required)}

    def child(self, name: str) -> ValueGenerator:
        allowed = all(rule.accepts(name) for rule in self._key_rules)
        return self._generator_of(rules_for(self._atoms, name) if allowed else [NOTHING])

    def children(self) -> Iterable[ValueGenerator]:
        others = [self._generator_of([rule]) for rule in gather(self._atoms, "additionalProperties")]
        others += [
            self._generator_of([rule]) for rules in gather(self._atoms, "patternProperties") for rule in rules.values()
        ]
        return [*self.named.values(), *self._keys, *others]

    def _find_least(self, depth: int) -> Sample | None:
        if not depth or max(self._low, len(self.required)) > self._high:
            return None
        if not all(self.named[name].least(depth - 1) for name in self.required):
            return None
        value = self._fill({name: self.named[name].simplest(depth - 1) for name in self.required}, self._low, depth)
        if len(value) < self._low:
            return None
        return Sample(
            value, 2 + sum(1 + sample.size for name in value if (sample := self.child(name).least(depth - 1)))
        )

    def typical(self, depth: int, levels: int = 3) -> Json:
        least = self.simplest(depth)
        return {name: self._child(name).typical(depth - 1, levels - 1) for name in least} if levels > 0 else least

    def draw(self, choices: Choices, depth: int) -> Json:
        choices.room -= 1
        grows = choices.room > 0 or depth == MAX_VALUE_DEPTH
        value: JsonObject = {}
        spare = self._high - len(self.required)
        for name, generator in self.named.items():
            if name in self.required:
                value[name] = generator.draw(choices, depth - 1)
            elif grows and spare and _usable(generator, depth) and choices.pick(2):
                value[name] = generator.draw(choices, depth - 1)
                spare -= 1

        def add_entry() -> bool:
            if choices.room <= 0 or not choices.pick(3):
                return False
            key = self._keys[choices.pick(len(self._keys))].draw(choices, 0)
            if key not in self.named and _usable(generator := self.child(key), depth):
                value[key] = generator.draw(choices, depth - 1)
            return True

        while self._keys and len(value) < self._high and choices.together(add_entry):
            pass
        value = self._fill(value, self._low, depth)
        return value if len(value) >= self._low else self.simplest(depth)

    def edges(self, tour: Tour, depth: int) -> Iterator[Json]:
        base = self.typical(depth)
        yield from (self.simplest(depth), base)
        names = [name for name, generator in self.named.items() if _usable(generator, depth)]
        names += [key for keys in self._keys for key in islice(self._free_keys(keys, depth), 1)]
        full = {name: self._child(name).typical(depth - 1, 2) for name in names}

        inner = replace(tour, varied=None, thorough=tour.thorough and len(names) <= _THOROUGH_WIDTH)
        columns: dict[str, list[Json]] = {}
        for name in names:
            place = (name, self._child(name))
            if tour.varied is not None and place in tour.varied:
                columns[name] = []
            else:
                columns[name] = list(place[1].edges(inner, depth - 1))
            if tour.varied is not None:
                tour.varied.add(place)

        rows = []
        for group in (names[start::_GROUPS] for start in range(min(len(names), _GROUPS))):
            group_size = max(1, self._high - len(self.required))
            for members in (group[start : start + group_size] for start in range(0, len(group), group_size)):
                for index in range(max(len(columns[name]) for name in members)):
                    rows.append(base | {name: columns[name][index] for name in members if index < len(columns[name])})
        rows.append(full)
        if self._high <= MAX_COUNT:
            rows.append(self._fill(dict(base), self._high, depth))
        if tour.thorough:
            rows += self._awkward(base, full, columns, depth)
        for row in rows:
            row = self._fill(self._trim(row, base), self._low, depth)
            if self._low <= len(row) <= self._high:
                yield row

    def simpler(self, value: Json, depth: int, *, cautious: bool) -> Iterator[Json]:
        optional = [name for name in value if name not in self.required]
        for kept in map(set, shorter(optional)):
            yield {name: child for name, child in value.items() if name in self.required or name in kept}
        for name, child in value.items():
            if _usable(generator := self._child(name), depth):
                yield from (value | {name: other} for other in generator.simpler(child, depth - 1, cautious=cautious))

    def _awkward(
        self, base: JsonObject, full: JsonObject, columns: dict[str, list[Json]], depth: int
    ) -> Iterator[JsonObject]:
        """Odd keys, all but one property, and edges of several properties at once."""
        for keys in self._keys:
            for key in keys.edges(Tour(thorough=True), 0):
                if key not in self.named and _usable(generator := self.child(key), depth):
                    yield base | {key: generator.typical(depth - 1, 1)}
        if self._keys:
            yield self._fill(dict(base), min(len(base) + 3, self._high), depth)
        for absent in islice((name for name in full if name not in self.required), _GROUPS):
            yield {name: value for name, value in full.items() if name != absent}
        columns = {name: column for name, column in columns.items() if column}
        if len(columns) < 2:
            return
        yield base | {name: column[0] for name, column in columns.items()}
        yield base | {name: column[-1] for name, column in columns.items()}
        random = Random(0)
        for _ in range(_MIXTURES if MAX_VALUE_DEPTH - depth < 3 else 0):
            # The first few edges of a property are its plainest: null, empty, zero, the first members of an enum.
            yield base | {
                name: random.choice(column if len(column) < 12 or random.random() < 0.25 else column[:4])
                for name, column in columns.items()
                if name in base or random.random() < 0.7
            }

    def _trim(self, row: JsonObject, base: JsonObject) -> JsonObject:
        """`row` cut down to `maxProperties`, sparing what differs from `base`."""
        if len(row) <= self._high:
            return row
        keep = sorted(row, key=lambda name: (name not in self.required, name in base and row[name] is base[name]))
        return {name: row[name] for name in keep[: max(self._high, len(self.required))]}

    def _fill(self, value: JsonObject, count: int, depth: int) -> JsonObject:
        """Add the simplest properties to `value` until it has `count`, as far as there are any."""
        if len(value) < count:
            named = (name for name, generator in self.named.items() if _usable(generator, depth))
            sources = self._keys or ([self._any_key] if len(value) < self._low else [])
            for name in chain(named, *map(partial(self._free_keys, depth=depth), sources)):
                if name not in self.named and not self._keys and len(value) >= self._low:
                    break
                value.setdefault(name, self._child(name).simplest(depth - 1))
                if len(value) >= count:
                    break
        return value

    def _free_keys(self, keys: ValueGenerator, depth: int) -> Iterator[str]:
        """Keys that the schema allows and does not name."""
        misses, seen = 0, set(self.named)
        for key in chain([keys.typical(0)], keys.distinct(0)) if keys.least(0) else ():
            if key not in seen and _usable(self.child(key), depth):
                seen.add(key)
                yield key
            elif (misses := misses + 1) > 50 + len(self.named):
                return

    def _child(self, name: str) -> ValueGenerator:
        return self.named.get(name) or self.child(name)

    @cached_property
    def _any_key(self) -> ValueGenerator:
        return self._generator_of([_STRING, *self._key_rules])

    @cached_property
    def _keys(self) -> list[ValueGenerator]:
        """The kinds of undeclared key that the schema asks for. Merely allowing them, as most do, is not asking."""
        sources = [
            self._generator_of([Subschema({"type": ["string"], "pattern": pattern}, rule.path), *self._key_rules])
            for rules in gather(self._atoms, "patternProperties")
            for pattern, rule in rules.items()
        ]
        rules = gather(self._atoms, "additionalProperties") or gather(self._atoms, "unevaluatedProperties")
        is_map = not gather(self._atoms, "properties") and bool(rules or (self._key_rules and not sources))
        if NOTHING not in rules and (is_map or any(rule.keywords for rule in rules)):
            sources.append(self._any_key)
        return [keys for keys in sources if keys.least(0)]


def _usable(generator: ValueGenerator, depth: int) -> bool:
    sample = generator.least(depth - 1)
    return sample is not None and sample.size <= MAX_VALUE_SIZE
