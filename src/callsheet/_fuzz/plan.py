"""What a fuzzer gives the search, and what it gets back."""

import math
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from hypothesis.strategies import SearchStrategy

from callsheet._guard.runner import Outcome

T = TypeVar("T")

Call = Callable[[Callable[[], Any]], Awaitable[Outcome]]
"""Runs the user's code. A timeout or a refused effect ends the trial there, and the search makes the fault."""


@dataclass(frozen=True)
class Fault:
    """What went wrong with one example."""

    kind: Hashable
    """Equal for the same bug. Shrinking keeps to one."""
    summary: str
    """The rest of a sentence about the code: "raised KeyError: 'a'"."""
    advice: str = ""
    cause: BaseException | None = None
    detail: Any = None
    """Whatever else the fuzzer wants for its report."""


@dataclass(frozen=True)
class Plan(Generic[T]):
    key: str
    """Keeps this target's entries in Hypothesis's example database apart from others'."""
    fixed: Iterable[T]
    strategy: SearchStrategy[T]
    trial: Callable[[T, Call], Coroutine[Any, Any, Fault | None]]
    """Tries one example. It may await nothing but the `Call`, so that it serves sync and async tests alike."""
    simpler: Callable[[T, bool], Iterable[T]]
    """Strictly simpler examples, boldest first. The flag asks it to leave out any that might exhaust the machine."""
    effects: Iterable[str] = ()
    timeout: float | None = 10
    max_examples: int | None = None

    def __post_init__(self) -> None:
        timeout: object = self.timeout
        if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
            raise ValueError(f"timeout must be a number of seconds above 0, or None for no limit, not {timeout!r}")


@dataclass(frozen=True)
class Found(Generic[T]):
    example: T
    fault: Fault
    repeats: bool = True
    """False where the example passed on being run again, as when state leaks from one example to the next."""


def exception_types(raises: Any) -> tuple[type[BaseException], ...]:
    """The `raises` argument: one exception class or several."""
    types = tuple(raises) if isinstance(raises, tuple | list | set | frozenset) else (raises,)
    for member in types:
        if not (isinstance(member, type) and issubclass(member, BaseException)):
            raise TypeError(f"raises must be an exception class or a tuple of them, not {member!r}")
    return types


def example_count(max_examples: object) -> int | None:
    """The `max_examples` argument. None leaves it to the Hypothesis profile."""
    if max_examples is not None and not (type(max_examples) is int and max_examples >= 0):
        raise ValueError(f"max_examples must be a whole number, 0 or more, not {max_examples!r}")
    return max_examples
