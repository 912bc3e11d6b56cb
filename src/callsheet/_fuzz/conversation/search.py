"""How the search of a conversation differs from that of one loop."""

from collections.abc import Iterator
from dataclasses import replace

from hypothesis.strategies import SearchStrategy

from callsheet._fuzz.conversation.sources import ChosenConversations, drawn_conversations
from callsheet._fuzz.conversation.trial import FuzzedConversation
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.search import LoopSearch
from callsheet._fuzz.loop.sources import ChosenScenarios
from callsheet._fuzz.survey import Survey


class ConversationSearch(LoopSearch):
    async_twin = "afuzz_conversation"

    def __init__(self, fuzzed: FuzzedConversation, survey: Survey, timeout: float | None) -> None:
        super().__init__(fuzzed, survey, timeout)
        self._conversation = fuzzed

    def _chosen(self) -> ChosenScenarios:
        return ChosenConversations(self._conversation, self.variations, self.survey)

    def _drawn(self) -> SearchStrategy[Scenario]:
        return drawn_conversations(super()._drawn())

    def _simpler(self, scenario: Scenario, cautious: bool) -> Iterator[Scenario]:
        """Fewer messages first. That also pins them, so that dropping a fault leaves the user's words as they were."""
        texts = scenario.messages or self._conversation.messages
        longest = len(texts) if scenario.messages is None else len(texts) - 1
        for count in range(1, longest + 1):
            yield replace(scenario, messages=texts[:count])
        yield from super()._simpler(scenario, cautious)
        for place in range(len(texts) - 1):
            yield replace(scenario, messages=texts[:place] + texts[place + 1 :])
