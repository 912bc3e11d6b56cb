"""The ways in which a value can fail a subschema, each as a subschema of its own."""

from collections.abc import Iterator
from typing import Any

from callsheet._schema.reader import TYPES
from callsheet._schema.subschema import ANYTHING, NOTHING, Subschema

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
"""For these, more is proposed than fails, and the validator sifts."""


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
    def way(kind: str, denies: dict[str, Any] | None = None, **keywords: Any) -> Subschema:
        return Subschema({"type": [kind], **keywords}, subschema.path, denies)

    def every(*subschemas: Subschema) -> Subschema:
        return Subschema({"allOf": list(subschemas)}, subschema.path)

    prefix = len(subschema.keywords.get("prefixItems", ()))
    match keyword:
        case "type":
            covered = {*value, *(["integer", "number"] if {"integer", "number"} & {*value} else [])}
            if others := [name for name in TYPES if name not in covered]:
                yield Subschema({"type": others}, subschema.path)
            if "integer" in value and "number" not in value:
                yield way("number", {"multipleOf": 1})
        case "enum":
            yield Subschema({}, subschema.path, {"enum": value} if value else None)
        case "pattern" | "multipleOf":
            yield way("string" if keyword == "pattern" else "number", {keyword: value})
        case "required":
            yield from (way("object", properties={name: NOTHING}) for name in value)
        case "properties":
            yield from (Intrusion(name, rule) for name, rule in value.items() if rule.keywords)
        case "patternProperties":
            for pattern, rule in value.items():
                yield way("object", minProperties=1, patternProperties={pattern: negated(rule)})
        case "dependentRequired":
            for name, needs in value.items():
                yield from (way("object", required=[name], properties={need: NOTHING}) for need in needs)
        case "dependentSchemas":
            yield from (every(way("object", required=[name]), negated(rule)) for name, rule in value.items())
        case "prefixItems":
            for index, rule in enumerate(value):
                yield way("array", minItems=index + 1, prefixItems=[*[ANYTHING] * index, negated(rule)])
        case "items" if prefix:
            yield way("array", minItems=prefix + 1, prefixItems=[*[ANYTHING] * prefix, negated(value)])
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
        case "anyOf" | "oneOf":
            yield every(*map(negated, value))
            if keyword == "oneOf":
                for index, option in enumerate(value[:-1]):
                    yield every(option, Subschema({"anyOf": value[index + 1 :]}, subschema.path))
        case "then" | "else" if "if" in subschema.keywords:
            condition = subschema.keywords["if"]
            yield every(condition if keyword == "then" else negated(condition), negated(value))
        case _ if keyword in _OPPOSITE_BOUNDS:
            yield way("number", None, **{_OPPOSITE_BOUNDS[keyword]: value})
        case _ if keyword[3:] in _COUNTED:
            opposite, count = ("max", value - 1) if keyword.startswith("min") else ("min", value + 1)
            if count >= 0:
                yield way(_COUNTED[keyword[3:]], None, **{opposite + keyword[3:]: count})
        case _ if keyword in _UNINVERTED:
            yield Subschema(_UNINVERTED[keyword], subschema.path)
