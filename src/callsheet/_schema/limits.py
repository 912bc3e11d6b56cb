"""How large a schema, and the simplest value that it allows, may be. docs/fuzzing-handlers.md states these."""

from types import TracebackType

from callsheet._errors import UnsupportedSchema
from callsheet._tracebacks import end_at

MAX_SCHEMA_VALUES = 200_000
MAX_SCHEMA_DEPTH = 128
MAX_COMBINATOR_DEPTH = 48
MAX_VALUE_DEPTH = 32
MAX_LENGTH = 100_000
MAX_COUNT = 10_000
MAX_VALUE_SIZE = 1_000_000
"""Counted in values and characters."""
MAX_PATTERN_LENGTH = 10_000
MAX_PATTERN_DEPTH = 48
MAX_STEPS = 400_000


def refusal(path: str, reason: str) -> UnsupportedSchema:
    """The error for the place in a schema that `path` points to."""
    if not path.isprintable():
        path = ascii(path)
    return UnsupportedSchema(f"{path}: {reason}")


class ShortRefusals:
    """Makes the traceback of a refusal end at the user's line: the message says where in the schema the trouble is."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, UnsupportedSchema) and traceback:
            end_at(traceback)


class Budget:
    """Turns a search that would explode into a refusal."""

    def __init__(self) -> None:
        self._left: float = MAX_STEPS

    def spend(self, steps: int, path: str) -> None:
        self._left -= steps
        if self._left < 0:
            raise refusal(path, f"its subschemas combine in too many ways (the limit is {MAX_STEPS:,} steps)")

    def lift(self) -> None:
        """A schema that was accepted is not refused later for being drawn from often."""
        self._left = float("inf")
