"""The scripts that take an app past its threshold for trimming or summarising its history."""

from collections.abc import Iterator
from itertools import cycle, islice

from callsheet._fuzz.loop.discovery import Stage
from callsheet._simulator.parts import Part, Reasoning
from callsheet._simulator.script import Move

# Each is the number of calls in each round. They vary, so that a window of any size starts at every sort of item.
_DEEP = [1, 2, 1, 4, 1, 3] * 5
_WIDE = [7, 12, 2, 16, 9, 11]
_DEEP_WITH_MANY_TOOLS = 12
"""Rounds. Each request carries every tool, so these are dear."""


def long_scripts(stage: Stage, *, most_rounds: int | None) -> Iterator[list[Move]]:
    """An app with a low cap on rounds gets far in the wide one, and an app with a low cap on calls in the deep one."""
    tools = [tool for tool in stage.tools if not tool.leaves_the_stage]
    if not tools or stage.offer.forces_one:
        return
    calls = cycle([tool.typical for tool in tools])

    def rounds(counts: list[int], opening: tuple[Part, ...]) -> list[Move]:
        return [(*opening, *islice(calls, count if stage.allows_several else 1)) for count in counts[:most_rounds]]

    if stage.allows_several:
        yield rounds(_WIDE, (Reasoning(), "One moment."))
    if most_rounds is None or most_rounds > len(_WIDE):
        yield rounds(_DEEP[:_DEEP_WITH_MANY_TOOLS] if stage.has_many_tools else _DEEP, ())
