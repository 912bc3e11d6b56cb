"""The scenarios that only a conversation has: faults in a later message, one fault after another, and a long chat."""

from collections.abc import Iterator
from itertools import cycle, islice

from hypothesis import strategies as st

from callsheet._fuzz.conversation.trial import FuzzedConversation
from callsheet._fuzz.loop.discovery import Stage
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.sources import PLAYED_APART, ChosenScenarios
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._fuzz.loop.variations import Variations
from callsheet._fuzz.survey import Survey
from callsheet._fuzz.trials import Trial
from callsheet._simulator.director import FINAL_ANSWER
from callsheet._simulator.failures import HttpError
from callsheet._simulator.faults import SDK_ATTEMPTS, faulty_scripts
from callsheet._simulator.parts import Reasoning
from callsheet._simulator.script import Move, calls_in

_ANSWER: Move = (FINAL_ANSWER,)
_MOST_LATER_MESSAGES = 3
"""Of the user's own, how many after the first get every fault."""
_CALLS_IN_A_LONG_CHAT = [(2, 1, 3, 1), (1, 3, 1, 2)]
"""For each message in turn. They vary, so that a window on the history starts at every sort of item."""
_ONLY_ONE_MESSAGE = "no fault was played, since none hits the last message, and there is only one"


class ChosenConversations(ChosenScenarios):
    def __init__(self, fuzzed: FuzzedConversation, variations: Variations, survey: Survey) -> None:
        super().__init__(fuzzed, variations, survey)
        self._conversation = fuzzed
        self._rehearsal: Scenario | None = None
        self._ways_to_messages: list[list[Move]] = []
        """For each message after the first, the moves that lead to it."""
        if len(fuzzed.messages) == 1 and fuzzed.discovery.faults:
            survey.remarks.append(_ONLY_ONE_MESSAGE)

    def learn(self, trial: Trial[Scenario, LoopRun]) -> None:
        super().learn(trial)
        if trial.example is self._rehearsal:
            moves: list[Move] = []
            for steps in trial.run.backstage.steps_by_message()[:-1]:
                moves = moves + [step.as_written for step in steps if not step.offer.is_aside]
                self._ways_to_messages.append(moves)

    def _known_for(self, stage: Stage) -> Iterator[Scenario]:
        yield from super()._known_for(stage)
        if self._rehearsal is not None:
            return
        healthy = (min(stage.tools, key=lambda tool: tool.leaves_the_stage).typical,)
        self._rehearsal = Scenario((*stage.way_there, healthy), messages=self._conversation.messages)
        yield self._rehearsal
        yield from map(Scenario.of_script, self._in_later_messages(stage, healthy))
        yield from map(Scenario.of_script, self._fault_upon_fault(stage, healthy))
        yield from map(Scenario.of_script, self._long_chats(stage))

    def _in_later_messages(self, stage: Stage, healthy: Move) -> Iterator[list[Move]]:
        ways = self._ways_to_messages
        for way_there in ways:
            yield [*way_there, healthy]
        faults = [name for name in self._conversation.discovery.playable_faults() if name not in PLAYED_APART]
        most = 1 if self._conversation.has_default_messages else _MOST_LATER_MESSAGES
        for way_there in ways[:-1][:most]:
            for faulty in faulty_scripts(faults, stage.tools[:2]):
                yield [*way_there, *faulty]

    def _fault_upon_fault(self, stage: Stage, healthy: Move) -> Iterator[list[Move]]:
        """What an app has put by after one fault must outlive an outage in the next message."""
        faults = self._conversation.discovery.playable_faults()
        if "server-error" not in faults or len(self._conversation.messages) <= 2:
            return
        outage: list[Move] = [HttpError(500)] * SDK_ATTEMPTS
        first_faults = [name for name in faults if name in ("tool-error", "interrupt")]
        for [move] in faulty_scripts(first_faults, stage.tools):
            if len(calls_in(move)) == 1:
                yield [*stage.way_there, move, *outage]
            elif not calls_in(move):
                yield [*stage.way_there, healthy, move, *outage]
        yield [*stage.way_there, healthy, *outage, *outage]

    def _long_chats(self, stage: Stage) -> Iterator[list[Move]]:
        tools = [tool for tool in stage.tools if not tool.leaves_the_stage]
        calls = cycle(tool.typical for tool in tools)
        for counts in _CALLS_IN_A_LONG_CHAT if tools else ():
            moves = list(stage.way_there)
            for count in islice(cycle(counts), len(self._conversation.messages)):
                moves += [(Reasoning(), *islice(calls, count if stage.allows_several else 1)), _ANSWER]
            yield moves


def drawn_conversations(of_one_message: st.SearchStrategy[Scenario]) -> st.SearchStrategy[Scenario]:
    """One script, or two with an answer between them, which ends a message."""

    def joined(scenarios: list[Scenario]) -> Scenario:
        first, *later = scenarios
        return Scenario.of_script([*first.moves, *(move for each in later for move in (_ANSWER, *each.moves))])

    return st.lists(of_one_message, min_size=1, max_size=2).map(joined)
