"""Notes each tool that an app declares, so that the report can name those that were never called, and say why."""

from collections.abc import Sequence

from callsheet._fuzz.loop.discovery import Discovery
from callsheet._fuzz.reach.tally import Tally
from callsheet._simulator.director import Step
from callsheet._simulator.offer import Offer
from callsheet._simulator.tools import PlayableTool
from callsheet._wire.tools import Tool

_NOT_ALLOWED = "tool_choice never allowed it"


class UncalledTools:
    def __init__(self, discovery: Discovery, tally: Tally) -> None:
        self._discovery = discovery
        self._tally = tally
        self._settled: set[PlayableTool] = set()
        """Those whose reason can no longer change."""

    def learn(self, steps: Sequence[Step]) -> None:
        lists_read = set()
        for step in steps:
            self._note_playable_tools(step.offer)
            tools = step.offer.declarations.tools
            if id(tools) not in lists_read:  # Equal lists in one run are one object.
                lists_read.add(id(tools))
                self._note_unplayable_kinds(tools)

    def _note_unplayable_kinds(self, tools: list[Tool]) -> None:
        for tool in tools:
            kind = None if tool.is_handled_by_app else tool.call_kind
            if kind is not None and not kind.names(tool.definition):
                self._tally.tools[str(tool.type)].why_not_called = "the simulated model can't call this kind"

    def _note_playable_tools(self, offer: Offer) -> None:
        if self._settled.issuperset(offer.declared):
            return
        allowed = set(offer.tools)
        for tool in offer.declared:
            if tool in self._settled:
                continue
            obstacle = offer.why_not_ready(tool) if tool in allowed else _NOT_ALLOWED
            reason = self._reason_for(tool, obstacle)
            self._tally.tools[tool.name].why_not_called = reason
            if reason != obstacle:
                self._settled.add(tool)

    def _reason_for(self, tool: PlayableTool, obstacle: str | None) -> str:
        """It is read only if the tool has had no call by the end. `obstacle` is one that a later request may lift."""
        if tool.is_named_in(self._discovery.exclude):
            return "named in exclude="
        if not tool.can_generate:
            return "a Lark grammar needs values="
        if obstacle is not None:
            return obstacle
        if self._discovery.max_rounds is not None:
            return f"not offered within max_rounds={self._discovery.max_rounds}"
        return "no script led back to where it was offered"
