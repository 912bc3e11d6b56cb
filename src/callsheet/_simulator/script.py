"""Scripts as users write them, and as the director reads them."""

from collections.abc import Iterable, Sequence

from callsheet._simulator.failures import Disconnect, Failed, Failure
from callsheet._simulator.parts import Call, Part, Parts, Running, Slow, as_written, checked_parts, is_picking, whole

ScriptTurn = Part | Sequence[Part] | Failure
"""A turn as a user may write it."""
Script = list[ScriptTurn]
Move = Parts | Failure
"""A turn in the one form that the director works with."""


def move_of(turn: object, where: str) -> Move:
    """`where` names the turn, for the error if it is malformed."""
    if isinstance(turn, Failure):
        return turn
    for part in turn if isinstance(turn, list | tuple) else ():
        if isinstance(part, Failure):
            raise TypeError(f"{where}: {part!r} is a whole turn, so it can't be in a list of parts")
    return checked_parts(turn, where)


def moves_of(script: object) -> list[Move]:
    if not isinstance(script, list | tuple):
        raise TypeError(f"a script is a list of turns, such as [Call('lookup', {{}}), 'Done.'], not {script!r:.80}")
    return [move_of(turn, f"turn {number} of the script") for number, turn in enumerate(script, 1)]


def script_of(moves: Iterable[Move]) -> Script:
    """Moves as a user would write them."""
    return [as_written(move) if isinstance(move, tuple) else move for move in moves]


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


def picks_its_request(move: Move) -> Slow | None:
    """The part of a move that is no turn, but makes one request slow."""
    for part in parts_of(move):
        if isinstance(part, Slow) and is_picking(part):
            return part
    return None
