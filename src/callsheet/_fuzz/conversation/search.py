"""How the search of a conversation differs from that of one loop."""

from collections.abc import Iterator
from dataclasses import replace

from hypothesis.strategies import SearchStrategy

from callsheet._fuzz.conversation.sources import ChosenConversations, drawn_conversations
from callsheet._fuzz.conversation.trial import FuzzedConversation
from callsheet._fuzz.loop.hidden_deadlines import other_threads, what_keeps_real_time
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.search import LoopSearch
from callsheet._fuzz.loop.sources import ChosenScenarios
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._fuzz.survey import RunTrial, Survey
from callsheet._fuzz.trials import BugKind, RunCode, Trial

_SECONDS_OF_A_PAUSE = 3600
_PAUSES = "after a failure the app turns messages away for a while, so its clocks were put an hour ahead"


class ConversationSearch(LoopSearch):
    async_twin = "afuzz_conversation"

    def __init__(self, fuzzed: FuzzedConversation, survey: Survey, timeout: float | None) -> None:
        super().__init__(fuzzed, survey, timeout)
        self._conversation = fuzzed

    def _chosen(self) -> ChosenScenarios:
        return ChosenConversations(self._conversation, self.variations, self.survey)

    def _drawn(self) -> SearchStrategy[Scenario]:
        return drawn_conversations(super()._drawn())

    def _watched_trials(self) -> RunTrial[Scenario, LoopRun]:
        run_once = super()._watched_trials()

        async def run_trial(scenario: Scenario, run_code: RunCode) -> Trial[Scenario, LoopRun]:
            """Only time tells a circuit breaker from a chat that has stopped listening."""
            __tracebackhide__ = True
            trial = await run_once(scenario, run_code)
            if scenario.pause or not _turned_a_message_away(trial):
                return trial
            earlier_threads = other_threads()
            later = await run_once(replace(scenario, pause=_SECONDS_OF_A_PAUSE), run_code)
            if _turned_a_message_away(later):
                hindrance = what_keeps_real_time(earlier_threads)
                if hindrance is None:
                    return trial
                self.survey.remarks.append(f"a message that was turned away was not judged, since the app {hindrance}")
                return replace(trial, bug=None)
            self.survey.remarks.append(_PAUSES)
            return later

        return run_trial

    def _simpler(self, scenario: Scenario, cautious: bool) -> Iterator[Scenario]:
        """Fewer messages first. That also pins them, so that dropping a fault leaves the user's words as they were."""
        texts = scenario.messages or self._conversation.messages
        longest = len(texts) if scenario.messages is None else len(texts) - 1
        for count in range(1, longest + 1):
            yield replace(scenario, messages=texts[:count])
        yield from super()._simpler(scenario, cautious)
        for place in range(len(texts) - 1):
            yield replace(scenario, messages=texts[:place] + texts[place + 1 :])


def _turned_a_message_away(trial: Trial[Scenario, LoopRun]) -> bool:
    """Whether it failed, and the app sent nothing for a message after a fault."""
    if trial.bug is None or trial.bug.kind not in (BugKind.RULE, BugKind.CRASH):
        return False
    observed = trial.run.backstage.observed()
    if not observed.spoilt_messages:
        return False
    later = observed.messages[observed.spoilt_messages[0].number :]
    return any(message.ended == message.began for message in later)
