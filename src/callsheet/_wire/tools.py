"""Where tools are declared: in `tools`, inside namespaces, and in some items."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from callsheet._json import Json, JsonObject, list_at, object_at, text_at
from callsheet._wire.kinds import CALL_KINDS, HOSTED_KINDS, CallKind, HostedKind
from callsheet._wire.kinds.client import name_in

DECLARING_ITEMS = frozenset({"tool_search_output", "additional_tools", "configuration_update"})

_UPDATE_LISTS = ("tools.replace", "tools.add")
"""Where a `configuration_update` has its tools. Each is wrapped there, as a `definition` or as a `reference`."""
_CALL_KINDS = {tool_type: kind for kind in CALL_KINDS for tool_type in kind.tool_types}
HANDLED_BY_APP = ("function", "custom")
"""The types of the tools that have a handler."""
_HOSTED_KINDS = {tool_type: kind for kind in HOSTED_KINDS for tool_type in kind.tool_types}


class Tool(NamedTuple):
    definition: JsonObject
    path: str
    """Where it stands in the request, such as `tools[0]`."""
    namespace: str | None = None
    was_loaded: bool = False
    """Whether an item has brought it into the context."""

    @property
    def type(self) -> str | None:
        return text_at(self.definition, "type")

    @property
    def name(self) -> str | None:
        return name_in(self.definition)

    @property
    def is_handled_by_app(self) -> bool:
        return self.type in HANDLED_BY_APP

    @property
    def awaits_a_search(self) -> bool:
        return bool(self.definition.get("defer_loading")) and not self.was_loaded

    @property
    def call_kind(self) -> CallKind | None:
        """The kind of its calls, if the client answers any."""
        kind = _CALL_KINDS.get(self.type or "")
        return kind if kind and kind.is_run_by_client(self.definition) else None

    @property
    def hosted_kind(self) -> HostedKind | None:
        """The kind of its items, if the server runs it unasked."""
        kind = _HOSTED_KINDS.get(self.type or "")
        return kind if kind and kind.is_run_by_server(self.definition) else None

    def is_meant_by(self, reference: Json) -> bool:
        """Whether a `tool_choice`, or a reference in a `configuration_update`, names it."""
        kind = text_at(reference, "type")
        if kind == "mcp":
            return self.type == kind and self.definition.get("server_label") == reference.get("server_label")
        name = reference if isinstance(reference, str) else text_at(reference, "name")
        if name is None:
            return not self.name and _family_of(kind) == _family_of(self.type)
        namespace = text_at(reference, "namespace")
        if namespace is not None:
            return (self.namespace or self.name, self.name) == (namespace, name)
        if kind in HANDLED_BY_APP:
            return self.is_handled_by_app and name in (self.name, f"{self.namespace}.{self.name}")
        return name in (self.name, self.namespace)

    @property
    def identity(self) -> tuple[str | None, ...]:
        return self.type, self.namespace, self.name, text_at(self.definition, "server_label")


def _family_of(tool_type: str | None) -> object:
    """A built-in tool may have several spellings, such as `web_search` and `web_search_preview`."""
    return _CALL_KINDS.get(tool_type or "") or _HOSTED_KINDS.get(tool_type or "") or tool_type


def flatten(tools: Iterable[Json], path: str = "tools", namespace: str | None = None) -> Iterator[Tool]:
    """Each tool in a list, with a namespace followed by the tools inside it."""
    are_wrapped = path.endswith(_UPDATE_LISTS)
    for index, definition in enumerate(tools):
        place = f"{path}[{index}]"
        if not isinstance(definition, dict) or (are_wrapped and "reference" in definition):
            continue
        if are_wrapped and isinstance(definition.get("definition"), dict):
            definition = definition["definition"]
            place += ".definition"
        yield Tool(definition, place, namespace)
        if definition.get("type") == "namespace":
            yield from flatten(list_at(definition, "tools"), f"{place}.tools", text_at(definition, "name"))


def lists_in(item: JsonObject) -> Iterator[tuple[str, list[Json]]]:
    """The lists of tools that one of `DECLARING_ITEMS` brings, each with its path in the item."""
    tools = list_at(item, "tools")
    if tools:
        yield "tools", tools
    for path in _UPDATE_LISTS:
        tools = list_at(item.get("tools"), path.removeprefix("tools."))
        if tools:
            yield path, tools


def on_offer(declared: list[Json], items: Iterable[JsonObject]) -> list[Tool]:
    """A request's own tools, once these `DECLARING_ITEMS` have taken effect."""
    tools = list(flatten(declared))
    withdrawn: list[Tool] = []
    for item in items:
        update = object_at(item, "tools")
        replaces_all = isinstance(update.get("replace"), list)
        kept, removed = _parted(tools, list_at(update, "remove"))
        if replaces_all:
            kept, removed = [], tools
        withdrawn += removed

        entries = [*list_at(update, "replace"), *list_at(update, "add")]
        references = [object_at(entry, "reference") for entry in entries if object_at(entry, "reference")]
        withdrawn, restored = _parted(withdrawn, references)
        _, named_again = _parted(kept, references)
        defined = [tool for path, added in lists_in(item) for tool in flatten(added, path)]
        is_search = item.get("type") == "tool_search_output"
        tools = _merged(kept, [*restored, *named_again, *defined], redefines=not is_search)
    return tools


def _parted(tools: list[Tool], references: list[Json]) -> tuple[list[Tool], list[Tool]]:
    """Those that no reference names, and those that one does."""
    if not references:
        return tools, []
    unnamed: list[Tool] = []
    named: list[Tool] = []
    for tool in tools:
        is_named = any(tool.is_meant_by(reference) and not _misses(reference, tool) for reference in references)
        (named if is_named else unnamed).append(tool)
    return unnamed, named


def _misses(reference: Json, tool: Tool) -> bool:
    """Unlike a `tool_choice`, an update must give the namespace of a function that is in one."""
    is_of_a_function = text_at(reference, "type") in HANDLED_BY_APP
    return is_of_a_function and tool.namespace is not None and "namespace" not in reference


def _merged(tools: list[Tool], arrivals: list[Tool], *, redefines: bool) -> list[Tool]:
    """A search repeats the definition of a tool that it finds, in the server's spelling, so the first one stands."""
    merged = {tool.identity: tool for tool in tools}
    for tool in arrivals:
        standing = tool if redefines else merged.get(tool.identity, tool)
        merged[tool.identity] = standing._replace(was_loaded=True)
    return list(merged.values())
