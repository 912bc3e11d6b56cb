"""The many spellings of a tool, as one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from callsheet._errors import UnsupportedSchema
from callsheet._json import Json

_SCHEMA_FIELDS = ("parameters", "inputSchema", "input_schema", "params_json_schema", "parameters_json_schema")
_KINDS = "a Responses, Chat Completions, MCP or Agents SDK tool, or a Pydantic model"


@dataclass(frozen=True)
class ToolSpec:
    """All that generating a tool's arguments needs to know of it."""

    name: str
    schema: Json
    description: str = ""


def read_tool(tool: object) -> ToolSpec:
    """A tool's name and the schema of its arguments. A tool without one takes no arguments."""
    if isinstance(tool, type) and hasattr(tool, "model_json_schema"):
        schema = tool.model_json_schema()
        return ToolSpec(tool.__name__, schema, _description_of(schema))
    function = _field(tool, "function")
    if isinstance(_field(function, "name"), str):
        tool = function  # Chat Completions wraps a tool in this way.
    schema = _schema_of(tool)
    if schema is None:
        _check_is_bare_function(tool)
        schema = {}
    name = _field(tool, "name")
    if not isinstance(name, str):
        raise _not_a_tool(tool)
    return ToolSpec(name, schema, _description_of(tool))


def _description_of(holder: object) -> str:
    description = _field(holder, "description")
    if isinstance(description, str):
        return description
    return ""


def _schema_of(tool: object) -> Json:
    for field in _SCHEMA_FIELDS:
        schema = _field(tool, field)
        if schema is not None:
            return schema
    return None


def _check_is_bare_function(tool: object) -> None:
    """Refuse something that has no schema, unless it is a function tool that takes no arguments."""
    kind = _field(tool, "type")
    if isinstance(tool, Mapping) and (kind == "object" or "properties" in tool):
        raise UnsupportedSchema(
            f"This is a schema, not {_KINDS}. Use from_schema, or give it as a tool's 'parameters'."
        )
    if kind == "function":
        return
    if isinstance(kind, str):
        raise UnsupportedSchema(f"A tool of type {kind!r} has no schema of arguments. Only function tools do.")
    if not isinstance(tool, Mapping):
        raise _not_a_tool(tool)


def _not_a_tool(value: object) -> UnsupportedSchema:
    return UnsupportedSchema(f"Expected {_KINDS}, with a name, but got an object of type {type(value).__name__}.")


def is_tool(value: object) -> bool:
    """Whether `value` is a tool rather than a schema."""
    if not isinstance(value, Mapping):
        return any(hasattr(value, field) for field in (*_SCHEMA_FIELDS, "model_json_schema", "function"))
    if value.get("type") == "function":
        return True
    return "name" in value and any(field in value for field in _SCHEMA_FIELDS)


def _field(holder: object, name: str) -> Any:
    if isinstance(holder, Mapping):
        return holder.get(name)
    return getattr(holder, name, None)
