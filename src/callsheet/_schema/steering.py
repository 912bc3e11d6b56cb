"""`values`: the user's own strategies for chosen arguments."""

import reprlib
from collections.abc import Mapping
from functools import cached_property

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis.strategies import SearchStrategy

from callsheet._errors import UnsupportedSchema
from callsheet._json import Json, clone, fingerprint
from callsheet._schema.by_type.objects import Objects
from callsheet._schema.by_type.unions import Checked, Union
from callsheet._schema.limits import MAX_VALUE_DEPTH
from callsheet._schema.values import is_json

Values = Mapping[str, SearchStrategy[Json]]

_SAMPLES = 50


class Steering:
    """The user's `values`, checked against the arguments that `root` generates. Messages call the schema `owner`."""

    def __init__(self, values: Values, root: Union, owner: str) -> None:
        if not isinstance(values, Mapping):
            raise TypeError(
                f"values must map argument names to Hypothesis strategies, not be a {type(values).__name__}"
            )
        self.strategies = dict(values)
        self._owner = owner
        self._rules: dict[str, list[Union]] = {}
        """For each steered argument, what each branch of the schema allows it to be."""
        records = _records_of(root)
        known = {name: None for record in records for name in record.named}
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
        problem = self._problem_with(name, value)
        if problem:
            raise UnsupportedSchema(f"values[{name!r}] for {self._owner} gave {reprlib.repr(value)}, {problem}")
        return clone(value)

    def _problem_with(self, name: str, value: Json) -> str | None:
        if not is_json(value):
            return "which is not a JSON value, so no model could send it"
        problem = "which its schema forbids"
        for rule in self._rules[name]:
            objectors = [subschema for subschema in rule.subschemas if not subschema.accepts(value)]
            if not objectors:
                return None
            problem = f"which breaks {objectors[0].objection(value)!r} in the schema at {objectors[0].path!r}"
        return problem

    @cached_property
    def samples(self) -> dict[str, list[Json]]:
        """Some values of each strategy, the simplest first, and the same in every run."""
        samples = {}
        for name, strategy in self.strategies.items():
            distinct = {fingerprint(self.checked(name, value)): value for value in _sample(strategy)}
            samples[name] = list(distinct.values())
        return samples


def _records_of(root: Union) -> list[Objects]:
    """The branches of `root` that are objects."""
    records = []
    for generator in root.children():
        if isinstance(generator, Checked):
            generator = generator.inner
        if isinstance(generator, Objects):
            records.append(generator)
    return records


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
