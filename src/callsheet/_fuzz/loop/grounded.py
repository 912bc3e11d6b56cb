"""The scenarios in which `fuzz_loop` tries grounded values."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from callsheet._fuzz.grounding.attempts import Attempt, Observation, Target
from callsheet._fuzz.grounding.pace import Pace
from callsheet._fuzz.loop.discovery import USUAL_CALLS, USUAL_ROUNDS, Stage
from callsheet._fuzz.loop.layout import Placed, Rounds
from callsheet._fuzz.loop.observing import PlayedCall, read_requests, visits_by_call
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._fuzz.survey import Survey
from callsheet._fuzz.tracing.visits import OwnCode
from callsheet._fuzz.trials import Trial
from callsheet._simulator.director import FINAL_ANSWER
from callsheet._simulator.links import has_links
from callsheet._simulator.parts import Call
from callsheet._simulator.script import Move
from callsheet._simulator.tools import PlayableTool

_MOST_CALLS_AT_ONCE = 16
_MOST_ROUNDS = 6
_MOST_RETURNS = 2
"""How often an attempt that was not played is proposed again."""


class GroundedScenarios:
    def __init__(self, survey: Survey, *, may_run_long: bool) -> None:
        """`may_run_long` allows more rounds than a stage has left."""
        self.watched: dict[str, set[OwnCode]] = defaultdict(set)
        """The functions that are watched for each tool."""
        self._survey = survey
        self._pace = Pace(survey.explorer, survey.budget, survey.tally, cheapness=1)
        self._targets: dict[PlayableTool, Target] = {}
        self._tools: dict[Target, PlayableTool] = {}
        self._most_rounds = _MOST_ROUNDS if may_run_long else 0
        self._most_calls_at_once = _MOST_CALLS_AT_ONCE
        self._proposed: tuple[Scenario, list[Attempt]] | None = None
        self._returns: Counter[tuple[Target, str]] = Counter()

    def add_tool(self, tool: PlayableTool) -> Call:
        """Gives a call to it in which each value is like no other."""
        target = self._targets[tool] = Target(tool.spec, tool.generator)
        self._tools[target] = tool
        marked = tool.call(self._survey.add_target(target).arguments)
        others = (tool.call(self._survey.explorer.marked_arguments(target)), tool.untypical, tool.typical)
        tool.telling_calls = (marked, next((call for call in others if call != marked), marked))
        return marked

    def begin_with(self, calls: Mapping[PlayableTool, Call]) -> None:
        """The search for each tool starts from this call, now that its function is watched."""
        for tool, call in calls.items():
            self._survey.explorer.give_back(Attempt(self._targets[tool], tool.arguments_of(call) or {}))

    def learn(self, trial: Trial[Scenario, LoopRun], calls: list[PlayedCall], *, is_news: bool) -> None:
        """With `is_news`, the requests may hold words that we have not read yet."""
        if is_news:
            read_requests(trial.run, self._survey.explorer.knowledge)
        calls = [call for call in calls if call.tool in self._targets]
        visits = visits_by_call(calls, trial.visits, self.watched)
        observations = [
            Observation(self._targets[call.tool], call.arguments, call.output, own_visits)
            for call, own_visits in zip(calls, visits, strict=True)
        ]
        # After a crash, the rest of its round never ran, so nothing can be learnt from those calls.
        ran = [each for each in observations if each.output is not None or each.visits]
        self._survey.learn(ran)
        if self._proposed is not None and trial.example is self._proposed[0]:
            self._give_back_unplayed(self._proposed[1], ran)
            if trial.bug is not None and trial.bug.may_be_a_cap:
                self._most_calls_at_once = USUAL_CALLS
                self._most_rounds = 0

    def next_for(self, stage: Stage) -> Scenario | None:
        """None if the stage has nothing left to try, or the search has had its share."""
        offered = [self._targets[tool] for tool in stage.tools if tool in self._targets]
        calls_at_once = min(max(len(offered), USUAL_CALLS), self._most_calls_at_once) if stage.allows_several else 1
        usual_rounds = min(stage.rounds_left, USUAL_ROUNDS)
        most_rounds = max(stage.rounds_left, self._most_rounds)
        origins = self._survey.explorer.origins
        rounds = Rounds(
            origins, offered, most_rounds=most_rounds, usual_rounds=usual_rounds, calls_at_once=calls_at_once
        )

        proposed = []
        last: Attempt | None = None
        for attempt in self._pace.attempts(offered, self._survey.random, calls_at_once * usual_rounds):
            proposed.append(attempt)
            if not self._tools[attempt.target].leaves_the_stage:
                rounds.place(attempt)
            elif last is None:
                last = attempt
            if rounds.is_full:
                break
        if not proposed or not self._pace.allows_a_run():
            return None
        if last is not None:
            rounds.place_last(last)
        scenario = Scenario.of_script(self._script(stage, rounds))
        self._proposed = (scenario, proposed)
        return scenario

    def _script(self, stage: Stage, rounds: Rounds) -> list[Move]:
        moves = [self._move_of(calls) for calls in rounds.rounds if calls]
        earlier = [call for call in rounds.elsewhere.items() if self._tools[call[0]] in stage.tools_before]
        if not earlier:
            return stage.way_there + moves
        # What these calls need was made before the handoff, which takes a round of its own.
        rounds_left = max(stage.rounds_left, self._most_rounds) - 1
        return [*stage.way_there[:-1], self._move_of(earlier[:USUAL_CALLS]), stage.way_there[-1], *moves[:rounds_left]]

    def _move_of(self, calls: list[Placed]) -> Move:
        """A custom tool's input is one text, which can't be a link."""
        playable = [(self._tools[target], arguments) for target, arguments in calls]
        playable = [(tool, arguments) for tool, arguments in playable if not (tool.is_custom and has_links(arguments))]
        return tuple(tool.call(arguments) for tool, arguments in playable) or (FINAL_ANSWER,)

    def _give_back_unplayed(self, proposed: list[Attempt], ran: list[Observation]) -> None:
        explorer = self._survey.explorer
        played = {(each.target, explorer.identify(each.arguments)) for each in ran}
        for attempt in proposed:
            key = (attempt.target, explorer.identify(attempt.arguments))
            if key not in played and self._returns[key] < _MOST_RETURNS:
                self._returns[key] += 1
                explorer.give_back(attempt)
