"""Everything that can be had from one schema: a strategy, boundary values, and ways to shrink a value."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Self

from hypothesis import reject
from hypothesis import strategies as st

from callsheet._errors import UnsupportedSchema
from callsheet._json import Json, clone, fingerprint
from callsheet._schema.choices import Choices, DrawnChoices
from callsheet._schema.compiler import compile_schema
from callsheet._schema.generators.base import Tour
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
        self._steering = Steering({} if values is None else values, self._values, owner)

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
            where = f"tool {tool.name!r}, at " if str(error).startswith(("#", "'#")) else ""
            raise UnsupportedSchema(f"{where}{error}") from None

    def accepts(self, value: Json) -> bool:
        return self._root.accepts(value)

    def strategy(self) -> st.SearchStrategy[Json]:
        @st.composite
        def valid_values(draw: st.DrawFn) -> Json:
            steering = self._steering
            steered = {name: steering.checked(name, draw(source)) for name, source in steering.strategies.items()}
            choices = DrawnChoices(draw)
            drawn = (self._values.draw(choices, MAX_VALUE_DEPTH) for _ in range(_ATTEMPTS))
            for value in chain(drawn, self._spares()):
                if self._root.accepts(value := _steer(value, steered)):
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
        value = self._values.typical(MAX_VALUE_DEPTH)
        return next(self._handed_out(self._steered([value])), None) or self.simplest()

    def boundaries(self) -> list[Json]:
        values = list(self._handed_out(self._tour(Tour())))
        if not values:
            names = list(self._steering.strategies)
            raise UnsupportedSchema(f"the values for {names} break the schema when they are taken together")
        return values

    def awkward(self) -> list[Json]:
        """Values beyond `boundaries` that often break code: odd text, odd numbers, and several bounds at once."""
        bounds = list(self._tour(Tour()))
        # A handler may do different work for each steered value, so a few more of them meet every bound.
        crossed = (
            _steer(value, {name: sample})
            for name, column in self._steering.samples.items()
            for sample in column[1:_CROSSED_SAMPLES]
            for value in bounds
        )
        known = set(map(fingerprint, bounds))
        values = self._handed_out(chain(self._tour(Tour(thorough=True)), crossed))
        return [value for value in values if fingerprint(value) not in known]

    def simpler(self, value: Json, *, cautious: bool = False) -> Iterator[Json]:
        """Valid values that are simpler than `value`. A steered argument keeps to its strategy's values."""
        samples = self._steering.samples
        held = {name: value[name] for name in samples if name in value}
        earlier = (
            value | {name: sample}
            for name in held
            for sample in samples[name][: samples[name].index(held[name]) if held[name] in samples[name] else None]
        )
        candidates = (
            candidate
            for candidate in self._values.simpler(value, MAX_VALUE_DEPTH, cautious=cautious)
            if not samples
            or (
                isinstance(candidate, dict)
                and all(name in held and candidate[name] is held[name] for name in samples if name in candidate)
            )
        )
        return self._handed_out(chain(candidates, earlier))

    def _tour(self, tour: Tour) -> Iterator[Json]:
        return self._steered(chain([self._values.simplest(MAX_VALUE_DEPTH)], self._values.edges(tour, MAX_VALUE_DEPTH)))

    def _spares(self) -> Iterator[Json]:
        yield self._values.simplest(MAX_VALUE_DEPTH)
        yield from (self._values.draw(Choices(seed), MAX_VALUE_DEPTH) for seed in range(1, 20))

    def _steered(self, values: Iterable[Json]) -> Iterator[Json]:
        """Each of `values` under the first samples that suit it, then each further sample in a value that suits it."""
        samples = self._steering.samples
        if not samples:
            yield from values
            return
        first = {name: column[0] for name, column in samples.items()}
        rows = [first, *(first | {name: sample} for name, column in samples.items() for sample in column[1:])]
        values = list(values)
        for value in values:
            yield from islice(filter(self._root.accepts, (_steer(value, row) for row in rows)), 1)
        hosts = [self._values.typical(MAX_VALUE_DEPTH), *values]
        for name, column in samples.items():
            holding = [host for host in hosts if isinstance(host, dict) and name in host]
            for sample in column:
                yield from islice(
                    filter(self._root.accepts, (_steer(host, first | {name: sample}) for host in holding)), 1
                )

    def _handed_out(self, values: Iterable[Json]) -> Iterator[Json]:
        seen = set()
        for value in values:
            if (key := fingerprint(value)) not in seen and self._root.accepts(value):
                seen.add(key)
                yield clone(value)


def _steer(value: Json, steered: dict[str, Json]) -> Json:
    """An optional argument that is absent stays absent: a model may leave it out."""
    if not steered or not isinstance(value, dict):
        return value
    return {name: steered.get(name, child) for name, child in value.items()}
