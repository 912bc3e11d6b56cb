"""Tools and choices of tool that the API refuses."""

import re
from collections.abc import Iterator
from unicodedata import normalize

from callsheet._json import Json, JsonObject, text_at
from callsheet._ledger import Turn
from callsheet._python_source import sketch
from callsheet._rules.rule import Defect, rule
from callsheet._rules.subjects import BadSchema, NestedTool
from callsheet._rules.tools.offer import impossible_choice, unmatched_deferral
from callsheet._rules.tools.schema_walk import label, types_of, walk
from callsheet._rules.tools.strict_subset import root_problem
from callsheet._text import brief, listed
from callsheet._wire.api_errors import bad_name, invalid_schema, missing_parameter, too_long
from callsheet._wire.items import REDACTED
from callsheet._wire.limits import MAX_TOOL_NAME, NOT_IN_A_NAME
from callsheet._wire.tools import HANDLED_BY_APP, Tool


def is_nested(definition: Json) -> bool:
    """Whether a tool, or a choice of one, has the shape of Chat Completions."""
    kind = text_at(definition, "type")
    if kind not in HANDLED_BY_APP:
        return False
    return "name" not in definition and isinstance(definition.get(kind), dict)


def own_tools(tools: list[Tool]) -> list[Tool]:
    """The app's own tools, less those that must be unnested before anything else can be said."""
    return [tool for tool in tools if tool.is_handled_by_app and not is_nested(tool.definition)]


def title(tool: Tool) -> str:
    return f"tool {brief(tool.name)}" if tool.name else tool.path


def _unnested(definition: JsonObject) -> str:
    """A sketch of the flat form."""
    inner = definition[definition["type"]]
    fields = {key: value if key in ("name", "strict") else ... for key, value in inner.items()}
    return sketch({"type": definition["type"], **fields})


@rule("rejected", on="tools")
def chat_tool_shape(tools: list[Tool]) -> Iterator[Defect]:
    """A tool is nested under `function`, as Chat Completions has it.

    In the Responses API a tool is flat: `{"type": "function", "name": ..., "description": ..., "parameters": ...}`.
    So is a `tool_choice` that names one: `{"type": "function", "name": ...}`.
    """
    for tool in tools:
        if is_nested(tool.definition):
            yield Defect(
                what=f"{title(tool)} is nested under `{tool.type}`, as in Chat Completions",
                api_error=missing_parameter(f"{tool.path}.name"),
                fix="move its fields up one level:",
                example=_unnested(tool.definition),
                tool=tool.name,
                cause=tool.name,
                explains=[NestedTool(tool.name)],
            )


@chat_tool_shape.also(on="turn")
def _nested_choice(turn: Turn) -> Iterator[Defect]:
    choice = turn.fields.get("tool_choice")
    if isinstance(choice, dict) and is_nested(choice):
        name = text_at(choice[choice["type"]], "name")
        yield Defect(
            what=f"turn {turn.number} nests its tool_choice under `{choice['type']}`, as in Chat Completions",
            api_error=missing_parameter("tool_choice.name", quoted=False),
            fix="move the name up one level:",
            example=f"tool_choice={_unnested(choice)}",
            tool=name,
            cause="tool_choice",
            subject=NestedTool(name),
        )


@rule("rejected", on="tools")
def invalid_tool(tools: list[Tool]) -> Iterator[Defect]:
    """A tool has a bad name or schema, or a request lacks a tool that it depends on.

    A name is 1 to 128 ASCII letters, digits, `_` and `-`. A strict tool's `parameters` is a schema of
    `"type": "object"` with no `anyOf`, `oneOf`, `allOf`, `enum` or `not` at its top level, and each array in it has
    `items`. That the API asks the same of other tools is likely but unconfirmed, so `not-strict` mentions it there.

    A `tool_choice` that names a tool needs that tool, and `"required"` needs at least one. A tool with `defer_loading`
    needs a `tool_search`, and a hosted `tool_search` needs a deferred tool. None of this is judged where a stored
    prompt, or items that the history doesn't show, may bring more tools.
    """
    for tool in tools:
        if "type" not in tool.definition:
            yield Defect(
                what=f"{title(tool)} has no `type`",
                api_error=missing_parameter(f"{tool.path}.type", quoted=False),
                fix="say what kind of tool it is:",
                example='"type": "function"',
                tool=tool.name,
                cause=("type", tool.name),
            )
    for tool in own_tools(tools):
        name_defect = _bad_name(tool)
        if name_defect:
            yield name_defect
        if tool.definition.get("strict") is True:
            schema_defect = bad_schema(tool)
            if schema_defect:
                yield schema_defect


def bad_schema(tool: Tool) -> Defect | None:
    return _bad_root(tool) or _array_without_items(tool)


def _bad_name(tool: Tool) -> Defect | None:
    name = text_at(tool.definition, "name")
    path = f"{tool.path}.name"
    if name is None:
        return Defect(
            what=f"{tool.path} has no name", api_error=missing_parameter(path), fix="give it a `name`.", cause=path
        )
    if len(name) > MAX_TOOL_NAME:
        what = f"has a name of {len(name)} characters"
        error = too_long(path, MAX_TOOL_NAME, len(name), quoted=False)
    elif not name:
        what = "has an empty name"
        error = bad_name(path, quoted=False)
    elif NOT_IN_A_NAME.search(name.replace(REDACTED, "")):
        what = "has a character in its name that the API doesn't allow"
        error = bad_name(path)
    else:
        return None
    corrected = NOT_IN_A_NAME.sub("_", name)[:MAX_TOOL_NAME]
    return Defect(
        what=f"{title(tool)} {what}",
        api_error=error,
        fix=f"use 1 to {MAX_TOOL_NAME} ASCII letters, digits, `_` and `-`.",
        example=f'"name": {sketch(corrected)}' if corrected.strip("_") else None,
        tool=name,
        cause=("name", name),
    )


def _bad_root(tool: Tool) -> Defect | None:
    schema = tool.definition.get("parameters")
    if tool.type != "function" or schema in (None, REDACTED):
        return None
    if schema == {} and tool.definition.get("strict") is not True:
        return None
    problem = root_problem(schema, "parameters")
    if not problem:
        return None
    return Defect(
        what=f"{title(tool)} has {problem.what}",
        api_error=invalid_schema(tool.name or "", tool.path, problem.reason, quoted=False),
        fix=problem.fix,
        example=problem.example,
        tool=tool.name,
        cause=("root", tool.name),
        explains=[BadSchema(tool.name)],
    )


def _array_without_items(tool: Tool) -> Defect | None:
    bare = [
        node
        for node in walk(tool)
        if "array" in types_of(node.schema) and "items" not in node.schema and "prefixItems" not in node.schema
    ]
    if not bare:
        return None
    return Defect(
        what=f"{title(tool)} has an array with no `items`: {listed([label(node) for node in bare])}",
        api_error=invalid_schema(
            tool.name or "", tool.path, f"In context={bare[0].context}, array schema missing items."
        ),
        fix="say what the array holds:",
        example='{"type": "array", "items": {"type": "string"}}',
        tool=tool.name,
        cause=("items", tool.name),
    )


invalid_tool.also(on="turn")(impossible_choice)
invalid_tool.also(on="turn")(unmatched_deferral)


@rule("advice", on="tools")
def duplicate_tool_name(tools: list[Tool]) -> Iterator[Defect]:
    """Two tools in one list have the same name.

    A call names only its tool, so the app can't tell which one the model meant. Tools in different namespaces may
    share a name.
    """
    first_with_name: dict[tuple[str | None, str], Tool] = {}
    for tool in own_tools(tools):
        if not tool.name:
            continue
        first = first_with_name.setdefault((tool.namespace, tool.name), tool)
        if first is not tool:
            yield Defect(
                what=f"{title(tool)} is declared twice, as {first.path} and {tool.path}",
                fix="remove one, or rename it.",
                tool=tool.name,
                cause=(tool.namespace, tool.name),
            )


@rule("advice", on="tools")
def misspelt_tool_type(tools: list[Tool]) -> Iterator[Defect]:
    """A tool's `type` is `function` or `custom` but for its letter case, spaces or punctuation.

    The API knows only the exact words. A type that is simply unknown may be new, so no rule looks at that tool.
    """
    for tool in tools:
        meant = re.sub(r"\W", "", normalize("NFKC", tool.type or "")).lower()
        if meant != tool.type and meant in HANDLED_BY_APP:
            yield Defect(
                what=f"{title(tool)} has the type {sketch(tool.type)}, so nothing else about it was checked",
                fix="spell it exactly:",
                example=f'"type": "{meant}"',
                tool=tool.name,
                cause=tool.name,
            )
