"""The subschemas of a tool's parameters."""

from collections.abc import Iterator
from typing import NamedTuple

from callsheet._json import Json, JsonObject, list_at, object_at
from callsheet._text import brief
from callsheet._wire.tools import Tool


class NestedSchema(NamedTuple):
    schema: JsonObject
    context: tuple[str, ...]
    """Its path, as the API's errors give it."""
    name: str
    """Its path as a user would say it, such as `address.lines[]`."""
    depth: int
    """The number of objects around it."""
    property: str | None = None
    """Its key, where it is the schema of a property."""


def label(node: NestedSchema) -> str:
    return f"`{brief(node.name)}`" if node.name else "the top level"


def walk(tool: Tool) -> Iterator[NestedSchema]:
    """`walk_schema` of a function's parameters."""
    return walk_schema(tool.definition.get("parameters") if tool.type == "function" else None)


def walk_schema(schema: Json) -> Iterator[NestedSchema]:
    """Each subschema that strict mode could hold, in the order written. References are not followed."""
    if not isinstance(schema, dict):
        return
    stack = [NestedSchema(schema, context=(), name="", depth=0)]
    while stack:
        node = stack.pop()
        yield node
        children = [child for child in _children(node) if isinstance(child.schema, dict)]
        stack.extend(reversed(children))


def member_name(parent: NestedSchema, key: str) -> str:
    return f"{parent.name}.{key}" if parent.name else key


def _children(node: NestedSchema) -> Iterator[NestedSchema]:
    schema = node.schema
    for key, child in object_at(schema, "properties").items():
        yield NestedSchema(
            child, (*node.context, "properties", key), member_name(node, key), node.depth + 1, property=key
        )
    if "items" in schema:
        yield NestedSchema(schema["items"], (*node.context, "items"), f"{node.name}[]", node.depth)
    for index, child in enumerate(list_at(schema, "anyOf")):
        yield NestedSchema(child, (*node.context, "anyOf", str(index)), node.name, node.depth)
    for holder in ("$defs", "definitions"):
        for key, child in object_at(schema, holder).items():
            yield NestedSchema(child, (*node.context, holder, key), name=key, depth=0)


def types_of(schema: JsonObject) -> list[Json]:
    kind = schema.get("type")
    if kind is None:
        return []
    return kind if isinstance(kind, list) else [kind]


def is_object(schema: JsonObject) -> bool:
    if "type" not in schema:
        return "properties" in schema
    return "object" in types_of(schema)
