"""Under `accept`, answers a changed request with its counterpart's reply. In replay, says whether `accept` would."""

from functools import cached_property

from callsheet._accepting.counterparts import Counterpart, Counterparts
from callsheet._cassette.matching.player import Sender
from callsheet._edits import Edit
from callsheet._exchange import RawExchange, Request
from callsheet._relay.log import Log
from callsheet._relay.messages import Answer
from callsheet._relay.replayer import Replayer
from callsheet._report.mismatch import edit_of


class Acceptor:
    def __init__(self, replayer: Replayer, log: Log) -> None:
        self.accepted: dict[int, Sender] = {}
        """By the index of the recorded exchange."""
        self.refusal: str | None = None
        """The first, in one line."""
        self._replayer = replayer
        self._log = log

    @cached_property
    def _counterparts(self) -> Counterparts:
        """Most runs match their recording, and never ask."""
        return Counterparts(self._replayer.player.exchanges)

    def counterpart_of(self, sent: Request, sender: Sender) -> Counterpart:
        player = self._replayer.player
        counterpart = self._counterparts.find(sent, player.unplayed, self._played_since)
        for index in self.accepted if counterpart.objection is None else ():
            if player.would_match(index, sent, sender):
                return Counterpart(None, f"it is exchange {index + 1}, whose reply an edited request has been given")
        return counterpart

    def answer(self, index: int, sent: Request, sender: Sender) -> Answer:
        self.accepted[index] = sender
        return self._replayer.answer_anyway(index, sent, sender)

    def edits(self) -> tuple[Edit, ...]:
        """Each once, though every later request repeats it."""
        player, played = self._replayer.player, self._replayer.played
        player.learn_secrets(self._replayer.played_pairs())
        recorded = [player.exchanges[index] for index in self.accepted]
        todays = [RawExchange(played[index], player.exchanges[index].reply) for index in self.accepted]
        safe = self._log.redactor.exchanges([*self._played_since(0), *recorded, *todays])[-2 * len(recorded) :]
        edits: dict[str, Edit] = {}
        for place, (index, sender) in enumerate(self.accepted.items()):
            for difference in player.differences(index, safe[place].sent, safe[len(recorded) + place].sent, sender):
                edit = edit_of(difference)
                edits.setdefault(edit.gist, edit)
        return tuple(edits.values())

    def _played_since(self, start: int) -> list[RawExchange]:
        return [passage.exchange() for passage in self._log.passages[start:]]
