"""The structured answers to try for one schema."""

from collections.abc import Iterator
from itertools import islice, product

from callsheet._fuzz.sampling import evenly_sampled
from callsheet._json import Json, JsonObject, compact
from callsheet._schema.generator import Generator

_MOST_BOUNDARIES = 200
_MOST_AWKWARD = 12
_MOST_COMBINATIONS = 64
_NO_CHOICE = "none of the choices"


def answers_to_try(generator: Generator) -> list[str]:
    boundaries = generator.boundaries()
    values = [
        *evenly_sampled(boundaries, _MOST_BOUNDARIES),
        *_combinations(generator, boundaries),
        *evenly_sampled(generator.awkward(), _MOST_AWKWARD),
    ]
    return list(dict.fromkeys(map(compact, values)))


def _combinations(generator: Generator, boundaries: list[Json]) -> Iterator[Json]:
    """Boundaries change one field at a time, but a path may hang on several, as on a route and a confidence."""
    typical = generator.typical()
    if not isinstance(typical, dict):
        return
    records = [value for value in boundaries if isinstance(value, dict)]
    choices = {name: _choices_for(name, generator, typical, records) for name in typical}
    choices = {name: values for name, values in choices.items() if len(values) > 1}
    if len(choices) < 2:
        return
    for values in islice(product(*choices.values()), _MOST_COMBINATIONS):
        answer = typical | dict(zip(choices, values, strict=True))
        if generator.accepts(answer):
            yield answer


def _choices_for(name: str, generator: Generator, typical: JsonObject, records: list[JsonObject]) -> list[Json]:
    """The values of one field that an app is likely to branch on, the last first, since defaults take the first."""
    values = [record[name] for record in records if isinstance(record.get(name), str | int | float)]
    numbers = [value for value in values if not isinstance(value, str)]
    if numbers:
        return list(dict.fromkeys([max(numbers), min(numbers)]))
    is_free_text = generator.accepts(typical | {name: _NO_CHOICE})
    return [] if is_free_text else list(dict.fromkeys(reversed(values)))
