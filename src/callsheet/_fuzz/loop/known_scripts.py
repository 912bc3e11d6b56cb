"""The scripts known to be dangerous, played before any search so that finding a classic bug is never luck."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, islice, product
from math import ceil
from typing import NamedTuple

from callsheet._fuzz.loop.discovery import Stage
from callsheet._simulator.faults import faulty_scripts
from callsheet._simulator.script import Call, Move, Part, Reasoning, is_endless
from callsheet._simulator.strategy import TEXTS
from callsheet._simulator.tools import PlayableTool

_CALLS_AT_ONCE = 3
_ARGUMENTS_IN_ALL = 240  # Shared among the tools. `fuzz_handler` is the thorough search of arguments.
_LEAST_PER_TOOL = 6
_MOST_GROUPS = 12
"""Requests are dear and calls are cheap. So with more tools than this, what is done for each is done for a group."""
_TEXT = TEXTS[0]
_REASONING = Reasoning()


class _Layout(NamedTuple):
    """What comes before and after the calls of a turn."""

    before: tuple[Part, ...] = ()
    after: tuple[Part, ...] = ()

    def around(self, calls: Iterable[Call]) -> Move:
        return (*self.before, *calls, *self.after)


_MIXED_LAYOUTS = [
    _Layout(before=(_TEXT,)),
    _Layout(before=(_REASONING,)),
    _Layout(after=(_TEXT,)),
    _Layout(before=(_REASONING, _TEXT)),
]
_ALL_LAYOUTS = [_Layout(), *_MIXED_LAYOUTS]


def for_stage(stage: Stage, faults: Iterable[str]) -> Iterator[list[Move]]:
    """Short scripts come before long ones, since a bug that they find needs less shrinking."""
    for move in _single_turns(stage):
        yield [move]
    yield from _boundary_arguments(stage)
    yield from _several_turns(stage)
    yield from _with_faults(stage, faults)


def groups_of(stage: Stage) -> list[list[PlayableTool]]:
    size = ceil(len(stage.tools) / _MOST_GROUPS) if stage.allows_several else 1
    return [stage.tools[start : start + size] for start in range(0, len(stage.tools), size)]


def _single_turns(stage: Stage) -> Iterator[Move]:
    tools = stage.tools
    first = tools[0].typical
    if stage.allows_several:
        for group in groups_of(stage):
            yield tuple(call for tool in group for call in (tool.typical, _untypical(tool)))
            yield tuple(call for tool in group for call in (tool.typical, tool.typical))
        for group in groups_of(stage):
            others = [tool.typical for tool in group if tool is not tools[0]]
            if others:
                yield (first, *others)
                yield (*others, first)

    for layout in _MIXED_LAYOUTS:
        yield layout.around([first])
    yield (_REASONING, _TEXT)

    if stage.allows_several:
        for count in (2, 3, 5):
            calls = list(islice(_varied_calls(tools), count))
            for layout in _ALL_LAYOUTS:
                yield layout.around(calls)


def _boundary_arguments(stage: Stage) -> Iterator[list[Move]]:
    """Only for the new tools, since an earlier stage has done this for the others."""
    if not stage.new_tools:
        return
    share = max(_ARGUMENTS_IN_ALL // len(stage.new_tools), _LEAST_PER_TOOL)
    for group in groups_of(stage):
        tools = [tool for tool in group if tool in stage.new_tools]
        calls = [call for tool in tools for call in _boundary_calls(tool, share)]
        batch_size = _CALLS_AT_ONCE * len(group) if stage.allows_several else stage.rounds_left
        for start in range(0, len(calls), batch_size):
            batch = calls[start : start + batch_size]
            if stage.allows_several:
                yield [tuple(batch)]
            else:
                yield [(call,) for call in batch]


def _boundary_calls(tool: PlayableTool, share: int) -> list[Call]:
    return _evenly_sampled(tool.boundaries, share) + _evenly_sampled(tool.awkward(), share // 4)


def _several_turns(stage: Stage) -> Iterator[list[Move]]:
    first = stage.tools[0].typical
    yield [(_TEXT,), (first,)]
    if stage.rounds_left == 1:
        return
    for rounds in sorted({2, min(3, stage.rounds_left), stage.rounds_left}):
        yield from _rounds_in_a_row(stage, rounds)
    # Here the app may ask a second question, after the answer in the middle.
    yield [(first,), (_TEXT,), (first,)]
    yield [(_REASONING, first), (_REASONING, _TEXT), (_REASONING, first)]


def _rounds_in_a_row(stage: Stage, rounds: int) -> Iterator[list[Move]]:
    yield [(stage.tools[0].typical,)] * rounds

    call_counts = (1, 2, 3) if stage.allows_several else (1,)
    if rounds <= 3:
        # A history that is trimmed to a window breaks only at some lengths, so try each mix of one call and two.
        for counts in product(call_counts[:2], repeat=rounds):
            calls = _varied_calls(stage.tools)
            yield [tuple(islice(calls, count)) for count in counts]

    for count, layout in product(call_counts, _ALL_LAYOUTS):
        calls = _varied_calls(stage.tools)
        yield [layout.around(islice(calls, count)) for _ in range(rounds)]


def _with_faults(stage: Stage, faults: Iterable[str]) -> Iterator[list[Move]]:
    """Each fault alone, then after a healthy round, and then before one."""
    healthy = (stage.tools[0].typical,)
    for faulty in faulty_scripts(faults, stage.tools):
        yield faulty
        if stage.rounds_left > 1 and not is_endless(faulty[0]):
            yield [healthy, *faulty]
            yield [*faulty, healthy]


def _untypical(tool: PlayableTool) -> Call:
    """A call with other arguments than the typical ones, if the tool has any."""
    for call in tool.boundaries:
        if call != tool.typical:
            return call
    return tool.typical


def _varied_calls(tools: Sequence[PlayableTool]) -> Iterator[Call]:
    """Two calls to the first tool and one to each of the others, over and over."""
    first, *others = tools
    return cycle([first.typical, _untypical(first), *(tool.typical for tool in others)])


def _evenly_sampled(calls: list[Call], most: int) -> list[Call]:
    stride = len(calls) // (most + 1) + 1
    return calls[::stride]
