"""The example of a loop: what the user, the model and the handlers do in one trial.

A scenario is a list of steps. Each `UserSays` opens a question, and the steps after it happen while the app works on
that question:

    UserSays("Where is A?"), ModelPlays((Call("lookup"),)), HandlerRaises("lookup", OSError), UserSays("And now?")

A script is the model's share of a scenario. `fuzz_loop` varies only that share, with `Scenario.of_script`.
"""

from collections.abc import Callable, Iterable, Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

from callsheet._simulator.script import Move, is_endless, is_stuck

Handlers = MutableMapping[str, Callable[..., Any]]
"""The table in which an app looks up its handlers, by the tool's name."""


@dataclass(frozen=True)
class UserSays:
    """The app is called with this text. With None it is called with nothing, and asks a question of its own."""

    text: str | None = None

    def to(self, app: Callable[..., Any]) -> Any:
        if self.text is None:
            return app()
        return app(self.text)


@dataclass(frozen=True)
class ModelPlays:
    """The model makes this move at the first request that can take it."""

    move: Move


@dataclass(frozen=True)
class HandlerRaises:
    """Until the question ends, this tool's handler raises and does not run."""

    tool: str
    error: type[Exception]

    @contextmanager
    def injected_into(self, handlers: Handlers) -> Iterator[None]:
        def fail(*args: object, **kwargs: object) -> NoReturn:
            raise self.error(f"A simulated failure of {self.tool}.")

        original = handlers[self.tool]
        handlers[self.tool] = fail
        try:
            yield
        finally:
            handlers[self.tool] = original


ScenarioStep = UserSays | ModelPlays | HandlerRaises


@dataclass
class Question:
    """One call of the app, and the steps that belong to it."""

    message: UserSays
    moves: list[Move] = field(default_factory=list)
    handler_faults: list[HandlerRaises] = field(default_factory=list)


@dataclass(frozen=True)
class Scenario:
    steps: tuple[ScenarioStep, ...]
    """The first is always a `UserSays`."""
    tests_length: bool = False
    """Whether it is long on purpose, and holds only calls that short scenarios have tried."""

    @classmethod
    def of_script(cls, moves: Iterable[Move], *, tests_length: bool = False) -> "Scenario":
        """The app is called once, and its handlers are left alone."""
        return cls((UserSays(), *map(ModelPlays, moves)), tests_length)

    @property
    def never_ends(self) -> bool:
        """Whether it goes on until the app gives up."""
        moves = (step.move for step in self.steps if isinstance(step, ModelPlays))
        return any(is_endless(move) or is_stuck(move) for move in moves)

    def questions(self) -> list[Question]:
        questions: list[Question] = []
        for step in self.steps:
            match step:
                case UserSays():
                    questions.append(Question(step))
                case ModelPlays(move):
                    questions[-1].moves.append(move)
                case HandlerRaises():
                    questions[-1].handler_faults.append(step)
        return questions
