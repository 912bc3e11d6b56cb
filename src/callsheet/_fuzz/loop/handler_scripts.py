"""The known scripts that need a watched handler, or that a watched handler gives a meaning to."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from callsheet._fuzz.grounding.outputs import Output
from callsheet._fuzz.loop.discovery import FEW_TOOLS, Discovery, Stage
from callsheet._fuzz.loop.observing import PlayedCall
from callsheet._fuzz.loop.races import sends_side_by_side, with_one_slow_request
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._fuzz.reach.tally import Tally
from callsheet._fuzz.tracing.catching import caught_by
from callsheet._simulator.app_faults import HANDLER_FAULTS, alone
from callsheet._simulator.faults import OF_THE_APP, faulty_scripts
from callsheet._simulator.parts import Call, HandlerFault
from callsheet._simulator.script import Move, calls_in, parts_of
from callsheet._simulator.tools import PlayableTool
from callsheet._watching.handlers import KnownHandlers

_Scripts = Iterator[list[Move]]

_MOST_VAIN_HOLDS = 2
"""Each takes a moment. After these, the app is taken to run one handler at a time."""
_INVITE_A_RETRY = ("server-error", "disconnect", "failed")
_WHY_UNPLAYED = {
    "tool-error": "no watched handler lets an Exception out",
    "interrupt": "it could land nowhere",
    "reorder": "nothing ran concurrently",
}


class HandlerScripts:
    def __init__(self, discovery: Discovery, handlers: KnownHandlers, tally: Tally) -> None:
        self._discovery = discovery
        self._handlers = handlers
        self._tally = tally
        self._played_faults: set[str] = set()
        self._run_apart = False
        """Whether handlers have run on a thread or in a task of their own."""
        self._vain_holds = 0
        self._races: list[list[Move]] = []
        """Each makes one request slow, in an app that sends several at once."""
        self._turned_down: set[PlayableTool] = set()
        """Those whose telling calls give errors, as a made-up id does."""
        self._accepted: dict[PlayableTool, list[Call]] = defaultdict(list)

    def learn(self, run: LoopRun, calls: Sequence[PlayedCall]) -> None:
        backstage = run.backstage
        self._played_faults.update(fault.name for fault in backstage.faults)
        self._run_apart |= not backstage.runs.flows <= backstage.askers
        self._vain_holds += backstage.handler_faults.has_held_in_vain
        if not self._races and not backstage.faults and sends_side_by_side(run):
            self._races = list(with_one_slow_request(run))
        if self._discovery.faults and not backstage.faults:
            for call in calls:
                self._note_outcome(call)

    def healthy(self, stage: Stage) -> _Scripts:
        """Calls whose values differ, so that a result or an argument which strays can be seen to."""
        tools = [tool for tool in self._watched(stage) if tool in stage.new_tools and not tool.leaves_the_stage]
        if stage.has_many_tools and stage.allows_several and tools:  # So many tools share one dispatcher.
            yield [(*tools[0].telling_calls, tools[-1].telling_calls[1])]
            return
        for tool in tools[:FEW_TOOLS]:
            first, second = tool.telling_calls
            if stage.allows_several:
                yield [(first, second)]
            if stage.rounds_left > 1 and (tool is tools[0] or not stage.allows_several):
                yield [(first,), (second,)]
        if stage.allows_several and len(tools) > 1:
            yield [(tools[0].telling_calls[0], tools[1].telling_calls[1])]

    def decide_what_can_befall(self, stage: Stage) -> None:
        """Call it once the healthy scripts have shown how each handler runs."""
        for tool in self._watched(stage):
            tally = self._tally.tools[tool.name]
            caught = {name for entry in tally.entries for name in caught_by(entry, tally.functions)}
            faults: set[HandlerFault] = set()
            if caught.isdisjoint({"Exception", "BaseException", "RuntimeError"}):
                faults.update(HANDLER_FAULTS["tool-error"])
            if caught.isdisjoint({"KeyboardInterrupt", "BaseException"}):
                faults.update(HANDLER_FAULTS["interrupt"])
            if self._can_race:
                faults.add("slow")
            tool.handler_faults = frozenset(faults)

    def faulty(self, stage: Stage) -> _Scripts:
        """Each fault in each new tool's handler. The scripts of the faults themselves keep to one tool."""
        tools = [tool for tool in self._watched(stage) if tool in stage.new_tools]
        for tool in tools:
            yield from self._in_the_handler_of(tool, stage, is_thorough=tool is tools[0] or not stage.has_many_tools)
        for tool in tools[:1]:
            yield from self._retries_after(tool)

    def with_real_values(self, stage: Stage) -> _Scripts:
        """A handler that turns a call down does nothing twice, so its faults are played again with calls that work."""
        tools = [tool for tool in stage.new_tools if tool in self._turned_down and self._accepted[tool]]
        for tool in tools[:FEW_TOOLS]:
            tool.telling_calls = [*self._accepted[tool], *tool.telling_calls][:2]
            faults = [name for name in self._discovery.faults if name in OF_THE_APP]
            yield from faulty_scripts(faults, [tool])
            yield from self._retries_after(tool)

    def races_of_requests(self) -> _Scripts:
        """Each is whole, with its way there."""
        if "reorder" in self._discovery.faults:
            yield from self._races

    def is_in_vain(self, moves: Sequence[Move]) -> bool:
        return not self._can_race and any(call.fault == "slow" for move in moves for call in calls_in(move))

    def unplayed_faults(self) -> list[str]:
        """A sentence on each that the user named, and that found no place."""
        names = [
            name for name in self._discovery.named_faults if name in OF_THE_APP and name not in self._played_faults
        ]
        return [f'never played the fault "{name}" ({_WHY_UNPLAYED[name]})' for name in names]

    @property
    def _can_race(self) -> bool:
        return self._run_apart and self._vain_holds < _MOST_VAIN_HOLDS

    def _watched(self, stage: Stage) -> list[PlayableTool]:
        return [tool for tool in stage.tools if tool.name in self._handlers.definitions and tool.telling_calls]

    def _note_outcome(self, played: PlayedCall) -> None:
        tool = played.tool
        if not tool.telling_calls or len(self._accepted[tool]) > 1:
            return
        call = tool.call(played.arguments)
        has_worked = played.output is not None and not Output(played.output).is_error
        if has_worked and call not in self._accepted[tool]:
            self._accepted[tool].append(call)
        elif not has_worked and call in tool.telling_calls:
            self._turned_down.add(tool)

    def _in_the_handler_of(self, tool: PlayableTool, stage: Stage, *, is_thorough: bool) -> _Scripts:
        faults = self._discovery.faults
        for name, (plainest, *_) in HANDLER_FAULTS.items():
            if name in faults and plainest in tool.handler_faults:
                yield [(alone(tool, plainest),)]
        others = [each for each in self._watched(stage) if each is not tool and not each.leaves_the_stage]
        if not is_thorough or not stage.allows_several or tool.leaves_the_stage:
            return
        if "reorder" in faults and "slow" in tool.handler_faults:
            for other in [tool, *others[:1]]:
                yield [(alone(tool, "slow"), other.telling_calls[1])]
        for name, (plainest, *_) in HANDLER_FAULTS.items():
            if others and name in faults and plainest in tool.handler_faults:
                yield [(others[0].telling_calls[1], alone(tool, plainest))]

    def _retries_after(self, tool: PlayableTool) -> _Scripts:
        faults = [name for name in self._discovery.playable_faults() if name in _INVITE_A_RETRY]
        for failures in faulty_scripts(faults, [tool]):
            if not any(map(parts_of, failures)):
                yield [(tool.telling_calls[0],), *failures]
