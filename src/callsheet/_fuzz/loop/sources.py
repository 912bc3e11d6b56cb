"""The scenarios that `fuzz_loop` tries, for each stage that it has discovered."""

from collections import deque
from collections.abc import Iterator

from hypothesis import strategies as st

from callsheet._fuzz.loop import known_scripts
from callsheet._fuzz.loop.discovery import Discovery, Stage
from callsheet._fuzz.loop.grounded import GroundedScenarios
from callsheet._fuzz.loop.observing import PlayedCall, played_calls
from callsheet._fuzz.loop.probes import Probes
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._fuzz.loop.uncalled import UncalledTools
from callsheet._fuzz.sources import Listed
from callsheet._fuzz.survey import Survey
from callsheet._fuzz.trials import Trial
from callsheet._guard.runner import Returned
from callsheet._simulator import strategy
from callsheet._simulator.director import Step
from callsheet._simulator.script import calls_in
from callsheet._simulator.tools import PlayableTool

_OUT_OF_TIME = "the seconds ran out before all the known scripts had been played"


class ChosenScenarios(Listed[Scenario, LoopRun]):
    """The empty script. Then, for each stage that a trial opens: each tool, the probes, and the known scripts.

    The grounded scenarios come when no stage is waiting, and may open more.
    """

    def __init__(self, discovery: Discovery, survey: Survey) -> None:
        super().__init__(self._scenarios())
        self._discovery = discovery
        self._survey = survey
        self._grounded = GroundedScenarios(survey, may_run_long=discovery.max_rounds is None)
        self._probes = Probes(survey, self._grounded.watched)
        self._uncalled = UncalledTools(discovery, survey.tally)
        self._waiting: deque[Stage] = deque()
        self._quiet_tools: set[PlayableTool] = set()
        """Those that have been answered in a run that changed nothing else."""

    def learn(self, trial: Trial[Scenario, LoopRun]) -> None:
        run = trial.run
        steps = run.director.steps
        self._uncalled.learn(steps)
        self._count_calls(steps)

        opened = []
        # An app's first run may differ from all that follow, as when it warms a cache.
        if run.ran_to_its_end and self._survey.tally.runs > 1:
            opened = self._discovery.learn(steps, returned=isinstance(run.app, Returned))
            self._waiting.extend(opened)
        calls = played_calls(run)
        self._note_quiet_tools(trial, calls)
        self._probes.learn(trial.example, calls)
        self._grounded.learn(trial, calls, is_news=bool(opened))

    def _count_calls(self, steps: list[Step]) -> None:
        for step in steps:
            for call in calls_in(step.move):
                if step.offer.tool_for(call) is not None:
                    self._survey.tally.tools[call.name].calls += 1

    def _note_quiet_tools(self, trial: Trial[Scenario, LoopRun], calls: list[PlayedCall]) -> None:
        steps = [step for step in trial.run.director.steps if not step.offer.is_aside]
        kept_its_tools = len(steps) > 1 and steps[-1].offer.tools == steps[-2].offer.tools
        if trial.bug is None and kept_its_tools and all(call.output is not None for call in calls):
            self._quiet_tools.update(call.tool for call in calls)

    def _scenarios(self) -> Iterator[Scenario]:
        __tracebackhide__ = True
        yield Scenario.of_script([])
        yield Scenario.of_script([])
        stages: deque[Stage] = deque()
        idle = 0
        while self._waiting or idle < len(stages):
            if self._waiting:
                stages.append(self._waiting.popleft())
                yield from self._for_stage(stages[-1])
                idle = 0
                continue
            stages.rotate(-1)
            scenario = self._grounded.next_for(stages[-1])
            idle = idle + 1 if scenario is None else 0
            if scenario is not None:
                yield scenario

    def _for_stage(self, stage: Stage) -> Iterator[Scenario]:
        __tracebackhide__ = True
        marked_calls = {tool: self._grounded.add_tool(tool) for tool in stage.new_tools}
        yield from self._each_tool(stage)
        for tool in stage.new_tools:
            self._survey.tally.tools[tool.name].needs_no_function = tool.leaves_the_stage
        yield from self._probes.for_stage(stage, marked_calls)
        self._grounded.begin_with(marked_calls)
        for moves in known_scripts.for_stage(stage, self._discovery.faults):
            if self._survey.budget.has_spent():
                self._survey.remarks.append(_OUT_OF_TIME)
                return
            yield Scenario.of_script(stage.way_there + moves)

    def _each_tool(self, stage: Stage) -> Iterator[Scenario]:
        """A tool is called alone to see whether it leads anywhere. Of many tools, a group that doesn't is let off."""
        for group in known_scripts.groups_of(stage):
            if len(group) > 1:
                yield Scenario.of_script([*stage.way_there, tuple(tool.typical for tool in group)])
            for tool in group:
                if len(group) == 1 or tool not in self._quiet_tools:
                    yield Scenario.of_script([*stage.way_there, (tool.typical,)])


def drawn_scenarios(discovery: Discovery) -> st.SearchStrategy[Scenario]:
    """The strategy is built at its first use, by when the chosen scenarios have discovered the stages."""
    # An endless run is long, and the known ones show all that any would.
    faults = [name for name in discovery.faults if name != "endless-calls"]

    def in_stage(stage: Stage) -> st.SearchStrategy[Scenario]:
        scripts = strategy.moves(stage.tools, faults, stage.rounds_left)
        return scripts.map(lambda moves: Scenario.of_script(stage.way_there + moves))

    def in_any_stage() -> st.SearchStrategy[Scenario]:
        return st.one_of([in_stage(stage) for stage in discovery.stages] or [st.just(Scenario.of_script([]))])

    return st.deferred(in_any_stage)
