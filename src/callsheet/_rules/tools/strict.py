"""Strict mode: the subset of JSON Schema to which the API can hold a model."""

from collections.abc import Iterator
from functools import lru_cache
from json import loads
from typing import NamedTuple

from callsheet._json import Json, JsonObject, clone, encoded
from callsheet._python_source import sketch
from callsheet._rules.rule import Defect, rule
from callsheet._rules.subjects import BadSchema
from callsheet._rules.tools.declarations import bad_schema, own_tools, title
from callsheet._rules.tools.schema_walk import NestedSchema, is_object, label, mapping_at, member_name, types_of, walk
from callsheet._text import brief, clip, listed
from callsheet._wire.api_errors import invalid_schema
from callsheet._wire.items import list_at, text_at
from callsheet._wire.strict_formats import STRICT_FORMATS
from callsheet._wire.tools import Tool

REFUSED_KEYWORDS = ("allOf", "oneOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas")
MAX_PROPERTIES = 5_000
MAX_DEPTH = 10
MAX_ENUM_VALUES = 1_000
MAX_CHARACTERS = 120_000
LONG_ENUM = 250
MAX_LONG_ENUM_CHARACTERS = 15_000

_MAY_STAND_BESIDE_REF = frozenset({"$ref", "$defs", "definitions", "$schema"})
_MOST_FURTHER_PROBLEMS = 4
_MOST_NAMES_IN_EXAMPLE = 12
_MOST_VALUES_IN_EXAMPLE = 8


class _Problem(NamedTuple):
    """One reason why strict mode refuses a schema."""

    what: str
    reason: str
    """The API's words or, where `quoted` is false, ours."""
    fix: str
    example: str | None = None
    quoted: bool = False
    mendable: bool = False
    """Whether the server puts it right itself, when `strict` is left out."""


def is_strict(definition: JsonObject) -> bool:
    """Whether the API holds the model to a function's schema. Where `strict` is left out, it does so if it can."""
    if definition.get("strict") is not None:
        return bool(definition["strict"])
    return _could_be_strict(encoded(definition.get("parameters")))


def as_served(parameters: Json) -> Json:
    """A copy of a function's schema, as the server takes it where `strict` is left out.

    If it can be made strict, every object is closed and requires all its properties. Otherwise it stays as it is.
    """
    served = clone(parameters)
    if not _could_be_strict(encoded(parameters)):
        return served
    for node in walk(Tool({"type": "function", "parameters": served}, path="")):
        if is_object(node.schema):
            properties = mapping_at(node.schema, "properties")
            kept = [name for name in list_at(node.schema, "required") if isinstance(name, str) and name in properties]
            node.schema["required"] = list(dict.fromkeys([*kept, *properties]))
            node.schema["additionalProperties"] = False
    return served


@lru_cache(maxsize=256)
def _could_be_strict(parameters: bytes) -> bool:
    tool = Tool({"type": "function", "parameters": loads(parameters)}, path="")
    if bad_schema(tool):
        return False
    return all(problem.mendable for problem in _problems_of(tool))


@rule("rejected", on="tools")
def invalid_strict_schema(tools: list[Tool]) -> Iterator[Defect]:
    """A `strict` tool has an optional property, an open object, or something else that strict mode lacks.

    With `"strict": true`, every object lists all its properties in `required` and sets
    `"additionalProperties": false`. A property that may be left out is a required one that may be null.

    Strict mode has no `allOf`, `oneOf`, `not`, `if`, `dependentRequired` or `dependentSchemas`, no keyword beside a
    `$ref`, and only these formats of string: `date-time`, `time`, `date`, `duration`, `email`, `hostname`, `ipv4`,
    `ipv6`, `uuid`. Its limits are 5,000 properties, 10 levels of objects, 1,000 enum values, 120,000 characters of
    names and values, and 15,000 characters in one enum of more than 250 strings.
    """
    for tool in own_tools(tools):
        if tool.definition.get("strict") is not True:
            continue
        problems = list(_problems_of(tool))
        if not problems:
            continue
        first, *others = problems
        evidence = [f"also, {problem.what}" for problem in others[:_MOST_FURTHER_PROBLEMS]]
        if len(others) > _MOST_FURTHER_PROBLEMS:
            evidence.append(f"and {len(others) - _MOST_FURTHER_PROBLEMS} more")
        yield Defect(
            what=f"{title(tool)} is strict, but {first.what}",
            evidence=evidence,
            api_error=invalid_schema(tool.name or "", tool.path, first.reason, quoted=first.quoted),
            fix=first.fix,
            example=first.example,
            tool=tool.name,
            cause=(tool.name, first.what),
            subject=BadSchema(tool.name),
        )


def _problems_of(tool: Tool) -> Iterator[_Problem]:
    nodes = list(walk(tool))
    for node in nodes:
        if is_object(node.schema):
            yield from _optional_properties(node)
            yield from _open_object(node)
        yield from _refused_keywords(node)
    yield from _past_limits(nodes)


def _optional_properties(node: NestedSchema) -> Iterator[_Problem]:
    properties = mapping_at(node.schema, "properties")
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
    yield _Problem(
        what=f"{names} {verb} missing from `required`",
        reason=f"In context={node.context}, 'required' is required to be supplied and to be an array including "
        f"every key in properties. Missing '{first}'.",
        fix="require every property, and let an optional one be null:",
        example=f'"required": {corrected}  with  {sketch(first)}: {sketch(_nullable(properties[first]))}',
        quoted=True,
        mendable=True,
    )


def _open_object(node: NestedSchema) -> Iterator[_Problem]:
    additional = node.schema.get("additionalProperties")
    if additional is not False:
        yield _Problem(
            what=f"{label(node)} is an open object",
            reason=f"In context={node.context}, 'additionalProperties' is required to be supplied and to be false.",
            fix="close every object:",
            example='"additionalProperties": False',
            quoted=True,
            mendable=additional is None,
        )


def _refused_keywords(node: NestedSchema) -> Iterator[_Problem]:
    schema = node.schema
    for keyword in REFUSED_KEYWORDS:
        if keyword in schema:
            yield _Problem(
                what=f"{label(node)} uses `{keyword}`",
                reason=f"In context={node.context}, '{keyword}' is not permitted.",
                fix="use `anyOf`." if keyword == "oneOf" else f"do without `{keyword}`, or set `strict` to false.",
            )
    format_name = text_at(schema, "format")
    if format_name and format_name not in STRICT_FORMATS and "string" in types_of(schema):
        yield _Problem(
            what=f"{label(node)} has the format `{brief(format_name)}`",
            reason=f"In context={node.context}, '{format_name}' is not a valid format.",
            fix=f"say it in the description. Strict mode knows only {', '.join(STRICT_FORMATS)}.",
            quoted=True,
        )
    if "$ref" in schema:
        siblings = [key for key in schema if key not in _MAY_STAND_BESIDE_REF]
        if siblings:
            yield _Problem(
                what=f"{label(node)} has `{brief(siblings[0])}` beside `$ref`",
                reason=f"In context={node.context}, $ref cannot have keywords {siblings}.",
                fix="move the keyword into the definition, or write the definition in place.",
            )


def _nullable(schema: Json) -> Json:
    """A sketch of a property's schema, once it allows null."""
    if not isinstance(schema, dict) or not types_of(schema) or "const" in schema:
        return {"anyOf": [..., {"type": "null"}]}
    other_types = [kind for kind in types_of(schema) if kind != "null"]
    nullable: dict[Json, Json] = {"type": [*other_types, "null"]}
    values = list_at(schema, "enum")
    if values:
        nullable["enum"] = _with_null(values)
    if schema.keys() - nullable.keys():
        nullable[...] = ...  # Its other keywords stay as they are.
    return nullable


def _with_null(values: list[Json]) -> list[Json]:
    """A sketch of an enum, once it has null."""
    values = [value for value in values if value is not None]
    if len(values) > _MOST_VALUES_IN_EXAMPLE:
        return [*values[:3], ..., None]
    return [*values, None]


def _past_limits(nodes: list[NestedSchema]) -> Iterator[_Problem]:
    property_count = 0
    enum_value_count = 0
    characters = 0
    deepest = 0
    longest_enum = 0
    for node in nodes:
        schema = node.schema
        properties = mapping_at(schema, "properties")
        enum = list_at(schema, "enum")
        names = [*properties, *mapping_at(schema, "$defs"), *mapping_at(schema, "definitions")]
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
            yield _Problem(what, reason=f"{what}.", fix="make the schema smaller, or set `strict` to false.")


@rule("advice", on="tools")
def not_strict(tools: list[Tool]) -> Iterator[Defect]:
    """A function tool doesn't set `"strict": true`.

    With `"strict": false`, the model may send arguments that are missing, extra, of the wrong type, or not JSON.
    With `strict` left out, the server makes the schema strict if it can: optional properties become required, and the
    model fills them with values such as `""`. If it can't, it silently doesn't.
    """
    for tool in own_tools(tools):
        strict = tool.definition.get("strict")
        if tool.type != "function" or strict is True:
            continue
        if strict is False:
            risk = "is not strict, so its arguments may be off the schema"
        else:
            risk = "leaves `strict` out, so the server decides, and may make optional properties required"
        schema_defect = bad_schema(tool)
        yield Defect(
            what=f"{title(tool)} {risk}",
            evidence=[f"the API may refuse it too: {schema_defect.what}"] if schema_defect else [],
            fix="make it strict, with every property required and the optional ones nullable:",
            example='"strict": True',
            tool=tool.name,
            cause=tool.name,
        )


@rule("advice", on="tools")
def null_not_in_enum(tools: list[Tool]) -> Iterator[Defect]:
    """A type allows null, but its `enum` doesn't.

    A value has to satisfy both, so null is not valid, and a property that was meant to be optional isn't. Add null to
    the `enum`: `{"type": ["string", "null"], "enum": ["celsius", "fahrenheit", null]}`.
    """
    for tool in own_tools(tools):
        for node in walk(tool):
            values = list_at(node.schema, "enum")
            if values and "null" in types_of(node.schema) and None not in values:
                yield Defect(
                    what=f"{title(tool)} lets {label(node)} be null, but null is not in its enum",
                    fix="add null to the enum:",
                    example=clip(sketch({"type": node.schema["type"], "enum": _with_null(values)}), 400),
                    tool=tool.name,
                    cause=(tool.name, node.context),
                )
