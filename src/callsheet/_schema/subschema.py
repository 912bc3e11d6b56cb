"""One subschema, and the validator that has the last word on what fits it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import jsonschema_rs

from callsheet._json import Json, JsonObject
from callsheet._schema.limits import refusal
from callsheet._schema.patterns import matches
from callsheet._wire.strict_formats import STRICT_FORMATS

ONE_SCHEMA = frozenset(
    {"not", "if", "then", "else", "items", "contains", "propertyNames", "additionalProperties"}
    | {"unevaluatedItems", "unevaluatedProperties"}
)
SCHEMA_LIST = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
SCHEMA_MAP = frozenset({"properties", "patternProperties", "dependentSchemas"})


class Subschema:
    """A subschema in Draft 2020-12's spelling, without annotations.

    In `keywords`, each schema inside it, and the target of its `$ref`, is a `Subschema` too.
    """

    def __init__(self, keywords: dict[str, Any], path: str = "#", denies: JsonObject | None = None) -> None:
        self.keywords = keywords
        self.path = path
        self.denies = denies or {}
        """A negated keyword that has no opposite to be spelled with, such as `pattern` or `enum`."""

    def accepts(self, value: Json) -> bool:
        return self._validator.is_valid(value)

    def objection(self, value: Json) -> str:
        """The keyword that an unacceptable value breaks."""
        first_error = next(iter(self._validator.iter_errors(value)))
        return str(first_error.schema_path[-1])

    def in_place(self) -> Iterator["Subschema"]:
        """The subschemas that apply to the same value as this one."""
        for keyword, value in self.keywords.items():
            if keyword in ("$ref", "not", "if", "then", "else"):
                yield value
            elif keyword in ("allOf", "anyOf", "oneOf"):
                yield from value
            elif keyword == "dependentSchemas":
                yield from value.values()

    @cached_property
    def _validator(self) -> jsonschema_rs.Draft202012Validator:
        try:
            return jsonschema_rs.Draft202012Validator(_spell(self), validate_formats=True, keywords=_EXACT_KEYWORDS)
        except ValueError as error:
            raise refusal(self.path, f"the validator can't use it: {str(error).splitlines()[0]!r}") from None


ANYTHING = Subschema({})
NOTHING = Subschema({"enum": []})


def gather(subschemas: Iterable[Subschema], *keywords: str) -> list[Any]:
    """What each of `subschemas` says for any of `keywords`."""
    return [
        subschema.keywords[keyword] for subschema in subschemas for keyword in keywords if keyword in subschema.keywords
    ]


def gather_denied(subschemas: Iterable[Subschema], keyword: str) -> list[Any]:
    """As `gather`, for a keyword that must not hold."""
    return [subschema.denies[keyword] for subschema in subschemas if keyword in subschema.denies]


def all_accept(subschemas: Iterable[Subschema], value: Json) -> bool:
    return all(subschema.accepts(value) for subschema in subschemas)


def all_of(path: str, *subschemas: Subschema) -> Subschema:
    return Subschema({"allOf": list(subschemas)}, path)


def path_of(subschemas: Sequence[Subschema]) -> str:
    """The place that a refusal names for subschemas that apply together."""
    return subschemas[0].path if subschemas else "#"


def decimal(number: float) -> Fraction:
    """A number as JSON spells it, so that 0.3 is a multiple of 0.1."""
    if isinstance(number, int):
        return Fraction(number)
    return Fraction(repr(number))


def _spell(root: Subschema) -> JsonObject:
    """`root` as a schema that stands alone: every reference is local, so the validator has nothing to fetch."""
    targets: list[Subschema] = []
    names: dict[Subschema, int] = {}

    def spell(subschema: Subschema) -> Json:
        if subschema is ANYTHING:
            return True
        if subschema is NOTHING:
            return False
        schema: JsonObject = {"not": subschema.denies} if subschema.denies else {}
        for keyword, value in subschema.keywords.items():
            if keyword == "$ref":
                if value not in names:
                    names[value] = len(targets)
                    targets.append(value)
                schema[keyword] = f"#/$defs/{names[value]}"
            elif keyword in ONE_SCHEMA:
                schema[keyword] = spell(value)
            elif keyword in SCHEMA_LIST:
                schema[keyword] = [spell(child) for child in value]
            elif keyword in SCHEMA_MAP:
                schema[keyword] = {name: spell(child) for name, child in value.items()}
            elif keyword != "format" or value in STRICT_FORMATS:
                schema[keyword] = value
        return schema

    spelled_root = spell(root)
    definitions = {}
    for index, target in enumerate(targets):  # Spelling one target may add more.
        definitions[str(index)] = spell(target)
    return {"allOf": [spelled_root], "$defs": definitions}


def _keyword(holds: Callable[[Any, Json], bool]) -> Any:
    """A custom keyword for the validator. `holds` is given the keyword's argument and the value to judge."""

    class Keyword:
        def __init__(self, parent_schema: JsonObject, value: Any, schema_path: object) -> None:
            self.argument = value

        def validate(self, instance: Json) -> None:
            if not holds(self.argument, instance):
                raise ValueError(self.argument)

    return Keyword


def _fits_pattern(pattern: str, value: Json) -> bool:
    if not isinstance(value, str):
        return True
    return matches(pattern, value)


def _is_multiple(step: float, value: Json) -> bool:
    if type(value) not in (int, float):
        return True
    return decimal(value) % decimal(step) == 0


# The validator's own patterns are Rust's and not ECMA-262's, and some of its releases divide in binary.
_EXACT_KEYWORDS = {
    "pattern": _keyword(_fits_pattern),
    "multipleOf": _keyword(_is_multiple),
}
