"""Notes each tool that an app declares, so that the report can name those that were never called, and say why."""

from collections.abc import Sequence

from callsheet._fuzz.loop.discovery import Discovery
from callsheet._fuzz.reach.tally import Tally
from callsheet._json import Json
from callsheet._simulator.director import Step
from callsheet._simulator.offer import Offer
from callsheet._simulator.tools import PlayableTool
from callsheet._wire.items import list_at
from callsheet._wire.tools import flatten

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
            definitions = list_at(step.offer.fields, "tools")
            if id(definitions) not in lists_read:  # Equal lists in one run are one object.
                lists_read.add(id(definitions))
                self._note_built_in_tools(definitions)

    def _note_built_in_tools(self, definitions: list[Json]) -> None:
        for tool in flatten(definitions):
            if tool.is_built_in_for_the_app:
                self._tally.tools[str(tool.type)].why_not_called = "the simulated model can't call this kind"

    def _note_playable_tools(self, offer: Offer) -> None:
        if self._settled.issuperset(offer.declared):
            return
        allowed = set(offer.tools)
        for tool in offer.declared:
            if tool in self._settled:
                continue
            reason = self._reason_for(tool, is_allowed=tool in allowed)
            self._tally.tools[tool.name].why_not_called = reason
            if reason != _NOT_ALLOWED:
                self._settled.add(tool)

    def _reason_for(self, tool: PlayableTool, *, is_allowed: bool) -> str:
        """It is read only if the tool has had no call by the end."""
        if tool.name in self._discovery.exclude:
            return "named in exclude="
        if not tool.can_generate:
            return "a Lark grammar needs values="
        if not is_allowed:
            return _NOT_ALLOWED
        if self._discovery.max_rounds is not None:
            return f"not offered within max_rounds={self._discovery.max_rounds}"
        return "no script led back to where it was offered"
