"""`values`: the user's own strategies for chosen arguments."""

import reprlib
from collections.abc import Mapping
from functools import cached_property

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis.strategies import SearchStrategy

from callsheet._errors import UnsupportedSchema
from callsheet._json import Json, clone, fingerprint
from callsheet._schema.generators.objects import Objects
from callsheet._schema.generators.unions import Checked, Union
from callsheet._schema.limits import MAX_VALUE_DEPTH
from callsheet._schema.values import is_json

Values = Mapping[str, SearchStrategy[Json]]

_SAMPLES = 50


class Steering:
    def __init__(self, values: Values, root: Union, owner: str) -> None:
        if not isinstance(values, Mapping):
            raise TypeError(
                f"values must map argument names to Hypothesis strategies, not be a {type(values).__name__}"
            )
        self.strategies, self._owner = dict(values), owner
        generators = [generator.inner if isinstance(generator, Checked) else generator for generator in root.children()]
        records = [generator for generator in generators if isinstance(generator, Objects)]
        known = {name: None for record in records for name in record.named}
        self._rules: dict[str, list[Union]] = {}
        for name, strategy in values.items():
            if name not in known:
                raise UnsupportedSchema(f"values names {name!r}, but the arguments of {owner} are {list(known)}")
            if not isinstance(strategy, SearchStrategy):
                raise TypeError(
                    f"values[{name!r}] must be a Hypothesis strategy, such as st.just(...) or st.sampled_from([...]), "
                    f"not a {type(strategy).__name__}"
                )
            rules = [record.named[name] for record in records if name in record.named]
            self._rules[name] = [rule for rule in rules if isinstance(rule, Union) and rule.least(MAX_VALUE_DEPTH)]

    def checked(self, name: str, value: Json) -> Json:
        """A copy of a steered value, if any branch of the schema lets the argument have it."""
        problem = "which is not a JSON value, so no model could send it"
        if is_json(value):
            problem = "which its schema forbids"
            for rule in self._rules[name]:
                objector = next((subschema for subschema in rule.subschemas if not subschema.accepts(value)), None)
                if objector is None:
                    return clone(value)
                problem = f"which breaks {objector.objection(value)!r} in the schema at {objector.path!r}"
        raise UnsupportedSchema(f"values[{name!r}] for {self._owner} gave {reprlib.repr(value)}, {problem}")

    @cached_property
    def samples(self) -> dict[str, list[Json]]:
        """Some values of each strategy, the simplest first, and the same in every run."""
        return {
            name: list({fingerprint(self.checked(name, value)): value for value in _sample(strategy)}.values())
            for name, strategy in self.strategies.items()
        }


def _sample(strategy: SearchStrategy[Json]) -> list[Json]:
    drawn: list[Json] = []

    @seed(0)
    @settings(
        max_examples=_SAMPLES,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @given(strategy)
    def collect(value: Json) -> None:
        drawn.append(value)

    collect()
    return drawn
