"""Learns an app's tools from its requests, and the way to each set of them, and makes scripts from that."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hypothesis import strategies as st

from callsheet._fuzz.loop import known_scripts
from callsheet._fuzz.loop.shrinking import simpler_scripts
from callsheet._simulator import strategy
from callsheet._simulator.director import Step
from callsheet._simulator.faults import Faults, fault_names
from callsheet._simulator.script import Call, Move, calls_in
from callsheet._simulator.tools import LoopValues, PlayableTool, Toolbox

_MOST_SCHEMAS = 4  # For one name. A tool that is built afresh for each request would be new for ever.
_MOST_QUESTIONS = 4


class Stage(NamedTuple):
    """A set of tools, such as an agent's after a handoff, or the same again for the app's next question."""

    way_there: list[Move]
    tools: list[PlayableTool]
    new: list[PlayableTool]
    rounds: int
    """How many more turns with calls may follow."""
    several: bool


class Exploration:
    def __init__(self, values: LoopValues | None, exclude: Iterable[str], faults: Faults, max_rounds: int) -> None:
        self.toolbox = Toolbox(values or {})
        self.exclude = frozenset([exclude] if isinstance(exclude, str) else exclude)
        self.stages: list[Stage] = []
        self._faults = fault_names(faults)
        self._max_rounds = strategy.round_count(max_rounds)
        self._seen: dict[PlayableTool, bool] = {}
        """Each tool, and whether it has been on offer along with parallel calls."""
        self._schemas: Counter[str] = Counter()

    def learn(self, steps: Sequence[Step], *, returned: bool) -> None:
        """From one run's steps. The first run has an empty script, so each of its answers ends a question."""
        steps = [step for step in steps if not step.offer.is_aside]
        rounds, questions = self._max_rounds, 0 if self.stages else _MOST_QUESTIONS
        for index, step in enumerate(steps):
            tools = [tool for tool in step.offer.tools if tool.name not in self.exclude and tool.can_generate]
            new = [tool for tool in tools if tool not in self._seen and self._schemas[tool.name] < _MOST_SCHEMAS]
            several = step.offer.allows_several
            freed = several and any(self._seen.get(tool) is False for tool in tools)
            is_question = bool(questions and tools and not (index and calls_in(steps[index - 1].move)))
            if rounds > 0 and (new or freed or is_question):
                questions -= is_question
                self._schemas.update(tool.name for tool in new)
                self._seen |= {tool: several or self._seen.get(tool, False) for tool in tools}
                tools.sort(key=lambda tool: tool not in new)
                self.stages.append(Stage([earlier.move for earlier in steps[:index]], tools, new, rounds, several))
            rounds -= bool(calls_in(step.move)) and not step.offer.forces_one
        # A later stop may be the app's cap, and one beside other parts may be its bug.
        if returned and steps and len(steps) <= self._max_rounds:
            for tool in steps[-1].offer.tools:
                tool.ends_runs |= tool in self._seen and steps[-1].move == (tool.typical,)

    def dangerous(self) -> Iterator[list[Move]]:
        """Each is tried before the next is asked for, so `stages` grows as this runs."""
        yield []
        for stage in self.stages:
            for moves in known_scripts.dangerous(
                stage.tools, stage.new, self._faults, stage.rounds, several=stage.several
            ):
                yield stage.way_there + moves

    def strategy(self) -> st.SearchStrategy[list[Move]]:
        # An endless run is long, and one shows all that any would.
        faults = [name for name in self._faults if name != "endless-calls"]

        def from_stage(stage: Stage) -> st.SearchStrategy[list[Move]]:
            return strategy.moves(stage.tools, faults, stage.rounds).map(lambda moves: stage.way_there + moves)

        return st.deferred(lambda: st.one_of([from_stage(stage) for stage in self.stages]))

    def simpler(self, moves: list[Move], cautious: bool) -> Iterator[list[Move]]:
        def simpler_calls(call: Call) -> Iterator[Call]:
            for tool in self._seen:
                if (tool.name, tool.namespace) == (call.name, call.namespace) and tool.accepts(call):
                    return tool.simpler(call, cautious=cautious)
            return iter(())

        return simpler_scripts(moves, simpler_calls)

    def as_played(self, steps: Sequence[Step], *, guided: bool) -> list[Move]:
        """The shortest script with which `simulate`, which knows nothing that we learnt, takes the same steps.

        `guided` says that some defaults came from what we learnt, and so must be spelt out.
        """
        moves: list[Move] = []
        for step in reversed(steps):
            forever = any(call.forever for call in calls_in(step.move))
            if not step.scripted and not (moves or (guided and calls_in(step.move))):
                continue  # The default.
            if step.offer.is_aside or (not step.scripted and not step.offer.tools and moves and calls_in(moves[-1])):
                continue  # A side request, which a turn with calls waits out.
            moves = [step.move] if forever else [*moves, step.move]
        return moves[::-1]
