"""What a script is made of. The `repr` of each part is Python that makes it again."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from json import dumps
from typing import Any

from callsheet._simulator.links import FromOutput


@dataclass(frozen=True, repr=False)
class Call:
    """A call that the simulated model makes.

    Args:
        name: The tool's name. The call waits for a request that offers that tool. A name that no request has declared
            is played as written.
        arguments: A mapping is sent as JSON, and any value in it may be a `FromOutput`. A `str` is sent as it is, as
            malformed JSON or as a custom tool's input.
        namespace: Needed only where two namespaces have a tool of this name.
        forever: Whether the model makes this call again in every later turn.
    """

    __module__ = "callsheet"

    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)
    _: KW_ONLY
    namespace: str | None = None
    forever: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not isinstance(self.arguments, Mapping | str):
            raise TypeError("Call takes a tool's name, and its arguments as a dict or as raw text")
        try:
            self.text()
        except (TypeError, ValueError) as error:
            raise TypeError(f"the arguments of Call({self.name!r}) are not JSON: {error}") from None

    def text(self) -> str:
        """The arguments as they travel."""
        if isinstance(self.arguments, str):
            return self.arguments
        arguments = dict(self.arguments)
        return dumps(arguments, ensure_ascii=False, separators=(",", ":"), allow_nan=False, default=_unresolved)

    def __repr__(self) -> str:
        options = ""
        if self.namespace:
            options += f", namespace={self.namespace!r}"
        if self.forever:
            options += f", forever={self.forever!r}"
        return f"Call({self.name!r}, {self.arguments!r}{options})"


def _unresolved(value: object) -> None:
    """A link stands for null until the director puts its value in its place."""
    if not isinstance(value, FromOutput):
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


@dataclass(frozen=True)
class Reasoning:
    """A reasoning item, which the app should carry forward with whatever follows it."""

    __module__ = "callsheet"


@dataclass(frozen=True, repr=False)
class Refusal:
    """A message in which the model declines.

    Args:
        text: The words of the message's `refusal` part.
    """

    __module__ = "callsheet"

    text: str = "I can't help with that."

    def __repr__(self) -> str:
        return f"Refusal({self.text!r})"


@dataclass(frozen=True, repr=False)
class Truncated:
    """A part that the limit on output tokens cuts short. The response is `incomplete`, and ends there.

    Args:
        part: Text, a `Call`, `Reasoning` or a `Refusal`. The first half of its text or its arguments is sent.
    """

    __module__ = "callsheet"

    part: str | Call | Reasoning | Refusal

    def __post_init__(self) -> None:
        if not isinstance(self.part, str | Call | Reasoning | Refusal):
            raise TypeError(f"Truncated takes text, a Call, Reasoning or a Refusal, not {self.part!r}")

    def __repr__(self) -> str:
        return f"Truncated({self.part!r})"


@dataclass(frozen=True, repr=False)
class HttpError:
    """A whole turn: the server answers with an error. The SDK's retry, if any, takes the next turn.

    Args:
        status: The HTTP status, from 400 to 599.
    """

    __module__ = "callsheet"

    status: int

    def __post_init__(self) -> None:
        if not isinstance(self.status, int) or not 400 <= self.status <= 599:
            raise ValueError(f"HttpError takes a status from 400 to 599, not {self.status!r}")

    def __repr__(self) -> str:
        return f"HttpError({int(self.status)})"


@dataclass(frozen=True)
class Disconnect:
    """A whole turn: the connection is lost before the reply or, in a stream, after its first events."""

    __module__ = "callsheet"


Part = str | Call | Reasoning | Refusal | Truncated
Failure = HttpError | Disconnect
ScriptTurn = Part | Sequence[Part] | Failure
"""A turn as a user may write it."""
Script = list[ScriptTurn]
Move = tuple[Part, ...] | Failure
"""A turn in the one form that the director works with."""


def move_of(turn: object, where: str) -> Move:
    """`where` names the turn, for the error if it is malformed."""
    if isinstance(turn, Failure):
        return turn
    parts = tuple(turn) if isinstance(turn, list | tuple) else (turn,)
    for part in parts:
        if isinstance(part, Failure):
            raise TypeError(f"{where}: {part!r} is a whole turn, so it can't be in a list of parts")
        if not isinstance(part, Part):
            raise TypeError(
                f"{where}: {part!r:.80} is not text, Call(...), Reasoning(), Refusal(...) or Truncated(...)"
            )
    return parts


def moves_of(script: object) -> list[Move]:
    if not isinstance(script, list | tuple):
        raise TypeError(f"a script is a list of turns, such as [Call('lookup', {{}}), 'Done.'], not {script!r:.80}")
    return [move_of(turn, f"turn {number} of the script") for number, turn in enumerate(script, 1)]


def script_of(moves: Iterable[Move]) -> Script:
    """Moves as a user would write them."""
    return [_turn_of(move) for move in moves]


def _turn_of(move: Move) -> ScriptTurn:
    if isinstance(move, Failure):
        return move
    if len(move) == 1:
        return move[0]
    return list(move)


def whole(part: Part) -> str | Call | Reasoning | Refusal:
    """The part as it would be had it not been cut short."""
    return part.part if isinstance(part, Truncated) else part


def calls_in(move: Move) -> list[Call]:
    """Those that are cut short count too."""
    if isinstance(move, Failure):
        return []
    return [part for part in map(whole, move) if isinstance(part, Call)]


def is_endless(move: Move) -> bool:
    return any(call.forever for call in calls_in(move))
