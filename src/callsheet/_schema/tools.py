"""The many spellings of a tool, as one."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeGuard

from callsheet._errors import UnsupportedSchema
from callsheet._json import Json
from callsheet._schema.foreign_classes import is_a
from callsheet._schema.signatures import docstring_of, name_of_function
from callsheet._schema.typed_functions import TypedFunction
from callsheet._schema.unwrapping import function_beneath, split_keywords

# Where an MCP tool has both spellings, reading `inputSchema` warns.
_SCHEMA_FIELDS = ("parameters", "input_schema", "inputSchema", "params_json_schema", "parameters_json_schema")
_KINDS = "a Responses, Chat Completions or MCP tool, a framework's function tool, a typed function or a Pydantic model"

_HOLDERS = {
    "agents.AgentBase": "agent.tools",
    "pydantic_ai.AbstractAgent": "[tool for toolset in agent.toolsets for tool in toolset.tools.values()]",
    "pydantic_ai.FunctionToolset": "toolset.tools.values()",
    "fastmcp.FastMCP": "asyncio.run(server.list_tools())",
    "mcp.MCPServer": "the functions that you gave to server.tool()",
    "mcp.FastMCP": "the functions that you gave to server.tool()",
    "agno.Toolkit": "toolkit.get_async_functions().values()",
    "haystack.Toolset": "list(toolset)",
    "chatlas.Chat": "chat.get_tools()",
}
"""What holds tools, and where they are."""


@dataclass(frozen=True)
class ToolSpec:
    """All that generating a tool's arguments needs to know of it."""

    name: str
    schema: Json
    description: str = ""


def read_tool(tool: object) -> ToolSpec:
    """A tool's name and the schema of its arguments. A tool without one takes no arguments."""
    _check_is_no_holder(tool)
    tool = _definition_in(tool)
    if is_typed_function(tool):
        return ToolSpec(name_of_function(tool), TypedFunction(tool).schema, docstring_of(tool))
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


def _agno_definition(tool: Any) -> object:
    """An agent completes the schema on a copy of the tool, so a toolkit's own functions have none yet."""
    copy = tool.model_copy(deep=True)
    copy.entrypoint, _ = split_keywords(tool.entrypoint)  # Agno can't read a partial's annotations.
    copy.process_entrypoint(strict=bool(tool.strict))
    return copy.to_dict()


def _strands_definition(tool: Any) -> object:
    schema = tool.tool_spec["inputSchema"]
    return {**tool.tool_spec, "inputSchema": schema.get("json", schema)}


_DEFINITIONS: dict[str, Callable[[Any], object]] = {
    "llama_index.BaseTool": lambda tool: tool.metadata.to_openai_tool(skip_length_check=True),
    "agent_framework.FunctionTool": lambda tool: tool.to_json_schema_spec(),
    "agno.Function": _agno_definition,
    "haystack.Tool": lambda tool: tool.tool_spec,
    "strands.AgentTool": _strands_definition,
    "chatlas.Tool": lambda tool: tool.schema,
}
"""How to ask a tool for its definition. Some of these can be called, so a partial may have bound their context."""


def _gives_its_definition(tool: object) -> bool:
    return is_a(split_keywords(tool)[0], *_DEFINITIONS)


def _definition_in(tool: object) -> object:
    """What the model is shown of a framework's tool, where that is not the object itself."""
    unbound, _ = split_keywords(tool)
    for name, definition_of in _DEFINITIONS.items():
        if is_a(unbound, name):
            return definition_of(unbound)
    if is_a(tool, "pydantic_ai.Tool", "pydantic_ai.ToolsetTool"):
        return _field(tool, "tool_def")
    if is_a(tool, "langchain_core.RunnableBindingBase"):
        return _definition_in(_field(tool, "bound"))
    if is_a(tool, "langchain_core.BaseTool"):
        return import_module("langchain_core.utils.function_calling").convert_to_openai_tool(tool)
    if inspect.isroutine(tool) and hasattr(tool, "__fastmcp__"):  # Its decorator marks the function, and returns it.
        return import_module("fastmcp.tools").FunctionTool.from_function(tool)
    return tool


def is_typed_function(tool: object) -> TypeGuard[Callable[..., Any]]:
    """Whether `tool` is Python code that has only its signature for a schema."""
    if isinstance(tool, type) or not callable(tool) or _gives_its_definition(tool):
        return False
    if _schema_of(tool) is not None or _field(tool, "type") == "function":
        return False
    return function_beneath(tool) is not None


def _check_is_no_holder(tool: object) -> None:
    for name, tools in _HOLDERS.items():
        if is_a(tool, name):
            raise UnsupportedSchema(f"This {type(tool).__name__} holds tools, and is not one. Pass each of {tools}.")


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
    if _gives_its_definition(value) or is_a(value, *_HOLDERS):  # `read_tool` says what to do with a holder.
        return True
    if not isinstance(value, Mapping):
        fields = (*_SCHEMA_FIELDS, "model_json_schema", "function", "tool_def")
        return is_typed_function(value) or any(hasattr(value, field) for field in fields)
    if value.get("type") == "function":
        return True
    return "name" in value and any(field in value for field in _SCHEMA_FIELDS)


def _field(holder: object, name: str) -> Any:
    if isinstance(holder, Mapping):
        return holder.get(name)
    return getattr(holder, name, None)
