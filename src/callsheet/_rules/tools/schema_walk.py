"""The subschemas of a tool's parameters."""

from collections.abc import Iterator
from typing import NamedTuple

from callsheet._json import Json, JsonObject
from callsheet._text import brief
from callsheet._wire.items import list_at
from callsheet._wire.tools import Tool


class Subschema(NamedTuple):
    schema: JsonObject
    context: tuple[str, ...]
    """Its path, as the API's errors give it."""
    name: str
    """Its path as a user would say it, such as `address.lines[]`."""
    depth: int
    """The objects around it."""
    property: str | None = None
    """Its key, where it is the schema of a property."""


def label(node: Subschema) -> str:
    return f"`{brief(node.name)}`" if node.name else "the top level"


def walk(tool: Tool) -> Iterator[Subschema]:
    """Each subschema of a function that strict mode could hold, in the order written. References are not followed."""
    parameters = tool.definition.get("parameters")
    stack = [Subschema(parameters, (), "", 0)] if isinstance(parameters, dict) and tool.type == "function" else []
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed([child for child in _children(node) if isinstance(child.schema, dict)]))


def _children(node: Subschema) -> Iterator[Subschema]:
    schema, context, name, depth, _ = node
    for key, child in mapping_at(schema, "properties").items():
        yield Subschema(child, (*context, "properties", key), f"{name}.{key}" if name else key, depth + 1, key)
    if "items" in schema:
        yield Subschema(schema["items"], (*context, "items"), f"{name}[]", depth)
    for index, child in enumerate(list_at(schema, "anyOf")):
        yield Subschema(child, (*context, "anyOf", str(index)), name, depth)
    for holder in ("$defs", "definitions"):
        for key, child in mapping_at(schema, holder).items():
            yield Subschema(child, (*context, holder, key), key, 0)


def mapping_at(schema: JsonObject, key: str) -> JsonObject:
    return found if isinstance(found := schema.get(key), dict) else {}


def types_of(schema: JsonObject) -> list[Json]:
    kind = schema.get("type")
    return kind if isinstance(kind, list) else [] if kind is None else [kind]


def is_object(schema: JsonObject) -> bool:
    return "object" in types_of(schema) or ("type" not in schema and "properties" in schema)
