"""Where tools are declared: in `tools`, inside namespaces, and in some items."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from callsheet._json import Json, JsonObject
from callsheet._wire.items import list_at, text_at

DECLARING_ITEMS = frozenset({"tool_search_output", "additional_tools", "configuration_update"})


class Tool(NamedTuple):
    definition: JsonObject
    path: str
    """Where it stands in the request, such as `tools[0]`."""
    namespace: str | None = None

    @property
    def type(self) -> str | None:
        return text_at(self.definition, "type")

    @property
    def name(self) -> str | None:
        name = text_at(self.definition, "name")
        if name:
            return name
        # Chat Completions nests the name: {"type": "function", "function": {"name": ...}}.
        nested = self.definition.get(self.type or "")
        return text_at(nested, "name")

    @property
    def is_handled_by_app(self) -> bool:
        return self.type in ("function", "custom")

    @property
    def is_built_in_for_the_app(self) -> bool:
        """Whether it is one of the API's own tools, whose calls the app must still run or approve."""
        match self.type:
            case "mcp":
                return self.definition.get("require_approval") != "never"
            case "tool_search":
                return self.definition.get("execution") == "client"
            case "shell":
                return text_at(self.definition.get("environment"), "type") in (None, "local")
        return self.type in ("apply_patch", "computer", "computer_use_preview", "local_shell")


def flatten(tools: Iterable[Json], path: str = "tools", namespace: str | None = None) -> Iterator[Tool]:
    """Each tool in a list, with a namespace followed by the tools inside it."""
    for index, definition in enumerate(tools):
        if isinstance(definition, dict):
            yield Tool(definition, f"{path}[{index}]", namespace)
            if definition.get("type") == "namespace":
                yield from flatten(list_at(definition, "tools"), f"{path}[{index}].tools", text_at(definition, "name"))


def lists_in(item: JsonObject) -> Iterator[tuple[str, list[Json]]]:
    """The lists of tools that one of `DECLARING_ITEMS` brings, each with its path in the item."""
    tools = list_at(item, "tools")
    if tools:
        yield "tools", tools
    for change in ("replace", "add"):
        tools = list_at(item.get("tools"), change)
        if tools:
            yield f"tools.{change}", tools


def after(tools: list[Tool], item: JsonObject) -> list[Tool]:
    """The tools on offer once one of `DECLARING_ITEMS` has taken effect."""
    changes = item.get("tools")
    if isinstance(changes, dict) and isinstance(changes.get("replace"), list):
        tools = []
    removed = _removed_names(changes)
    offered = [tool for tool in tools if tool.name not in removed and tool.namespace not in removed]
    for path, added in lists_in(item):
        offered.extend(flatten(added, path))
    return offered


def _removed_names(changes: Json) -> set[str]:
    """A tool or a namespace is removed by its name, or by an object that holds its name."""
    names = set()
    for removal in list_at(changes, "remove"):
        name = removal if isinstance(removal, str) else text_at(removal, "name")
        if name is not None:
            names.add(name)
    return names
