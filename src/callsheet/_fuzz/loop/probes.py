"""The runs in which `fuzz_loop` locates each tool's function, so that it can watch it from then on."""

from collections import Counter
from collections.abc import Iterator, Mapping
from types import CodeType

from callsheet._fuzz.loop.discovery import Stage
from callsheet._fuzz.loop.observing import PlayedCall
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import FuzzedLoop
from callsheet._fuzz.survey import Survey
from callsheet._fuzz.tracing.locating import Located, ProbeCall, is_named_after, locate
from callsheet._fuzz.tracing.lookout import Lookout
from callsheet._fuzz.tracing.purity import only_computes
from callsheet._fuzz.tracing.visits import OwnCode
from callsheet._simulator.parts import Call
from callsheet._simulator.tools import PlayableTool
from callsheet._watching.handlers import Definition, can_be_judged

_CALLS_AT_ONCE = 32
_COMMON = {"", "0", "1", "a"}


class Probes:
    def __init__(self, survey: Survey, watched: dict[str, set[OwnCode]], fuzzed: FuzzedLoop) -> None:
        """It adds the functions that it finds for each tool to `watched`, and to the handlers of `fuzzed`."""
        self._handlers = fuzzed.handlers
        self._named = fuzzed.named_handlers
        self._survey = survey
        self._watched = watched
        self._probe: Scenario | None = None
        self._tools: set[PlayableTool] = set()
        self._lookout: Lookout | None = None
        self._settled: set[PlayableTool] = set()
        """The tools of which another probe would show no more."""
        self._found: list[CodeType] = []
        """What is to be watched when the stage's probes are over."""
        self._located: list[tuple[str, Definition]] = []
        """The handlers among that, each with its tool."""

    def for_stage(self, stage: Stage, calls: Mapping[PlayableTool, Call]) -> Iterator[Scenario]:
        """First many tools in a run, since tracing all of a run is slow. Then alone, each that is still in doubt."""
        for tool in [tool for tool in calls if tool.name in self._named]:
            self._take_in_handler(tool, self._named[tool.name])
            self._survey.tally.tools[tool.name].was_named = True
        calls = {tool: call for tool, call in calls.items() if tool.name not in self._named}
        together = [tool for tool in calls if not tool.leaves_the_stage]
        if stage.allows_several and len(together) > 1:
            for start in range(0, len(together), _CALLS_AT_ONCE):
                yield self._probe_of(stage, {tool: calls[tool] for tool in together[start : start + _CALLS_AT_ONCE]})
        for tool, call in calls.items():
            if tool not in self._settled:
                yield self._probe_of(stage, {tool: call})
        found, self._found = self._found, []
        self._survey.watcher.stand_ins.watch_codes(found)
        for name, definition in self._located:
            self._handlers.add(name, definition)
        self._located = []

    def learn(self, scenario: Scenario, played: list[PlayedCall]) -> None:
        if scenario is not self._probe or self._lookout is None:
            return
        played = [call for call in played if call.tool in self._tools]
        counts = Counter(value for call in played for value in call.values)
        calls = [_as_probe_call(call, counts) for call in played]
        for call, probe_call in zip(played, calls, strict=True):
            located = locate(probe_call, calls, self._lookout.invocations)
            had_its_chance = call.output is not None and probe_call.marks and not self._lookout.gave_up
            if located.function is not None or had_its_chance:
                self._settled.add(call.tool)
            self._take_in(call.tool, located)
        self._lookout = None

    def _take_in(self, tool: PlayableTool, located: Located) -> None:
        watcher = self._survey.watcher
        for module in located.modules:
            watcher.adopt_package(module)
        if located.function is not None:
            code = located.function.code
            may_be_a_helper = not is_named_after(tool.name, code) and only_computes(watcher.own_code(code))
            self._take_in_handler(tool, Definition(located.function.module, code, may_be_a_helper=may_be_a_helper))
        for other in located.others:
            self._watch(tool, other.code)

    def _take_in_handler(self, tool: PlayableTool, definition: Definition) -> None:
        own = self._watch(tool, definition.code)
        self._survey.watcher.adopt_package(definition.module)
        self._survey.watcher.note_handler(own)
        tally = self._survey.tally.tools[tool.name]
        tally.entries.add(own)
        if can_be_judged(definition.code):
            self._located.append((tool.name, definition))
        else:
            tally.is_a_generator = True

    def _watch(self, tool: PlayableTool, code: CodeType) -> OwnCode:
        self._found.append(code)
        own = self._survey.watcher.own_code(code)
        self._watched[tool.name].add(own)
        return own

    def _probe_of(self, stage: Stage, calls: Mapping[PlayableTool, Call]) -> Scenario:
        names = [frozenset(tool.arguments_of(call) or ()) for tool, call in calls.items()]
        declared = [tool.argument_names for tool in calls]
        self._survey.lookout = self._lookout = Lookout([tool.name for tool in calls], names, declared)
        self._tools = set(calls)
        self._probe = Scenario.of_script([*stage.way_there, tuple(calls.values())])
        return self._probe


def _as_probe_call(call: PlayedCall, counts: Counter[str]) -> ProbeCall:
    marks = frozenset(value for value in call.values - _COMMON if counts[value] == 1)
    output = (call.output or "").casefold()
    return ProbeCall(call.tool.name, call.call_id, frozenset(call.arguments), marks, output)
