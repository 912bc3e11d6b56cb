"""One defect, as a rule reports it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from callsheet._wire.api_errors import ApiError

Level = Literal["rejected", "broken", "advice"]


@dataclass(frozen=True, slots=True)
class Finding:
    """A defect in a history or a list of tools.

    The first line of `message` says what and where; the rest gives the evidence and the fix.
    `turn` is the model turn, from 1, as printed; `exchange` is an index into `history.exchanges`.
    """

    __module__ = "callsheet"

    rule: str
    level: Level
    message: str
    call_id: str | None = None
    turn: int | None = None
    exchange: int | None = None
    tool: str | None = field(default=None, compare=False, repr=False)
    _api_error: "ApiError | None" = field(default=None, compare=False, repr=False)

    @property
    def headline(self) -> str:
        return self.message.partition("\n")[0]

    def __str__(self) -> str:
        return f"{self.rule}: {self.message}"
