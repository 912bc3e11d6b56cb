"""The scenarios that `fuzz_loop` tries, for each stage that it has discovered."""

from collections import deque

from hypothesis import strategies as st

from callsheet._fuzz.loop import known_scripts
from callsheet._fuzz.loop.discovery import Discovery, Stage
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._fuzz.sources import ExampleSource, TryExample
from callsheet._fuzz.trials import Found, Trial
from callsheet._guard.runner import Returned
from callsheet._simulator import strategy


class KnownScenarios(ExampleSource[Scenario, LoopRun]):
    """The empty script, and then the known scripts of each stage that a trial opens."""

    def __init__(self, discovery: Discovery) -> None:
        self._discovery = discovery
        self._waiting: deque[Stage] = deque()

    def learn(self, trial: Trial[Scenario, LoopRun]) -> None:
        run = trial.run
        if run.ran_to_its_end:
            opened = self._discovery.learn(run.director.steps, returned=isinstance(run.app, Returned))
            self._waiting.extend(opened)

    def search(self, try_example: TryExample[Scenario, LoopRun]) -> Found[Scenario, LoopRun] | None:
        __tracebackhide__ = True
        found = try_example(Scenario.of_script([]))
        while found is None and self._waiting:
            found = self._search_stage(self._waiting.popleft(), try_example)
        return found

    def _search_stage(
        self, stage: Stage, try_example: TryExample[Scenario, LoopRun]
    ) -> Found[Scenario, LoopRun] | None:
        __tracebackhide__ = True
        for moves in known_scripts.for_stage(stage, self._discovery.faults):
            found = try_example(Scenario.of_script(stage.way_there + moves))
            if found is not None:
                return found
        return None


def drawn_scenarios(discovery: Discovery) -> st.SearchStrategy[Scenario]:
    """The strategy is built at its first use, by when the known scenarios have discovered the stages."""
    # An endless run is long, and the known ones show all that any would.
    faults = [name for name in discovery.faults if name != "endless-calls"]

    def in_stage(stage: Stage) -> st.SearchStrategy[Scenario]:
        scripts = strategy.moves(stage.tools, faults, stage.rounds_left)
        return scripts.map(lambda moves: Scenario.of_script(stage.way_there + moves))

    return st.deferred(lambda: st.one_of([in_stage(stage) for stage in discovery.stages]))
