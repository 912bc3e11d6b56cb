"""Scripts as users write them, and as the director reads them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from callsheet._simulator.failures import Disconnect, Failed, Failure
from callsheet._simulator.parts import (
    Call,
    Part,
    Parts,
    Picker,
    Running,
    Slow,
    as_written,
    checked_parts,
    is_picking,
    spelling_of,
    whole,
)

ScriptTurn = Part | Sequence[Part] | Failure
"""A turn as a user may write it."""
Move = Parts | Failure
"""A turn in the one form that the director works with."""


@dataclass(frozen=True, repr=False)
class TurnFor(Picker):
    """A turn that waits for one request, and holds up no other turn. Use it where requests arrive in any order.

    Args:
        on: Text that the request holds.
        unless: A text, or a list of them. A request that holds any is not picked, though it holds `on`.
        job: Who sends the request, as for `Slow`.
        outputs: How many tool outputs its history holds.
        skip: How many requests that would be picked are passed over first.
        turn: What the model does then.
    """

    __module__ = "callsheet"

    turn: ScriptTurn = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not is_picking(self):
            raise ValueError("TurnFor takes some text of the request for `on`, a `job` or `outputs`")
        if picks_its_request(move_in(self)):
            raise TypeError(f"TurnFor: {self.turn!r:.80} picks its own request, so put it in the script by itself")

    def __repr__(self) -> str:
        return f"TurnFor({spelling_of(self)}, turn={self.turn!r})"


Script = list[ScriptTurn | TurnFor]
Cue = Move | TurnFor
"""One entry of a script, as the director takes it."""


def move_in(cue: Cue) -> Move:
    return move_of(cue.turn, "TurnFor") if isinstance(cue, TurnFor) else cue


def move_of(turn: object, where: str) -> Move:
    """`where` names the turn, for the error if it is malformed."""
    if isinstance(turn, Failure):
        return turn
    for part in turn if isinstance(turn, list | tuple) else ():
        if isinstance(part, Failure | TurnFor):
            raise TypeError(f"{where}: {part!r} is a whole turn, so it can't be in a list of parts")
    return checked_parts(turn, where)


def cues_of(script: object) -> list[Cue]:
    if not isinstance(script, list | tuple):
        raise TypeError(f"a script is a list of turns, such as [Call('lookup', {{}}), 'Done.'], not {script!r:.80}")
    return [
        turn if isinstance(turn, TurnFor) else move_of(turn, f"turn {number} of the script")
        for number, turn in enumerate(script, 1)
    ]


def script_of(moves: Iterable[Cue]) -> Script:
    """Moves as a user would write them."""
    return [move if isinstance(move, TurnFor) else turn_of(move) for move in moves]


def turn_of(move: Move) -> ScriptTurn:
    return as_written(move) if isinstance(move, tuple) else move


def parts_of(move: Move) -> Parts:
    """Those that a failure cuts off count too."""
    if isinstance(move, tuple):
        return move
    return move.parts if isinstance(move, Disconnect | Failed) else ()


def calls_in(move: Move) -> list[Call]:
    """Those that are cut short count too, but not those of a failure."""
    if not isinstance(move, tuple):
        return []
    return [part for part in map(whole, move) if isinstance(part, Call)]


def is_endless(move: Move) -> bool:
    return any(call.forever for call in calls_in(move))


def is_stuck(move: Move) -> bool:
    return any(isinstance(part, Running) and part.polls is None for part in parts_of(move))


def picks_its_request(move: Cue) -> Picker | None:
    """What says which request it waits for, unless it takes its place among the turns."""
    if isinstance(move, TurnFor):
        return move
    for part in parts_of(move):
        if isinstance(part, Slow) and is_picking(part):
            return part
    return None
