"""The subset of JSON Schema to which the API can hold a model, and the ways in which a schema leaves it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from callsheet._json import Json, JsonObject, list_at, object_at, text_at
from callsheet._python_source import sketch
from callsheet._rules.tools.schema_walk import NestedSchema, is_object, label, member_name, types_of, walk_schema
from callsheet._text import brief, listed
from callsheet._wire.items import REDACTED
from callsheet._wire.strict_formats import STRICT_FORMATS

REFUSED_KEYWORDS = ("allOf", "oneOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas")
MAX_PROPERTIES = 5_000
MAX_DEPTH = 10
MAX_ENUM_VALUES = 1_000
MAX_CHARACTERS = 120_000
LONG_ENUM = 250
MAX_LONG_ENUM_CHARACTERS = 15_000

_MAY_STAND_BESIDE_REF = frozenset({"$ref", "$defs", "definitions", "$schema"})
_NOT_AT_THE_ROOT = ("oneOf", "anyOf", "allOf", "enum", "not")
# With `enum` or `const` alone, what the API does is not known.
_STAND_IN_FOR_TYPE = frozenset({"type", "$ref", "anyOf", "enum", "const", *REFUSED_KEYWORDS})
_REQUIRED_IS_WRONG = "'required' is required to be supplied and to be an array including every key in properties."
_MOST_FURTHER_PROBLEMS = 4
_MOST_NAMES_IN_EXAMPLE = 12
_MOST_VALUES_IN_EXAMPLE = 8


class Problem(NamedTuple):
    """One reason why strict mode refuses a schema."""

    what: str
    reason: str
    """The API's words or, where `quoted` is false, ours."""
    fix: str
    example: str | None = None
    quoted: bool = False
    mendable: bool = False
    """Whether the server puts it right itself, when `strict` is left out."""


def problems_of(schema: Json, *, any_format: bool = False) -> Iterator[Problem]:
    nodes = list(walk_schema(schema))
    for node in nodes:
        if is_object(node.schema):
            if _shows_its_keys(node.schema):
                yield from _optional_properties(node)
                yield from _extra_required(node)
            yield from _open_object(node)
        yield from _untyped(node)
        yield from _refused_keywords(node)
        if not any_format:
            yield from _refused_format(node)
    yield from _past_limits(nodes)


def further(problems: Sequence[Problem]) -> list[str]:
    """Evidence that names the problems after the first."""
    others = problems[1:]
    evidence = [f"also, {problem.what}" for problem in others[:_MOST_FURTHER_PROBLEMS]]
    if len(others) > _MOST_FURTHER_PROBLEMS:
        evidence.append(f"and {len(others) - _MOST_FURTHER_PROBLEMS} more")
    return evidence


def root_problem(schema: Json, field: str) -> Problem | None:
    """Its `what` goes on from "has". `field` is the key that the schema stands under."""
    subject = "parameters" if field == "parameters" else "a schema"
    if not isinstance(schema, dict):
        what = "parameters that are not a schema" if field == "parameters" else f"{brief(schema)} for a schema"
        reason = "schema must be a JSON Schema object."
    elif any(keyword in schema for keyword in _NOT_AT_THE_ROOT):
        keyword = next(keyword for keyword in _NOT_AT_THE_ROOT if keyword in schema)
        what = f"`{keyword}` at the top level of its {field}"
        reason = "schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level."
    elif "object" not in types_of(schema) and schema.get("type") != REDACTED and "$ref" not in schema:
        what = f"{subject} of type {brief(schema['type'])}" if "type" in schema else f"{subject} with no `type`"
        reason = f"""schema must be a JSON Schema of 'type: "object"', got 'type: {brief(schema.get("type"))}'."""
    else:
        return None
    return Problem(
        what,
        reason,
        fix="make the top level a plain object, with everything else in its properties:",
        example=f'"{field}": {{"type": "object", "properties": {{...}}, ...}}',
    )


def _shows_its_keys(schema: JsonObject) -> bool:
    """Whether redaction has left enough to compare `required` with `properties`."""
    if REDACTED in (schema.get("required"), schema.get("properties")):
        return False
    names = [*list_at(schema, "required"), *object_at(schema, "properties")]
    return not any(isinstance(name, str) and REDACTED in name for name in names)


def _optional_properties(node: NestedSchema) -> Iterator[Problem]:
    properties = object_at(node.schema, "properties")
    required = {name for name in list_at(node.schema, "required") if isinstance(name, str)}
    missing = [name for name in properties if name not in required]
    if not missing:
        return
    names = listed([f"`{brief(member_name(node, name))}`" for name in missing])
    verb = "is" if len(missing) == 1 else "are"
    if len(properties) <= _MOST_NAMES_IN_EXAMPLE:
        corrected = sketch(list(properties))
    else:
        corrected = sketch([..., *missing[:_MOST_NAMES_IN_EXAMPLE]])
    first = missing[0]
    yield Problem(
        what=f"{names} {verb} missing from `required`",
        reason=f"In context={node.context}, {_REQUIRED_IS_WRONG} Missing '{first}'.",
        fix="require every property, and let an optional one be null:",
        example=f'"required": {corrected}  with  {sketch(first)}: {sketch(_nullable(properties[first]))}',
        quoted=True,
        mendable=True,
    )


def _extra_required(node: NestedSchema) -> Iterator[Problem]:
    if any(keyword in node.schema for keyword in ("$ref", "anyOf", "allOf", "oneOf")):
        return  # Its properties may be elsewhere.
    properties = object_at(node.schema, "properties")
    extra = [name for name in list_at(node.schema, "required") if isinstance(name, str) and name not in properties]
    if extra:
        names = listed([f"`{brief(member_name(node, name))}`" for name in extra])
        yield Problem(
            what=f"`required` has {names}, which `properties` lacks",
            reason=f"In context={node.context}, {_REQUIRED_IS_WRONG} Extra required key '{extra[0]}' supplied.",
            fix="declare the property, or take it out of `required`.",
            quoted=True,
            mendable=True,
        )


def _untyped(node: NestedSchema) -> Iterator[Problem]:
    if node.property is None or "type" in node.schema:
        return
    suspects = {node.context: node.schema}
    for index, branch in enumerate(list_at(node.schema, "anyOf")):
        suspects[(*node.context, "anyOf", str(index))] = branch
    for context, schema in suspects.items():
        if isinstance(schema, dict) and _STAND_IN_FOR_TYPE.isdisjoint(schema):
            yield Problem(
                what=f"{label(node)} has no `type`"
                if schema is node.schema
                else f"{label(node)} has a branch with no `type`",
                reason=f"In context={context}, schema must have a 'type' key.",
                fix="say what it holds. Pydantic leaves `type` out for `Any`, which strict mode lacks:",
                example='{"type": ["string", "number", "boolean", "null"]}',
                quoted=True,
            )


def _open_object(node: NestedSchema) -> Iterator[Problem]:
    additional = node.schema.get("additionalProperties")
    if additional is not False and additional != REDACTED:
        yield Problem(
            what=f"{label(node)} is an open object",
            reason=f"In context={node.context}, 'additionalProperties' is required to be supplied and to be false.",
            fix="close every object:",
            example='"additionalProperties": False',
            quoted=True,
            mendable=additional is None,
        )


def _refused_keywords(node: NestedSchema) -> Iterator[Problem]:
    schema = node.schema
    for keyword in REFUSED_KEYWORDS:
        if keyword in schema:
            yield Problem(
                what=f"{label(node)} uses `{keyword}`",
                reason=f"In context={node.context}, '{keyword}' is not permitted.",
                fix="use `anyOf`." if keyword == "oneOf" else f"do without `{keyword}`, or set `strict` to false.",
            )
    if "$ref" in schema:
        siblings = [key for key in schema if key not in _MAY_STAND_BESIDE_REF]
        if siblings:
            yield Problem(
                what=f"{label(node)} has `{brief(siblings[0])}` beside `$ref`",
                reason=f"In context={node.context}, $ref cannot have keywords {siblings}.",
                fix="move the keyword into the definition, or write the definition in place.",
            )


def _refused_format(node: NestedSchema) -> Iterator[Problem]:
    format_name = text_at(node.schema, "format")
    if format_name and format_name not in (*STRICT_FORMATS, REDACTED) and "string" in types_of(node.schema):
        yield Problem(
            what=f"{label(node)} has the format `{brief(format_name)}`",
            reason=f"In context={node.context}, '{format_name}' is not a valid format.",
            fix=f"say it in the description. Strict mode knows only {', '.join(STRICT_FORMATS)}.",
            quoted=True,
        )


def _nullable(schema: Json) -> Json:
    """A sketch of a property's schema, once it allows null."""
    if not isinstance(schema, dict) or not types_of(schema) or "const" in schema:
        return {"anyOf": [..., {"type": "null"}]}
    other_types = [kind for kind in types_of(schema) if kind != "null"]
    nullable: dict[Json, Json] = {"type": [*other_types, "null"]}
    values = list_at(schema, "enum")
    if values:
        nullable["enum"] = with_null(values)
    if schema.keys() - nullable.keys():
        nullable[...] = ...  # Its other keywords stay as they are.
    return nullable


def with_null(values: list[Json]) -> list[Json]:
    """A sketch of an enum, once it has null."""
    values = [value for value in values if value is not None]
    if len(values) > _MOST_VALUES_IN_EXAMPLE:
        return [*values[:3], ..., None]
    return [*values, None]


def _past_limits(nodes: list[NestedSchema]) -> Iterator[Problem]:
    property_count = 0
    enum_value_count = 0
    characters = 0
    deepest = 0
    longest_enum = 0
    for node in nodes:
        schema = node.schema
        properties = object_at(schema, "properties")
        enum = list_at(schema, "enum")
        names = [*properties, *object_at(schema, "$defs"), *object_at(schema, "definitions")]
        enum_characters = sum(len(value) for value in enum if isinstance(value, str))

        property_count += len(properties)
        enum_value_count += len(enum)
        characters += sum(map(len, names)) + enum_characters + len(text_at(schema, "const") or "")
        if is_object(schema):
            deepest = max(deepest, node.depth + 1)
        if len(enum) > LONG_ENUM:
            longest_enum = max(longest_enum, enum_characters)

    for count, limit, things in (
        (property_count, MAX_PROPERTIES, "properties"),
        (deepest, MAX_DEPTH, "levels of objects"),
        (enum_value_count, MAX_ENUM_VALUES, "enum values"),
        (characters, MAX_CHARACTERS, "characters of names and values"),
        (longest_enum, MAX_LONG_ENUM_CHARACTERS, f"characters in an enum of more than {LONG_ENUM} values"),
    ):
        if count > limit:
            what = f"it has {count:,} {things}, and the limit is {limit:,}"
            yield Problem(what, reason=f"{what}.", fix="make the schema smaller, or set `strict` to false.")
