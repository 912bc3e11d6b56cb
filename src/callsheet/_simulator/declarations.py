"""What a request's tools, and the items that change them, put at the model's disposal."""

from dataclasses import dataclass
from functools import cached_property

from callsheet._identity_cache import cached_by_identity
from callsheet._json import Json, JsonObject, list_at, object_at, text_at
from callsheet._ledger import Turn
from callsheet._simulator.responses import echoed_tool
from callsheet._simulator.tools import PlayableTool, Toolbox
from callsheet._wire.tools import Tool, flatten


@dataclass(frozen=True, eq=False, kw_only=True)
class Declarations:
    """Most requests of a run have the same, so they are read once and shared."""

    tools: list[Tool]
    """Of every kind."""
    echoed_tools: list[Json]
    """The request's own, as each response repeats them."""
    playable: list[PlayableTool]
    hosted: list[Tool]
    mcp_servers: list[Tool]
    unloaded: frozenset[PlayableTool]
    """The deferred tools that no search has found yet."""
    searches_on_server: bool
    runs_programs: bool
    text_format: JsonObject
    """As a `configuration_update` has set it, or else empty."""
    effort: str | None
    """The same, for the effort of reasoning."""

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(tool.name for tool in self.playable)

    @cached_property
    def argument_names(self) -> frozenset[frozenset[str]]:
        """Those of each tool."""
        return frozenset(tool.argument_names for tool in self.playable)


def declarations_of(turn: Turn, toolbox: Toolbox | None) -> Declarations:
    """A fuzzer has a toolbox, in which it keeps what it learns of each tool."""
    declared = list_at(turn.fields, "tools")
    if toolbox is None and not turn.context.declaring:
        return _shared_declarations(declared)
    updates = [entry.item for entry in turn.context.declaring_entries() if entry.type == "configuration_update"]
    return _declarations(declared, turn.tools(), updates, toolbox or Toolbox())


@cached_by_identity
def _shared_declarations(declared: list[Json]) -> Declarations:
    """A suite declares the same few lists in test after test."""
    return _declarations(declared, list(flatten(declared)), [], Toolbox())


def _declarations(declared: list[Json], tools: list[Tool], updates: list[JsonObject], toolbox: Toolbox) -> Declarations:
    deferred = [tool for tool in tools if tool.is_handled_by_app and tool.awaits_a_search]
    formats = (object_at(update.get("text"), "format") for update in updates)
    efforts = (text_at(update.get("reasoning"), "effort") for update in updates)
    built_in = [tool for tool in tools if not tool.is_handled_by_app]
    return Declarations(
        tools=tools,
        echoed_tools=_echoed(declared),
        playable=toolbox.playable(tools),
        hosted=[tool for tool in built_in if tool.hosted_kind],
        mcp_servers=[tool for tool in built_in if tool.type == "mcp"],
        unloaded=frozenset(toolbox.playable(deferred)),
        searches_on_server=any(tool.type == "tool_search" and not tool.call_kind for tool in built_in),
        runs_programs=any(tool.type == "programmatic_tool_calling" for tool in built_in),
        text_format=next(filter(None, formats), {}),
        effort=next(filter(None, efforts), None),
    )


@cached_by_identity
def _echoed(tools: list[Json]) -> list[Json]:
    return [echoed_tool(tool) for tool in tools]
