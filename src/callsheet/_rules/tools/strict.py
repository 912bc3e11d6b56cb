"""Strict mode: where the API holds a model to a schema, and the rules on that."""

from collections.abc import Iterator
from functools import lru_cache
from json import loads

from callsheet._json import Json, JsonObject, clone, encoded, list_at, object_at, text_at
from callsheet._ledger import Turn
from callsheet._python_source import sketch
from callsheet._rules.rule import Defect, rule
from callsheet._rules.subjects import BadSchema
from callsheet._rules.tools.declarations import bad_schema, own_tools, title
from callsheet._rules.tools.schema_walk import is_object, label, types_of, walk, walk_schema
from callsheet._rules.tools.strict_subset import Problem, further, problems_of, root_problem, with_null
from callsheet._text import brief, clip
from callsheet._wire.api_errors import invalid_schema, invalid_text_format
from callsheet._wire.items import REDACTED
from callsheet._wire.tools import Tool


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
    for node in walk_schema(served):
        if is_object(node.schema):
            properties = object_at(node.schema, "properties")
            kept = [name for name in list_at(node.schema, "required") if isinstance(name, str) and name in properties]
            node.schema["required"] = list(dict.fromkeys([*kept, *properties]))
            node.schema["additionalProperties"] = False
    return served


@lru_cache(maxsize=256)
def _could_be_strict(parameters: bytes) -> bool:
    tool = Tool({"type": "function", "parameters": loads(parameters)}, path="")
    if bad_schema(tool):
        return False
    return all(problem.mendable for problem in problems_of(tool.definition["parameters"]))


@rule("rejected", on="tools")
def invalid_strict_schema(tools: list[Tool]) -> Iterator[Defect]:
    """A `strict` schema has an optional property, an open object, or something else that strict mode lacks.

    With `"strict": true`, every object lists all its properties in `required`, and nothing else, and sets
    `"additionalProperties": false`. A property that may be left out is a required one that may be null. Every property
    says what type it has.

    Strict mode has no `allOf`, `oneOf`, `not`, `if`, `dependentRequired` or `dependentSchemas`, no keyword beside a
    `$ref`, and only these formats of string: `date-time`, `time`, `date`, `duration`, `email`, `hostname`, `ipv4`,
    `ipv6`, `uuid`. Its limits are 5,000 properties, 10 levels of objects, 1,000 enum values, 120,000 characters of
    names and values, and 15,000 characters in one enum of more than 250 strings.

    A strict `text.format`, in the request or in a `configuration_update` item, is held to the same, but may have any
    `format`.
    """
    for tool in own_tools(tools):
        if tool.definition.get("strict") is not True or tool.type != "function":
            continue
        problems = list(problems_of(tool.definition.get("parameters")))
        if not problems:
            continue
        first = problems[0]
        yield Defect(
            what=f"{title(tool)} is strict, but {first.what}",
            evidence=further(problems),
            api_error=invalid_schema(tool.name or "", tool.path, first.reason, quoted=first.quoted),
            fix=first.fix,
            example=first.example,
            tool=tool.name,
            cause=(tool.name, first.what),
            subject=BadSchema(tool.name),
        )


@invalid_strict_schema.also(on="turn")
def _strict_text_formats(turn: Turn) -> Iterator[Defect]:
    if "text" in turn.fields:
        yield from _strict_text_format(turn.fields, "text.format", turn)
    if turn.context.declaring:
        for entry in turn.new:
            if entry.type == "configuration_update" and entry.index is not None:
                yield from _strict_text_format(entry.item, f"input[{entry.index}].text.format", turn)


def _strict_text_format(holder: JsonObject, path: str, turn: Turn) -> Iterator[Defect]:
    text_format = object_at(object_at(holder, "text"), "format")
    if text_format.get("type") != "json_schema" or text_format.get("strict") is not True:
        return
    if text_format.get("schema") in (None, REDACTED):
        return
    problems = _problems_of_text(encoded(text_format["schema"]))
    if problems:
        first = problems[0]
        name = text_at(text_format, "name") or ""
        yield Defect(
            what=f"{path} {brief(name) or 'with no name'} is strict, but {first.what} (turn {turn.number})",
            evidence=further(problems),
            api_error=invalid_text_format(name, path, first.reason, quoted=first.quoted),
            fix=first.fix,
            example=first.example,
            cause=("text.format", name, first.what),
        )


@lru_cache(maxsize=64)
def _problems_of_text(encoded_schema: bytes) -> tuple[Problem, ...]:
    schema = loads(encoded_schema)
    at_the_root = root_problem(schema, "schema")
    if at_the_root:
        return (at_the_root._replace(what=f"it has {at_the_root.what}"),)
    return tuple(problems_of(schema, any_format=True))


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
                    example=clip(sketch({"type": node.schema["type"], "enum": with_null(values)}), 400),
                    tool=tool.name,
                    cause=(tool.name, node.context),
                )
