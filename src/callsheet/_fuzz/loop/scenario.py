"""The example of a loop or a conversation: what the model, the faults and the user do in one trial."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from callsheet._simulator.parts import Call, Part, Picker, Slow, whole
from callsheet._simulator.script import (
    Cue,
    Move,
    TurnFor,
    is_endless,
    is_stuck,
    move_in,
    parts_of,
    picks_its_request,
    turn_of,
)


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
    is_left_to_luck: bool = False
    """Whether luck may decide which request each of its pickers gets, so that one try of it proves little."""
    orders: tuple[tuple[Picker, ...], ...] = ()
    """The ways to give out its entries that its test must try. The first is its own."""

    @classmethod
    def of_script(cls, moves: Iterable[Move], *, tests_length: bool = False) -> "Scenario":
        return cls(tuple(moves), tests_length)

    def with_pickers(self, pickers: Sequence[Picker]) -> "Scenario":
        """They are its whole script."""
        return replace(
            self,
            moves=tuple((picker,) for picker in pickers if isinstance(picker, Slow)),
            turns_for=tuple(picker for picker in pickers if isinstance(picker, TurnFor)),
            orders=(),
        )

    def with_all_moves(self, moves: Sequence[Move]) -> "Scenario":
        """Each takes the place of one of `all_moves`. An empty one leaves that out."""
        in_turn, kept = moves[: len(self.moves)], moves[len(self.moves) :]
        pairs = zip(self.turns_for, kept, strict=True)
        return replace(
            self,
            moves=tuple(move for move in in_turn if move != ()),
            turns_for=tuple(replace(turn_for, turn=turn_of(move)) for turn_for, move in pairs if move != ()),
        )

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
    def has_a_slow_part(self) -> bool:
        return any(is_slow(part) for move in self.all_moves for part in parts_of(move))

    @property
    def never_ends(self) -> bool:
        """Whether it goes on until the app gives up."""
        return any(is_endless(move) or is_stuck(move) for move in self.all_moves)


def is_slow(part: Part) -> bool:
    call = whole(part)
    return isinstance(part, Slow) or (isinstance(call, Call) and call.fault == "slow")
