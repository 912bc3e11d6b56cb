"""Strict mode: the subset of JSON Schema to which the API can hold a model."""

from collections.abc import Iterator
from functools import lru_cache
from json import loads
from typing import NamedTuple

from callsheet._json import Json, JsonObject, encoded
from callsheet._python_source import sketch
from callsheet._rules.rule import Defect, rule
from callsheet._rules.subjects import (
    BadSchema,
)
from callsheet._rules.tools.declarations import bad_schema, flat, title
from callsheet._rules.tools.schema_walk import Subschema, is_object, label, mapping_at, types_of, walk
from callsheet._text import brief, clip, listed
from callsheet._wire.api_errors import invalid_schema
from callsheet._wire.items import list_at, text_at
from callsheet._wire.tools import Tool

FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
REFUSED_KEYWORDS = ("allOf", "oneOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas")
MAX_PROPERTIES = 5_000
MAX_DEPTH = 10
MAX_ENUM_VALUES = 1_000
MAX_CHARACTERS = 120_000
LONG_ENUM, MAX_LONG_ENUM_CHARACTERS = 250, 15_000

_MAY_STAND_BESIDE_REF = frozenset({"$ref", "$defs", "definitions", "$schema"})


class _Problem(NamedTuple):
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


@lru_cache(maxsize=256)
def _could_be_strict(parameters: bytes) -> bool:
    tool = Tool({"type": "function", "parameters": loads(parameters)}, path="")
    if bad_schema(tool):
        return False
    nodes = list(walk(tool))
    if any(_past_limits(nodes)):
        return False
    return all(problem.mendable for node in nodes for problem in _problems(node))


@rule("rejected", on="tools")
def invalid_strict_schema(tools: list[Tool]) -> Iterator[Defect]:
    """A `strict` tool has an optional property, an open object, or something else that strict mode lacks.

    With `"strict": true`, every object lists all its properties in `required` and sets
    `"additionalProperties": false`. A property that may be left out is a required one that may be null.

    Strict mode has no `allOf`, `oneOf`, `not`, `if`, `dependentRequired` or `dependentSchemas`, no keyword beside a
    `$ref`, and only these formats: `date-time`, `time`, `date`, `duration`, `email`, `hostname`, `ipv4`, `ipv6`,
    `uuid`. Its limits are 5,000 properties, 10 levels of objects, 1,000 enum values, 120,000 characters of names and
    values, and 15,000 characters in one enum of more than 250 strings.
    """
    for tool in flat(tools):
        if tool.definition.get("strict") is not True:
            continue
        nodes = list(walk(tool))
        if problems := [problem for node in nodes for problem in _problems(node)] + list(_past_limits(nodes)):
            first, rest = problems[0], problems[1:]
            yield Defect(
                what=f"{title(tool)} is strict, but {first.what}",
                evidence=[f"also, {problem.what}" for problem in rest[:4]]
                + ([f"and {len(rest) - 4} more"] if len(rest) > 4 else []),
                api_error=invalid_schema(tool.name or "", tool.path, first.reason, quoted=first.quoted),
                fix=first.fix,
                example=first.example,
                tool=tool.name,
                cause=(tool.name, first.what),
                subject=BadSchema(tool.name),
            )


def _problems(node: Subschema) -> Iterator[_Problem]:
    schema = node.schema
    if is_object(schema):
        properties = mapping_at(schema, "properties")
        required = {name for name in list_at(schema, "required") if isinstance(name, str)}
        if missing := [name for name in properties if name not in required]:
            names = listed([f"`{brief(f'{node.name}.{name}' if node.name else name)}`" for name in missing])
            every = sketch([*properties] if len(properties) <= 12 else [..., *missing[:12]])
            yield _Problem(
                f"{names} {'is' if len(missing) == 1 else 'are'} missing from `required`",
                f"In context={node.context}, 'required' is required to be supplied and to be an array including "
                f"every key in properties. Missing '{missing[0]}'.",
                "require every property, and let an optional one be null:",
                f'"required": {every}  with  {sketch(missing[0])}: {sketch(_nullable(properties[missing[0]]))}',
                quoted=True,
                mendable=True,
            )
        if schema.get("additionalProperties") is not False:
            yield _Problem(
                f"{label(node)} is an open object",
                f"In context={node.context}, 'additionalProperties' is required to be supplied and to be false.",
                "close every object:",
                '"additionalProperties": False',
                quoted=True,
                mendable=schema.get("additionalProperties") is None,
            )
    for keyword in REFUSED_KEYWORDS:
        if keyword in schema:
            fix = "use `anyOf`." if keyword == "oneOf" else f"do without `{keyword}`, or set `strict` to false."
            reason = f"In context={node.context}, '{keyword}' is not permitted."
            yield _Problem(f"{label(node)} uses `{keyword}`", reason, fix)
    if (name := text_at(schema, "format")) and name not in FORMATS:
        yield _Problem(
            f"{label(node)} has the format `{brief(name)}`",
            f"In context={node.context}, '{name}' is not a valid format.",
            f"say it in the description. Strict mode knows only {', '.join(FORMATS)}.",
            quoted=True,
        )
    if "$ref" in schema and (siblings := [key for key in schema if key not in _MAY_STAND_BESIDE_REF]):
        yield _Problem(
            f"{label(node)} has `{brief(siblings[0])}` beside `$ref`",
            f"In context={node.context}, $ref cannot have keywords {siblings}.",
            "move the keyword into the definition, or write the definition in place.",
        )


def _nullable(schema: Json) -> Json:
    """How a property's schema starts, once it allows null."""
    if not isinstance(schema, dict) or not types_of(schema) or "const" in schema:
        return {"anyOf": [..., {"type": "null"}]}
    nullable: dict[Json, Json] = {"type": [*(kind for kind in types_of(schema) if kind != "null"), "null"]}
    if values := list_at(schema, "enum"):
        nullable["enum"] = _with_null(values)
    return nullable | ({...: ...} if schema.keys() - nullable.keys() else {})


def _with_null(values: list[Json]) -> list[Json]:
    values = [value for value in values if value is not None]
    return [*values, None] if len(values) <= 8 else [*values[:3], ..., None]


def _past_limits(nodes: list[Subschema]) -> Iterator[_Problem]:
    properties = values = characters = depth = long_enum = 0
    for node in nodes:
        schema = node.schema
        names, enum = mapping_at(schema, "properties"), list_at(schema, "enum")
        in_enum = sum(len(value) for value in enum if isinstance(value, str))
        properties, values = properties + len(names), values + len(enum)
        characters += in_enum + len(text_at(schema, "const") or "")
        characters += sum(map(len, [*names, *mapping_at(schema, "$defs"), *mapping_at(schema, "definitions")]))
        depth = max(depth, node.depth + 1 if is_object(schema) else 0)
        long_enum = max(long_enum, in_enum if len(enum) > LONG_ENUM else 0)
    for count, limit, things in (
        (properties, MAX_PROPERTIES, "properties"),
        (depth, MAX_DEPTH, "levels of objects"),
        (values, MAX_ENUM_VALUES, "enum values"),
        (characters, MAX_CHARACTERS, "characters of names and values"),
        (long_enum, MAX_LONG_ENUM_CHARACTERS, f"characters in an enum of more than {LONG_ENUM} values"),
    ):
        if count > limit:
            what = f"it has {count:,} {things}, and the limit is {limit:,}"
            yield _Problem(what, f"{what}.", "make the schema smaller, or set `strict` to false.")


@rule("advice", on="tools")
def not_strict(tools: list[Tool]) -> Iterator[Defect]:
    """A function tool doesn't set `"strict": true`.

    With `"strict": false`, the model may send arguments that are missing, extra, of the wrong type, or not JSON.
    With `strict` left out, the server makes the schema strict if it can: optional properties become required, and the
    model fills them with values such as `""`. If it can't, it silently doesn't.
    """
    for tool in flat(tools):
        if tool.type == "function" and (strict := tool.definition.get("strict")) is not True:
            risk = "is not strict, so its arguments may be off the schema"
            if strict is not False:
                risk = "leaves `strict` out, so the server decides, and may make optional properties required"
            yield Defect(
                what=f"{title(tool)} {risk}",
                evidence=[f"the API may refuse it too: {bad.what}"] if (bad := bad_schema(tool)) else [],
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
    for tool in flat(tools):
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
