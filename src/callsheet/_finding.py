"""One defect, as a rule reports it."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["rejected", "broken", "advice"]


@dataclass(frozen=True, slots=True)
class Finding:
    """A defect in a history or a list of tools.

    `turn` is the model turn, from 1, as printed; `exchange` is an index into `history.exchanges`.
    """

    rule: str
    level: Level
    message: str
    call_id: str | None = None
    turn: int | None = None
    exchange: int | None = None
