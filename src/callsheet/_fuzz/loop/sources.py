"""The scenarios that `fuzz_loop` tries, for each stage that it has discovered."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

from hypothesis import strategies as st

from callsheet._fuzz.loop import known_scripts
from callsheet._fuzz.loop.discovery import Discovery, Stage
from callsheet._fuzz.loop.grounded import GroundedScenarios
from callsheet._fuzz.loop.handler_scripts import HandlerScripts
from callsheet._fuzz.loop.long_runs import long_scripts
from callsheet._fuzz.loop.observing import PlayedCall, played_calls
from callsheet._fuzz.loop.probes import Probes
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import FuzzedLoop, LoopRun
from callsheet._fuzz.loop.uncalled import UncalledTools
from callsheet._fuzz.loop.variations import Variations
from callsheet._fuzz.sources import Listed
from callsheet._fuzz.survey import Survey
from callsheet._fuzz.trials import Trial
from callsheet._simulator import strategy
from callsheet._simulator.director import Step
from callsheet._simulator.script import Move, calls_in
from callsheet._simulator.tools import PlayableTool

_OUT_OF_TIME = "the seconds ran out before all the known scripts had been played"
_MOST_STAGES_WITH_LONG_RUNS = 4
PLAYED_APART = ("endless-calls", "stuck")
"""The faults whose runs are long. A few known scripts show all that any would."""


class ChosenScenarios(Listed[Scenario, LoopRun]):
    """The empty script. Then, for each stage that a trial opens: each tool, the probes, and the known scripts.

    The variations come when no stage is waiting, and the grounded scenarios after those. Either may open more stages.
    """

    def __init__(self, fuzzed: FuzzedLoop, variations: Variations, survey: Survey) -> None:
        super().__init__(self._scenarios())
        self._discovery = discovery = fuzzed.discovery
        self._variations = variations
        self._survey = survey
        self._grounded = GroundedScenarios(survey, may_run_long=discovery.max_rounds is None)
        self._probes = Probes(survey, self._grounded.watched, fuzzed)
        self._handler_scripts = HandlerScripts(discovery, fuzzed.handlers, survey.tally)
        self._uncalled = UncalledTools(discovery, survey.tally)
        self._waiting: deque[Stage] = deque()
        self._long_runs_left = _MOST_STAGES_WITH_LONG_RUNS
        self._has_run_away = False
        self._quiet_tools: set[PlayableTool] = set()
        """Those that have been answered in a run that changed nothing else."""

    def learn(self, trial: Trial[Scenario, LoopRun]) -> None:
        run = trial.run
        steps = run.steps
        self._uncalled.learn(steps)
        self._count_calls(steps)
        if trial.bug is not None and trial.bug.took_long:
            self._has_run_away = True

        opened = []
        # An app's first run may differ from all that follow, as when it warms a cache.
        if run.ran_to_its_end and self._survey.tally.runs > 1:
            opened = self._discovery.learn(steps, finished=run.finished_messages())
            self._waiting.extend(opened)
            self._variations.learn(steps)
        calls = played_calls(run)
        self._note_quiet_tools(trial, calls)
        self._handler_scripts.learn(run, calls)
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
        while True:
            if self._waiting:
                stages.append(self._waiting.popleft())
                yield from self._for_stage(stages[-1])
                idle = 0
            elif (moves := self._variations.next_script()) is not None:
                yield from self._in_time([Scenario.of_script(moves)])
            elif idle < len(stages):
                stages.rotate(-1)
                scenario = self._grounded.next_for(stages[-1])
                idle = idle + 1 if scenario is None else 0
                if scenario is not None:
                    yield scenario
            else:
                break
        yield from self._in_time(self._last_scenarios())
        self._survey.remarks += self._discovery.unplayable_faults() + self._handler_scripts.unplayed_faults()
        self._discovery.has_tried_each_answer = True
        if not stages:
            yield Scenario.of_script([])  # This time, its lack of tools is a failure.

    def _for_stage(self, stage: Stage) -> Iterator[Scenario]:
        __tracebackhide__ = True
        marked_calls = {tool: self._grounded.add_tool(tool) for tool in stage.new_tools}
        yield from self._each_tool(stage)
        for tool in stage.new_tools:
            self._survey.tally.tools[tool.name].needs_no_function = tool.leaves_the_stage or not tool.kind.has_handler
        yield from self._probes.for_stage(stage, marked_calls)
        self._grounded.begin_with(marked_calls)
        yield from self._in_time(self._known_for(stage))

    def _known_for(self, stage: Stage) -> Iterator[Scenario]:
        faults = [name for name in self._discovery.playable_faults() if name != "stuck"]  # That one is a variation.
        for moves in chain(self._handler_scripts.healthy(stage), known_scripts.for_stage(stage)):
            yield Scenario.of_script(stage.way_there + moves)
        if faults:
            self._handler_scripts.decide_what_can_befall(stage)
        for moves in chain(known_scripts.with_faults(stage, faults), self._handler_scripts.faulty(stage)):
            yield Scenario.of_script(stage.way_there + moves)
        if stage.new_tools and self._long_runs_left:
            self._long_runs_left -= 1
            most_rounds = None if self._discovery.max_rounds is None else stage.rounds_left
            for moves in long_scripts(stage, most_rounds=most_rounds):
                yield Scenario.of_script(stage.way_there + moves, tests_length=True)

    def _last_scenarios(self) -> Iterator[Scenario]:
        """These build on what the grounded search has found."""
        for stage in list(self._discovery.stages):
            for moves in self._handler_scripts.with_real_values(stage):
                yield Scenario.of_script(stage.way_there + moves)
        yield from map(Scenario.of_script, self._handler_scripts.races_of_requests())
        for stage in self._discovery.stages if self._discovery.faults else ():
            self._handler_scripts.decide_what_can_befall(stage)  # More of each handler has run by now.

    def _in_time(self, scenarios: Iterable[Scenario]) -> Iterator[Scenario]:
        for scenario in scenarios:
            if self._survey.budget.has_spent():
                self._survey.remarks.append(_OUT_OF_TIME)
                return
            shows_the_same_bug_slowly = self._has_run_away and scenario.never_ends
            if not shows_the_same_bug_slowly and not self._handler_scripts.is_in_vain(scenario.moves):
                yield scenario

    def _each_tool(self, stage: Stage) -> Iterator[Scenario]:
        """A tool is called alone to see whether it leads anywhere. Of many tools, a group that doesn't is let off."""
        for group in known_scripts.groups_of(stage):
            if len(group) > 1:
                yield Scenario.of_script([*stage.way_there, tuple(tool.typical for tool in group)])
            for tool in group:
                if len(group) == 1 or tool not in self._quiet_tools:
                    yield Scenario.of_script([*stage.way_there, (tool.typical,)])


def drawn_scenarios(discovery: Discovery, variations: Variations) -> st.SearchStrategy[Scenario]:
    """The strategy is built at its first use, by when the chosen scenarios have discovered the stages."""

    def in_stage(stage: Stage) -> st.SearchStrategy[list[Move]]:
        faults = [name for name in discovery.playable_faults() if name not in PLAYED_APART]
        extras = strategy.Extras(stage.offer.hosted, has_programs=stage.offer.declarations.runs_programs)
        scripts = strategy.moves(stage.tools, faults, stage.rounds_left, extras)
        return scripts.map(lambda moves: stage.way_there + moves)

    def anywhere() -> st.SearchStrategy[list[Move]]:
        scripts = [*map(in_stage, discovery.stages), *variations.strategies()]
        return st.one_of(scripts or [st.just([])])

    return st.deferred(anywhere).map(Scenario.of_script)
