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
        return text_at(self.definition, "name") or text_at(self.definition.get(self.type or ""), "name")

    @property
    def is_handled_by_app(self) -> bool:
        return self.type in ("function", "custom")


def flatten(tools: Iterable[Json], path: str = "tools", namespace: str | None = None) -> Iterator[Tool]:
    for index, definition in enumerate(tools):
        if isinstance(definition, dict):
            yield Tool(definition, f"{path}[{index}]", namespace)
            if definition.get("type") == "namespace":
                yield from flatten(list_at(definition, "tools"), f"{path}[{index}].tools", text_at(definition, "name"))


def lists_in(item: JsonObject) -> Iterator[tuple[str, list[Json]]]:
    """The lists of tools that one of `DECLARING_ITEMS` brings, each with its path in the item."""
    if tools := list_at(item, "tools"):
        yield "tools", tools
    for change in ("replace", "add"):
        if tools := list_at(item.get("tools"), change):
            yield f"tools.{change}", tools


def after(tools: list[Tool], item: JsonObject) -> list[Tool]:
    """The tools on offer once one of `DECLARING_ITEMS` has taken effect."""
    changes = item.get("tools")
    if isinstance(changes, dict) and isinstance(changes.get("replace"), list):
        tools = []
    removed = {gone if isinstance(gone, str) else text_at(gone, "name") for gone in list_at(changes, "remove")} - {None}
    kept = [tool for tool in tools if tool.name not in removed and tool.namespace not in removed]
    return kept + [tool for path, more in lists_in(item) for tool in flatten(more, path)]
