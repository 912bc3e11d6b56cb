"""One place where a rule was broken."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

Level = Literal["rejected", "broken", "advice"]


@dataclass(frozen=True, slots=True)
class Finding:
    """One place where a history, or a list of tools, breaks a rule.

    Two findings are equal if their first six fields are. `headline`, `evidence` and `fix` are the parts of `message`.

    Attributes:
        rule: The rule's name, such as `"missing-tool-output"`.
        level: `"rejected"` if the real API refuses the request, `"broken"` if it accepts a loop that is wrong, and
            `"advice"` for the rest.
        message: The headline, the evidence and the fix, as a failure prints them.
        call_id: The call that it is about, if it is about one.
        turn: The turn's number, from 1. A retry keeps its number. `None` for a list of tools, or for a request that
            is no turn.
        exchange: An index into `history.exchanges`. `None` for a list of tools.
        headline: One line that says what happened, and where. The default is the first line of `message`.
        evidence: The lines that prove it, with what the real API would answer.
        fix: What to change. A second line, if there is one, shows the corrected code.
        tool: The name of the tool that it is about, as `allow=["rule:tool"]` takes it.
    """

    __module__ = "callsheet"

    rule: str
    level: Level
    message: str
    call_id: str | None = None
    turn: int | None = None
    exchange: int | None = None
    headline: str = field(default="", kw_only=True, compare=False, repr=False)
    evidence: tuple[str, ...] = field(default=(), kw_only=True, compare=False, repr=False)
    fix: str = field(default="", kw_only=True, compare=False, repr=False)
    tool: str | None = field(default=None, kw_only=True, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not self.headline:
            first_line = self.message.partition("\n")[0]
            object.__setattr__(self, "headline", first_line)

    def __str__(self) -> str:
        return f"{self.rule}: {self.message}"


def detail_lines(evidence: Sequence[str], fix: str) -> list[str]:
    """The indented lines that stand under a finding's headline."""
    lines = [f"  {line}" for line in evidence]
    if fix:
        what_to_change, *corrected_code = fix.split("\n")
        lines.append(f"  Fix: {what_to_change}")
        lines.extend(f"    {line}" for line in corrected_code)
    return lines
