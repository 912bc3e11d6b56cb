"""The director of a fuzzer's scripts."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from callsheet._simulator.director import FINAL_ANSWER, Answerer, Director
from callsheet._simulator.links import BrokenLink, has_links, resolved
from callsheet._simulator.offer import COMPACTION, Offer
from callsheet._simulator.parts import Call, Item, Part, Parts, Reasoning, whole
from callsheet._simulator.script import Move, calls_in
from callsheet._simulator.tools import PlayableTool
from callsheet._wire.kinds import CallKind

STRAY_TOOL = "no_such_tool"
"""The name that the `unknown-tool` fault calls."""


class FuzzDirector(Director):
    """Plays a generated script, which must never make a healthy model do what it would not.

    A hand-written script may do that, since its author knows the app.
    """

    is_by_hand = False

    def __init__(self, answer: Answerer | None, *, exclude: Collection[str], final: Collection[str]) -> None:
        """`final` names the tools at which the app means to stop, and so to answer nothing called beside them."""
        super().__init__((), answer)
        self._exclude = exclude
        self._final = final
        self.knew_better = False
        """Whether a default differed from the one that `simulate` would play."""

    def _scripted_move(self, offer: Offer) -> Move | None:
        if self.pending and offer.tools:
            self._drop_calls_that_lead_nowhere(offer)
        return super()._scripted_move(offer)

    def _drop_calls_that_lead_nowhere(self, offer: Offer) -> None:
        """A link leads nowhere if the call that it follows went another way this time."""
        while self.pending:
            move = self.pending[0]
            if not isinstance(move, tuple):
                return
            parts = tuple(part for part in move if self._leads_somewhere(offer, part))
            if len(parts) == len(move) or calls_in(parts):
                self.pending[0] = parts
                return
            self.pending.popleft()

    def _leads_somewhere(self, offer: Offer, part: Part) -> bool:
        if not isinstance(part, Call) or not has_links(part.arguments):
            return True
        tool = offer.tool_for(part)
        try:
            call = replace(part, arguments=resolved(part.arguments, offer.outputs_of))
        except BrokenLink:
            return False
        return tool is None or tool.accepts(call)

    def _can_call(self, offer: Offer, call: Call) -> bool:
        if call.name == STRAY_TOOL:
            return super()._can_call(offer, call)
        tool = offer.tool_for(call)
        if tool is None or offer.why_not_ready(tool) or not super()._can_call(offer, call):
            return False
        return has_links(call.arguments) or tool.accepts(call)

    def _defer(self, parts: Parts) -> None:
        """They are dropped, since more rounds could pass `max_rounds`."""

    def _fitted(self, offer: Offer, parts: Parts) -> Parts:
        if any(call.name in self._final for call in calls_in(parts)):
            parts = tuple(part for part in parts if not self._is_call_to_go_on(part))
        parts = tuple(_within_known_habits(offer, parts))
        return super()._fitted(offer, parts or (FINAL_ANSWER,))

    def _is_call_to_go_on(self, part: Part) -> bool:
        call = whole(part)
        return isinstance(call, Call) and call.name not in self._final

    def _may_choose(self, tool: PlayableTool) -> bool:
        return tool.may_be_chosen(self._exclude)

    def _tool_when_forced(self, tools: Sequence[PlayableTool]) -> PlayableTool:
        candidates = [tool for tool in tools if not tool.is_named_in(self._exclude)]
        if not candidates:
            raise ValueError(f"tool_choice forces a call to {tools[0].name!r}, which exclude names")
        # Going through the other tools first could pass a sound app's cap on rounds.
        endings = [tool for tool in candidates if self._is_untried_ending(tool)]
        if endings:
            candidates = endings
        tool = super()._tool_when_forced(candidates)
        if tool.values or tool is not super()._tool_when_forced(tools):
            self.knew_better = True
        return tool

    def _is_untried_ending(self, tool: PlayableTool) -> bool:
        is_ending = tool.name in self._final or tool.ends_runs
        return is_ending and self.times_forced[tool.namespace, tool.name] == 0


def _within_known_habits(offer: Offer, parts: Parts) -> Iterator[Part]:
    """The parts, less those that this model is not known to send in reply to this request."""
    lone_kinds: set[CallKind] = set()
    previous: Part | None = None
    for part in parts:
        uncut = whole(part)
        if isinstance(uncut, Reasoning) and not offer.may_reason:
            continue
        if isinstance(uncut, Item) and not _may_leave(offer, uncut):
            continue
        if isinstance(uncut, str) and isinstance(previous, str) and not offer.has_phases:
            continue  # Commentary just before the answer came in with phases.
        tool = offer.tool_for(uncut) if isinstance(uncut, Call) else None
        if tool is not None and tool.kind.comes_alone:
            if tool.kind in lone_kinds:
                continue
            lone_kinds.add(tool.kind)
        previous = part
        yield part


def _may_leave(offer: Offer, item: Item) -> bool:
    if item == COMPACTION:
        return offer.compaction is not None
    if item.item["type"] == "mcp_list_tools":
        return bool(offer.declarations.mcp_servers)
    return item in offer.hosted
