"""Everything that can be had from one schema: a strategy, boundary values, and ways to shrink a value."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Self

from hypothesis import reject
from hypothesis import strategies as st

from callsheet._errors import UnsupportedSchema
from callsheet._json import Json, clone, fingerprint
from callsheet._schema.by_type.base import Tour
from callsheet._schema.choices import Choices, DrawnChoices
from callsheet._schema.compiler import compile_schema
from callsheet._schema.limits import MAX_VALUE_DEPTH, refusal
from callsheet._schema.reader import read
from callsheet._schema.steering import Steering, Values
from callsheet._schema.subschema import Subschema
from callsheet._schema.tools import ToolSpec

_ATTEMPTS = 5
_CROSSED_SAMPLES = 6


class Generator:
    """Values are built to be valid. Each is still shown to the validator before it is handed out."""

    def __init__(self, root: Subschema, values: Values | None = None, owner: str = "the schema") -> None:
        self._root = root
        self._values = compile_schema(root)
        if not root.accepts(self._values.simplest(MAX_VALUE_DEPTH)):
            raise refusal(root.path, "no value was found that satisfies it")
        if values is None:
            values = {}
        self._steering = Steering(values, self._values, owner)

    @classmethod
    def of_schema(cls, schema: object, values: Values | None = None) -> Self:
        return cls(read(schema), values)

    @classmethod
    def of_tool(cls, tool: ToolSpec, values: Values | None = None) -> Self:
        try:
            schema = read(tool.schema)
            if "object" not in schema.keywords.get("type", ["object"]):
                raise refusal("#/type", "a tool's arguments must be an object")
            return cls(Subschema({"type": ["object"], "allOf": [schema]}), values, repr(tool.name))
        except UnsupportedSchema as error:
            message = str(error)
            starts_with_a_path = message.startswith(("#", "'#"))
            if starts_with_a_path:
                message = f"tool {tool.name!r}, at {message}"
            raise UnsupportedSchema(message) from None

    def accepts(self, value: Json) -> bool:
        return self._root.accepts(value)

    @property
    def steered(self) -> dict[str, list[Json]]:
        """The arguments that `values` names, each with some of its values."""
        return self._steering.samples

    def strategy(self) -> st.SearchStrategy[Json]:
        @st.composite
        def valid_values(draw: st.DrawFn) -> Json:
            steered = {}
            for name, strategy in self._steering.strategies.items():
                steered[name] = self._steering.checked(name, draw(strategy))
            choices = DrawnChoices(draw)
            drawn = (self._values.draw(choices, MAX_VALUE_DEPTH) for _ in range(_ATTEMPTS))
            for candidate in chain(drawn, self._spares()):
                value = _steer(candidate, steered)
                if self._root.accepts(value):
                    return clone(value)
            return reject()

        return valid_values()

    def simplest(self) -> Json:
        """The first of `boundaries`, without the cost of the rest."""
        if self._steering.strategies:
            return self.boundaries()[0]
        return clone(self._values.simplest(MAX_VALUE_DEPTH))

    def typical(self) -> Json:
        """A plain value whose strings and lists are not empty."""
        candidates = self._steered([self._values.typical(MAX_VALUE_DEPTH)])
        value = next(self._handed_out(candidates), None)
        return value if value else self.simplest()

    def boundaries(self) -> list[Json]:
        values = list(self._handed_out(self._tour(Tour())))
        if not values:
            names = list(self._steering.strategies)
            raise UnsupportedSchema(f"the values for {names} break the schema when they are taken together")
        return values

    def awkward(self) -> list[Json]:
        """Values beyond `boundaries` that often break code: odd text, odd numbers, and several bounds at once."""
        bounds = list(self._tour(Tour()))
        known = set(map(fingerprint, bounds))
        candidates = chain(self._tour(Tour(thorough=True)), self._crossed(bounds))
        return [value for value in self._handed_out(candidates) if fingerprint(value) not in known]

    def _crossed(self, bounds: list[Json]) -> Iterator[Json]:
        """A handler may do different work for each steered value, so a few more of them meet every bound."""
        for name, samples in self._steering.samples.items():
            for sample in samples[1:_CROSSED_SAMPLES]:
                for value in bounds:
                    yield _steer(value, {name: sample})

    def simpler(self, value: Json, *, cautious: bool = False) -> Iterator[Json]:
        """Valid values that are simpler than `value`. A steered argument keeps to its strategy's values."""
        candidates = self._values.simpler(value, MAX_VALUE_DEPTH, cautious=cautious)
        if self._steering.samples:
            still_steered = (candidate for candidate in candidates if self._keeps_steered(candidate, value))
            return self._handed_out(chain(still_steered, self._with_earlier_samples(value)))
        return self._handed_out(candidates)

    def _keeps_steered(self, candidate: Json, value: Json) -> bool:
        """Whether each steered argument in `candidate` is as `value` had it."""
        if not isinstance(candidate, dict):
            return False
        steered = [name for name in self._steering.samples if name in candidate]
        return all(name in value and candidate[name] is value[name] for name in steered)

    def _with_earlier_samples(self, value: Json) -> Iterator[Json]:
        for name, samples in self._steering.samples.items():
            if name not in value:
                continue
            for sample in samples:
                if sample == value[name]:
                    break
                yield value | {name: sample}

    def _tour(self, tour: Tour) -> Iterator[Json]:
        simplest = self._values.simplest(MAX_VALUE_DEPTH)
        edges = self._values.edges(tour, MAX_VALUE_DEPTH)
        return self._steered(chain([simplest], edges))

    def _spares(self) -> Iterator[Json]:
        """Values to fall back on when every drawn one was invalid."""
        yield self._values.simplest(MAX_VALUE_DEPTH)
        for seed in range(1, 20):
            yield self._values.draw(Choices(seed), MAX_VALUE_DEPTH)

    def _steered(self, values: Iterable[Json]) -> Iterator[Json]:
        """Each of `values` under the first samples that suit it, then each further sample in a value that suits it."""
        samples = self._steering.samples
        if not samples:
            yield from values
            return
        first = {name: column[0] for name, column in samples.items()}
        rows = [first]
        for name, column in samples.items():
            rows += [first | {name: sample} for sample in column[1:]]
        values = list(values)
        for value in values:
            yield from self._first_valid(_steer(value, row) for row in rows)
        hosts = [self._values.typical(MAX_VALUE_DEPTH), *values]
        for name, column in samples.items():
            holding = [host for host in hosts if isinstance(host, dict) and name in host]
            for sample in column:
                row = first | {name: sample}
                yield from self._first_valid(_steer(host, row) for host in holding)

    def _first_valid(self, values: Iterable[Json]) -> Iterator[Json]:
        """One value, or none."""
        return islice(filter(self._root.accepts, values), 1)

    def _handed_out(self, values: Iterable[Json]) -> Iterator[Json]:
        """A copy of each valid value, once."""
        seen = set()
        for value in values:
            key = fingerprint(value)
            if key not in seen and self._root.accepts(value):
                seen.add(key)
                yield clone(value)


def _steer(value: Json, steered: dict[str, Json]) -> Json:
    """`value` with the `steered` arguments in place of its own. One that is absent stays so, as a model may omit it."""
    if not steered or not isinstance(value, dict):
        return value
    return {name: steered.get(name, child) for name, child in value.items()}
