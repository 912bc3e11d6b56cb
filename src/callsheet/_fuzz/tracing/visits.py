"""What is known of one run of a watched function."""

from dataclasses import dataclass, field
from types import CodeType

from callsheet._fuzz.tracing.comparisons import Clue
from callsheet._fuzz.tracing.source import SourceFile
from callsheet._values import Scalar


@dataclass(eq=False)
class OwnCode:
    """The code of a function that is the user's own. There is one of these for each, so it can be a key."""

    code: CodeType
    source: SourceFile


Arc = tuple[OwnCode, int, int]
"""A step from one line to the next. The step into a function is from line 0."""


@dataclass(eq=False)
class Visit:
    entry: OwnCode
    received: set[str]
    """The values that it was called with, folded."""
    is_nested: bool = False
    """Whether a handler began within it, as in a dispatcher. That handler's visit is then the one for the call."""
    visible: list[tuple[tuple[str, ...], Scalar]] = field(default_factory=list)
    """Some of the data that it could see. Most visits don't look."""
    arcs: dict[Arc, None] = field(default_factory=dict)
    """A set that keeps its order."""
    clues: dict[tuple[OwnCode, int, Clue], None] = field(default_factory=dict)
    last_lines: dict[OwnCode, int] = field(default_factory=dict)
    error: BaseException | None = None
    error_place: tuple[OwnCode, int] | None = None
    """The last line of the user's own on the way that `error` took."""
    was_cut_short: bool = False
    """Whether it was not traced to its end, as when it went on for too long."""

    def lines(self) -> list[tuple[OwnCode, int]]:
        return list(dict.fromkeys((own, line) for own, _, line in list(self.arcs)))
