"""The ways in which a value can fail a subschema, each as a subschema of its own."""

from collections.abc import Iterator
from typing import Any

from callsheet._schema.reader import TYPES
from callsheet._schema.subschema import ANYTHING, NOTHING, Subschema, all_of

_OPPOSITE_BOUNDS = {
    "minimum": "exclusiveMaximum",
    "maximum": "exclusiveMinimum",
    "exclusiveMinimum": "maximum",
    "exclusiveMaximum": "minimum",
}
_COUNTED = {"Length": "string", "Items": "array", "Properties": "object"}
_SOME_ITEMS = {"type": ["array"], "minItems": 1}
_SOME_PROPERTIES = {"type": ["object"], "minProperties": 1, "additionalProperties": ANYTHING}
_UNINVERTED: dict[str, dict[str, Any]] = {
    "format": {"type": ["string"]},
    "uniqueItems": {"type": ["array"], "minItems": 2},
    "minContains": {"type": ["array"]},
    **dict.fromkeys(("unevaluatedItems", "maxContains"), _SOME_ITEMS),
    **dict.fromkeys(("additionalProperties", "propertyNames", "unevaluatedProperties"), _SOME_PROPERTIES),
}
"""Keywords with no exact opposite. Each has a subschema that allows all that fails it, and the validator sifts."""


class Intrusion(Subschema):
    """Fails a subschema by holding a wrong value in the property `name`, which nothing else may have asked for."""

    def __init__(self, name: str, rule: Subschema) -> None:
        super().__init__({"type": ["object"], "required": [name], "properties": {name: negated(rule)}}, rule.path)
        self.name = name


def negated(subschema: Subschema) -> Subschema:
    return Subschema({"not": subschema}, subschema.path)


def ways_to_fail(subschema: Subschema) -> list[Subschema]:
    """Between them these allow every value that `subschema` rejects, and in a few cases more."""
    if subschema is NOTHING:
        return [ANYTHING]
    ways = [way for keyword, value in subschema.keywords.items() for way in _ways(subschema, keyword, value)]
    return sorted(ways, key=lambda way: isinstance(way, Intrusion))


def _ways(subschema: Subschema, keyword: str, value: Any) -> Iterator[Subschema]:
    """The ways to fail one keyword of `subschema`."""
    path = subschema.path

    def way(kind: str, **keywords: Any) -> Subschema:
        return Subschema({"type": [kind], **keywords}, path)

    def wrong_item_at(index: int, rule: Subschema) -> Subschema:
        earlier_items = [ANYTHING] * index
        return way("array", minItems=index + 1, prefixItems=[*earlier_items, negated(rule)])

    match keyword:
        case "type":
            yield from _other_types(value, path)
        case "enum":
            yield Subschema({}, path, denies={"enum": value} if value else None)
        case "pattern":
            yield Subschema({"type": ["string"]}, path, denies={"pattern": value})
        case "multipleOf":
            yield Subschema({"type": ["number"]}, path, denies={"multipleOf": value})
        case "required":
            for name in value:
                yield way("object", properties={name: NOTHING})
        case "properties":
            for name, rule in value.items():
                if rule.keywords:
                    yield Intrusion(name, rule)
        case "patternProperties":
            for pattern, rule in value.items():
                yield way("object", minProperties=1, patternProperties={pattern: negated(rule)})
        case "dependentRequired":
            for name, needs in value.items():
                for need in needs:
                    yield way("object", required=[name], properties={need: NOTHING})
        case "dependentSchemas":
            for name, rule in value.items():
                yield all_of(path, way("object", required=[name]), negated(rule))
        case "prefixItems":
            for index, rule in enumerate(value):
                yield wrong_item_at(index, rule)
        case "items" if subschema.keywords.get("prefixItems"):
            yield wrong_item_at(len(subschema.keywords["prefixItems"]), value)
        case "items":
            yield way("array", contains=negated(value))
        case "contains":
            yield way("array", items=negated(value))
        case "not":
            yield value
        case "$ref":
            yield negated(value)
        case "allOf":
            yield from map(negated, value)
        case "anyOf":
            yield all_of(path, *map(negated, value))
        case "oneOf":
            # Either no option holds, or two do.
            yield all_of(path, *map(negated, value))
            for index, option in enumerate(value[:-1]):
                yield all_of(path, option, Subschema({"anyOf": value[index + 1 :]}, path))
        case "then" if "if" in subschema.keywords:
            yield all_of(path, subschema.keywords["if"], negated(value))
        case "else" if "if" in subschema.keywords:
            yield all_of(path, negated(subschema.keywords["if"]), negated(value))
        case "minLength" | "minItems" | "minProperties" if value > 0:
            unit = keyword.removeprefix("min")
            yield way(_COUNTED[unit], **{f"max{unit}": value - 1})
        case "maxLength" | "maxItems" | "maxProperties":
            unit = keyword.removeprefix("max")
            yield way(_COUNTED[unit], **{f"min{unit}": value + 1})
        case _ if keyword in _OPPOSITE_BOUNDS:
            yield way("number", **{_OPPOSITE_BOUNDS[keyword]: value})
        case _ if keyword in _UNINVERTED:
            yield Subschema(_UNINVERTED[keyword], path)


def _other_types(types: list[str], path: str) -> Iterator[Subschema]:
    covered = set(types)
    if "integer" in types or "number" in types:
        covered.update(("integer", "number"))
    others = [name for name in TYPES if name not in covered]
    if others:
        yield Subschema({"type": others}, path)
    if "integer" in types and "number" not in types:
        yield Subschema({"type": ["number"]}, path, denies={"multipleOf": 1})
