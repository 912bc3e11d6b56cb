"""The scripts known to be dangerous, played before any search so that finding a classic bug is never luck."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, islice, product
from math import ceil
from typing import NamedTuple

from callsheet._fuzz.loop.discovery import FEW_TOOLS, Stage
from callsheet._fuzz.sampling import evenly_sampled
from callsheet._simulator.failures import Disconnect, Interrupt
from callsheet._simulator.faults import MOST_EVENTS, faulty_scripts, long_turn
from callsheet._simulator.parts import Call, Part, Reasoning
from callsheet._simulator.script import Move, calls_in, is_endless
from callsheet._simulator.strategy import TEXTS
from callsheet._simulator.tools import PlayableTool

_CALLS_AT_ONCE = 3
_ARGUMENTS_IN_ALL = 240  # Shared among the tools. `fuzz_handler` is the thorough search of arguments.
_LEAST_PER_TOOL = 6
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


def for_stage(stage: Stage) -> Iterator[list[Move]]:
    """Short scripts come before long ones, since a bug that they find needs less shrinking."""
    for move in _single_turns(stage):
        yield [move]
    yield from _varied_texts(stage)
    yield from _boundary_arguments(stage)
    yield from _stories(stage)
    yield from _several_turns(stage)


def groups_of(stage: Stage) -> list[list[PlayableTool]]:
    """With many tools, what would be done for each is done for a group."""
    size = 1
    if stage.allows_several:
        size = ceil(len(stage.tools) / FEW_TOOLS)
    return [stage.tools[start : start + size] for start in range(0, len(stage.tools), size)]


def _single_turns(stage: Stage) -> Iterator[Move]:
    tools = stage.tools
    first = tools[0].typical
    if stage.allows_several:
        yield from _parallel_calls(stage)

    for layout in _MIXED_LAYOUTS:
        yield layout.around([first])
    yield (_REASONING, _TEXT)
    yield (_TEXT, TEXTS[1])

    if stage.allows_several:
        for count in (2, 3, 5):
            calls = list(islice(_varied_calls(tools), count))
            for layout in _ALL_LAYOUTS:
                yield layout.around(calls)


def _parallel_calls(stage: Stage) -> Iterator[Move]:
    """Each tool twice, with other arguments and with the same. Then each after the first tool, and before it."""
    first, *others = stage.tools
    if stage.has_many_tools:
        for group in groups_of(stage):
            thrice = [call for tool in group for call in (tool.typical, tool.untypical, tool.typical)]
            yield (first.typical, *thrice, first.typical)
        return
    for tool in stage.tools:
        yield (tool.typical, tool.untypical)
        yield (tool.typical, tool.typical)
    for tool in others:
        yield (first.typical, tool.typical)
        yield (tool.typical, first.typical)


def _varied_texts(stage: Stage) -> Iterator[list[Move]]:
    """Each as the answer. With few tools it is also the commentary on a call, and so is sent back to the model."""
    if stage.offer.wants_json or not stage.new_tools:
        return
    for text in TEXTS[1:]:
        if stage.has_many_tools or stage.tools[0].leaves_the_stage:
            yield [(text,)]
        else:
            yield [(text, stage.tools[0].typical), (text,)]


def _boundary_arguments(stage: Stage) -> Iterator[list[Move]]:
    """Only for the new tools, since an earlier stage has done this for the others."""
    if not stage.new_tools:
        return
    share = max(_ARGUMENTS_IN_ALL // len(stage.new_tools), _LEAST_PER_TOOL)
    for group in groups_of(stage):
        tools = [tool for tool in group if tool in stage.new_tools]
        calls = [call for tool in tools for call in _boundary_calls(tool, share)]
        batch_size = _batch_size(stage, group)
        for start in range(0, len(calls), batch_size):
            batch = calls[start : start + batch_size]
            if stage.allows_several:
                yield [tuple(batch)]
            else:
                yield [(call,) for call in batch]


def _batch_size(stage: Stage, group: list[PlayableTool]) -> int:
    if not stage.allows_several:
        return stage.rounds_left
    if stage.has_many_tools:
        return _LEAST_PER_TOOL * len(group)
    return _CALLS_AT_ONCE


def _boundary_calls(tool: PlayableTool, share: int) -> list[Call]:
    return evenly_sampled(tool.boundaries, share) + evenly_sampled(tool.awkward(), share // 4)


def _stories(stage: Stage) -> Iterator[list[Move]]:
    """Such as to create a file, change it and delete it."""
    for tool in stage.new_tools:
        calls = [] if tool.values else [tool.call(arguments) for arguments in tool.kind.story()]
        if calls and len(calls) <= stage.rounds_left:
            yield [(call,) for call in calls]
        elif calls:
            yield [tuple(calls)]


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

    layouts = list(product(call_counts, _ALL_LAYOUTS))
    if stage.has_many_tools:
        layouts = layouts[rounds % 2 :: 2]  # Scripts of two rounds take one half, and those of three the other.
    for count, layout in layouts:
        calls = _varied_calls(stage.tools)
        yield [layout.around(islice(calls, count)) for _ in range(rounds)]


def with_faults(stage: Stage, faults: Sequence[str]) -> Iterator[list[Move]]:
    """Each fault alone, then after a healthy round, and then before one."""
    healthy = (stage.tools[0].typical,)
    for faulty in faulty_scripts(faults, stage.tools):
        yield faulty
        has_room = stage.rounds_left > 1 or not any(map(calls_in, faulty))
        if has_room and not is_endless(faulty[0]):
            yield [healthy, *faulty]
            yield [*faulty, healthy]
    for name, cut in (("disconnect", Disconnect), ("interrupt", Interrupt)):
        if name in faults and stage.offer.streams:
            for events in range(MOST_EVENTS):
                yield [cut(long_turn(stage.tools), after=events)]


def _varied_calls(tools: Sequence[PlayableTool]) -> Iterator[Call]:
    """Two calls to the first tool and one to each of the others, over and over."""
    first, *others = tools
    return cycle([first.typical, first.untypical, *(tool.typical for tool in others)])
