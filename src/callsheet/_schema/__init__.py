"""Valid values for a JSON Schema or a tool: Hypothesis strategies, and boundary values."""

from typing import Any

from hypothesis.strategies import SearchStrategy

from callsheet._schema.generator import Generator
from callsheet._schema.limits import ShortRefusals
from callsheet._schema.steering import Values
from callsheet._schema.tools import is_tool, read_tool

__all__ = ["boundaries", "from_schema", "from_tool"]


def from_schema(schema: object) -> SearchStrategy[Any]:
    """A strategy of the values that a model could send for a JSON Schema.

    They shrink towards null, zero, empty text, short arrays, absent properties and the first member of an enum.
    Raises `UnsupportedSchema` at once where the schema is invalid, unsatisfiable, too large or has a remote `$ref`.
    """
    __tracebackhide__ = True
    with ShortRefusals():
        return Generator.of_schema(schema).strategy()


def from_tool(tool: object, *, values: Values | None = None) -> SearchStrategy[dict[str, Any]]:
    """A strategy of a tool's valid arguments, as `from_schema` makes them.

    `tool` is a Responses, Chat Completions, MCP or Agents SDK tool, or a Pydantic model. `values` gives a strategy of
    your own for chosen arguments; a value from it that breaks the schema raises `UnsupportedSchema`.
    """
    __tracebackhide__ = True
    with ShortRefusals():
        return Generator.of_tool(read_tool(tool), values).strategy()


def boundaries(schema: object, *, values: Values | None = None) -> list[Any]:
    """Valid values that reach every branch and bound of a schema or a tool: the simplest first, the same every time."""
    __tracebackhide__ = True
    with ShortRefusals():
        if is_tool(schema):
            return Generator.of_tool(read_tool(schema), values).boundaries()
        return Generator.of_schema(schema, values).boundaries()
