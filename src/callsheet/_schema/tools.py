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
    name: str
    schema: Json


def read_tool(tool: object) -> ToolSpec:
    """A tool's name and the schema of its arguments. A tool without one takes no arguments."""
    if isinstance(tool, type) and hasattr(tool, "model_json_schema"):
        return ToolSpec(tool.__name__, tool.model_json_schema())
    tool = _field(tool, "function") if isinstance(_field(_field(tool, "function"), "name"), str) else tool
    name, kind = _field(tool, "name"), _field(tool, "type")
    schemas = [schema for field in _SCHEMA_FIELDS if (schema := _field(tool, field)) is not None]
    if not schemas and isinstance(tool, Mapping) and (kind == "object" or "properties" in tool):
        raise UnsupportedSchema(
            f"This is a schema, not {_KINDS}. Use from_schema, or give it as a tool's 'parameters'."
        )
    if not schemas and isinstance(kind, str) and kind != "function":
        raise UnsupportedSchema(f"A tool of type {kind!r} has no schema of arguments. Only function tools do.")
    if not isinstance(name, str) or not (schemas or kind == "function" or isinstance(tool, Mapping)):
        raise UnsupportedSchema(f"Expected {_KINDS}, with a name, but got an object of type {type(tool).__name__}.")
    return ToolSpec(name, schemas[0] if schemas else {})


def is_tool(value: object) -> bool:
    """Whether `value` is a tool rather than a schema."""
    if not isinstance(value, Mapping):
        return any(hasattr(value, field) for field in (*_SCHEMA_FIELDS, "model_json_schema", "function"))
    return value.get("type") == "function" or ("name" in value and any(field in value for field in _SCHEMA_FIELDS))


def _field(holder: object, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


Tool = ToolSpec
"""The name under which `_simulator/tools.py` imports it."""
