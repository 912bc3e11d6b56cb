"""The example of a loop or a conversation: what the model, the faults and the user do in one trial."""

from collections.abc import Iterable
from dataclasses import dataclass

from callsheet._simulator.parts import Picker
from callsheet._simulator.script import Cue, Move, TurnFor, is_endless, is_stuck, move_in, picks_its_request


@dataclass(frozen=True)
class Scenario:
    moves: tuple[Move, ...]
    """One script for the whole trial. It runs on from one of the user's messages to the next."""
    tests_length: bool = False
    """Whether it is long on purpose, and holds only calls that short scenarios have tried."""
    messages: tuple[str, ...] | None = None
    """What the user says in a conversation. None leaves that to the fuzzer."""
    decides_a_race: bool = False
    """Whether its slow part must stay, since without it the bug would show only by luck."""
    pause: int = 0
    """For how many seconds the user stays away after a message that failed."""
    turns_for: tuple[TurnFor, ...] = ()
    """Only a failure that has been shrunk has any."""
    orders: tuple[tuple[int, ...], ...] = ()
    """Where only luck gives out the turns: the ways that a test must try, each a `skip` for every picker."""

    @classmethod
    def of_script(cls, moves: Iterable[Move], *, tests_length: bool = False) -> "Scenario":
        return cls(tuple(moves), tests_length)

    @property
    def all_moves(self) -> list[Move]:
        return [*self.moves, *map(move_in, self.turns_for)]

    @property
    def cues(self) -> list[Cue]:
        return [*self.moves, *self.turns_for]

    @property
    def pickers(self) -> list[Picker]:
        return list(filter(None, map(picks_its_request, self.cues)))

    @property
    def never_ends(self) -> bool:
        """Whether it goes on until the app gives up."""
        return any(is_endless(move) or is_stuck(move) for move in self.all_moves)
