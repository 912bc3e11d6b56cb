"""Learns an app's tools from its requests, and the way to each set of them.

Nobody tells `fuzz_loop` the tools. It starts with the empty script, and reads each request of each run. A request opens
a stage if it offers something that no script has been made for: a new tool, a known tool that may now be called in
parallel, the tools of another question, or those of another agent behind a router. The stage remembers the moves that
led there, so that a script can return.

For a triage agent that hands off to billing, the first run opens a stage with `to_billing`. The run that calls that
tool opens a second stage with `refund`, whose way there is `[Call("to_billing")]`.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from callsheet import _settings
from callsheet._blocks.block import checked_serve
from callsheet._json import text_at
from callsheet._simulator.director import Step
from callsheet._simulator.faults import Faults, fault_names, what_it_needs
from callsheet._simulator.offer import Offer
from callsheet._simulator.parts import Call
from callsheet._simulator.script import Move, calls_in
from callsheet._simulator.strategy import checked_max_rounds
from callsheet._simulator.tools import LoopValues, PlayableTool, Toolbox

USUAL_ROUNDS = 3
USUAL_CALLS = 5
"""In one round. Every app must bear this many, and the usual rounds. Past either, it may stop at a cap of its own."""
FEW_TOOLS = 12
"""Each request carries every tool, so with more than this, requests are dear and the search makes fewer."""

_DEEPEST = 100
"""Rounds on the way to a stage. An app may make up a new tool for every request."""
_MOST_SCHEMAS = 4
"""For one tool's name. A tool that is built afresh for each request would otherwise be new for ever."""
_MOST_QUESTIONS = 4
_MOST_PATHS = 6
"""Behind a router, to tools that are known already. An app may write its answer into the next instructions."""
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True, kw_only=True)
class Stage:
    """A set of tools, such as an agent's after a handoff, or the same again for the app's next question."""

    way_there: list[Move]
    tools: list[PlayableTool]
    """The new ones come first."""
    new_tools: list[PlayableTool]
    tools_before: Sequence[PlayableTool]
    """Those on offer at the last move of the way there."""
    rounds_left: int
    offer: Offer
    """That of the request which opened it."""

    @property
    def allows_several(self) -> bool:
        """Whether one turn may hold more than one call."""
        return self.offer.allows_several

    @property
    def has_many_tools(self) -> bool:
        return len(self.tools) > FEW_TOOLS


@dataclass(frozen=True, kw_only=True)
class Opening:
    """A request at which a script could take over."""

    steps: Sequence[Step]
    index: int
    """Of its own step."""
    tools: list[PlayableTool]
    """Those that the script could call there. It may be none."""
    rounds_left: int

    @property
    def step(self) -> Step:
        return self.steps[self.index]

    @property
    def offer(self) -> Offer:
        return self.step.offer

    @property
    def step_before(self) -> Step | None:
        return self.steps[self.index - 1] if self.index else None

    @property
    def starts_a_question(self) -> bool:
        return self.step_before is None or not calls_in(self.step_before.move)

    def way_there(self) -> list[Move]:
        return [step.as_written for step in self.steps[: self.index]]


class Discovery:
    def __init__(
        self,
        *,
        values: LoopValues | None = None,
        exclude: Iterable[str] = (),
        faults: Faults = (),
        max_rounds: int | None = None,
        in_a_conversation: bool = False,
        serve: bool = False,
    ) -> None:
        self.serve = checked_serve(serve)
        self.is_served = serve or _settings.current().uses_shared_server()
        """Whether the app may be in another process."""
        self.toolbox = Toolbox(values or {})
        self.exclude = frozenset(_settings.as_list(exclude))
        self.faults = fault_names(faults, in_a_conversation=in_a_conversation, is_served=self.is_served)
        self.named_faults = [] if faults is True else self.faults
        self._most_questions = 1 if in_a_conversation else _MOST_QUESTIONS
        """A conversation has scripts of its own for its later messages."""
        self._unmet_needs: dict[str, str | None] = dict.fromkeys(self.faults)
        """For each fault that no request has suited so far, what they lacked."""
        self.stages: list[Stage] = []
        self.has_tried_each_answer = False
        """Until it has, a structured answer may yet lead to the app's first tools."""
        self.max_rounds = None if max_rounds is None else checked_max_rounds(max_rounds)
        self._staged: dict[PlayableTool, None] = {}
        """The tools that are in some stage, as a set that keeps its order."""
        self._staged_in_parallel: set[PlayableTool] = set()
        self._schemas: Counter[str] = Counter()
        self._agents: set[Hashable] = set()

    def learn(self, steps: Sequence[Step], *, finished: Sequence[Sequence[Step]]) -> list[Stage]:
        """Take in one run, and give the stages that it opened. `finished` holds each message that returned."""
        # Only the first run shows the app's questions: its script is empty, so each of its answers ends one.
        questions_left = 0 if self.stages else self._most_questions
        opened = []
        for opening in self.openings(steps):
            self._note_needs(opening.offer)
            if not opening.tools:
                continue
            is_question = questions_left > 0 and opening.starts_a_question
            if is_question:
                questions_left -= 1
            new_tools = [tool for tool in opening.tools if self._is_new(tool)]
            is_a_path = self._starts_a_path(opening)
            if is_question or new_tools or is_a_path or self._frees_a_tool(opening):
                opened.append(self._open_stage(opening, new_tools))
        self._note_handoffs(_without_asides(steps))
        for message in finished:
            self._note_the_ending(_without_asides(message))
        return opened

    def may_find_tools(self, steps: Sequence[Step]) -> bool:
        """Whether a script could call a tool in this run, or may be able to after another answer."""
        for opening in self.openings(steps):
            if opening.tools or (opening.offer.wants_json and not self.has_tried_each_answer):
                return True
        return False

    def playable_faults(self) -> list[str]:
        """Those that some request of the app can suffer."""
        return [name for name in self.faults if name not in self._unmet_needs]

    def unplayable_faults(self) -> list[str]:
        """A sentence on each that the user named, and that no request can suffer."""
        if not self.named_faults:
            return []
        return [f'never played the fault "{name}" (no request had {need})' for name, need in self._unmet_needs.items()]

    def _note_needs(self, offer: Offer) -> None:
        needs = {name: what_it_needs(name, offer) for name in self._unmet_needs}
        self._unmet_needs = {name: need for name, need in needs.items() if need is not None}

    def tool_for(self, call: Call) -> PlayableTool | None:
        for tool in self._staged:
            if tool.name == call.name and tool.namespace == call.namespace and tool.accepts(call):
                return tool
        return None

    def tools_named(self, name: str) -> list[PlayableTool]:
        return [tool for tool in self._staged if tool.name == name]

    def check_names(self) -> None:
        """Raises `ValueError` if `values` or `exclude` has a typo, to judge by the tools seen so far."""
        self.toolbox.check_names(self.exclude)

    def openings(self, steps: Sequence[Step]) -> Iterator[Opening]:
        steps = _without_asides(steps)
        most_rounds = self.max_rounds or _DEEPEST
        rounds = 0
        for index, step in enumerate(steps):
            if rounds > most_rounds:
                return
            tools = []
            if rounds < most_rounds:
                tools = [tool for tool in step.offer.ready_tools if tool.may_be_chosen(self.exclude)]
            rounds_left = max((self.max_rounds or USUAL_ROUNDS) - rounds, 1)
            yield Opening(steps=steps, index=index, tools=tools, rounds_left=rounds_left)
            if uses_a_round(step):
                rounds += 1

    def _is_new(self, tool: PlayableTool) -> bool:
        return tool not in self._staged and self._schemas[tool.name] < _MOST_SCHEMAS

    def _starts_a_path(self, opening: Opening) -> bool:
        """Whether a structured answer has led to an agent that no request has shown. It may share its tools."""
        before = opening.step_before
        if before is None or not before.offer.wants_json or not opening.starts_a_question:
            return False
        fields = opening.offer.fields
        instructions = _DIGITS.sub("", text_at(fields, "instructions") or "")  # They may hold the time.
        agent = (text_at(fields, "model"), instructions, tuple(opening.tools))
        is_new = agent not in self._agents and len(self._agents) < _MOST_PATHS
        if is_new:
            self._agents.add(agent)
        return is_new

    def _frees_a_tool(self, opening: Opening) -> bool:
        """Whether a tool that could only be called alone may now be called in parallel."""
        if not opening.offer.allows_several:
            return False
        return any(tool in self._staged and tool not in self._staged_in_parallel for tool in opening.tools)

    def _open_stage(self, opening: Opening, new_tools: list[PlayableTool]) -> Stage:
        self._schemas.update(tool.name for tool in new_tools)
        self._staged.update(dict.fromkeys(opening.tools))
        if opening.offer.allows_several:
            self._staged_in_parallel.update(opening.tools)
        other_tools = [tool for tool in opening.tools if tool not in new_tools]
        stage = Stage(
            way_there=opening.way_there(),
            tools=new_tools + other_tools,
            new_tools=new_tools,
            tools_before=opening.step_before.offer.tools if opening.step_before else (),
            rounds_left=opening.rounds_left,
            offer=opening.offer,
        )
        self.stages.append(stage)
        return stage

    def _note_handoffs(self, steps: Sequence[Step]) -> None:
        """A lone call is a handoff if other tools then take the place of those that were on offer."""
        for step, following in pairwise(steps):
            calls = calls_in(step.move)
            if len(calls) != 1 or step.offer.declared is following.offer.declared:
                continue
            before = {tool.name for tool in step.offer.tools}
            after = {tool.name for tool in following.offer.tools}
            tool = step.offer.tool_for(calls[0])
            if tool is not None and before - after and (after - before or _is_named_as_a_handoff(tool)):
                tool.changes_tools = True

    def _note_the_ending(self, steps: Sequence[Step]) -> None:
        """If the app returned straight after a lone call, that tool is one that ends its runs."""
        if not steps or len(steps) > (self.max_rounds or USUAL_ROUNDS):
            return  # A long run may have stopped at the app's cap on rounds instead.
        last = steps[-1]
        for tool in last.offer.tools:
            # With other parts beside the call, the stop may be the app's bug.
            if tool in self._staged and last.move == (tool.typical,):
                tool.ends_runs = True


def uses_a_round(step: Step) -> bool:
    """A call that the app forced is its own choice, so it uses up none of our rounds."""
    return bool(calls_in(step.move)) and not step.offer.forces_one


def _is_named_as_a_handoff(tool: PlayableTool) -> bool:
    """The agent behind it may have no tools, and an app that ends its rounds withdraws its tools too."""
    return tool.name.startswith(("transfer_to", "handoff", "to_"))


def _without_asides(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if not step.offer.is_aside]
