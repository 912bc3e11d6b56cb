"""The scripts known to be dangerous, played before any search so that finding a classic bug is never luck."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, islice, product

from callsheet._simulator.faults import faulty_runs
from callsheet._simulator.script import Call, Move, Part, Reasoning, calls_in
from callsheet._simulator.strategy import TEXTS
from callsheet._simulator.tools import PlayableTool

_AT_ONCE = 3
_ARGUMENTS_IN_ALL = 240  # Shared among the tools. `fuzz_handler` is the thorough search of arguments.
_LEAST_PER_TOOL = 6
_TEXT, _THOUGHT = TEXTS[0], Reasoning()
_DRESSINGS: list[tuple[tuple[Part, ...], tuple[Part, ...]]] = [
    ((_TEXT,), ()),
    ((_THOUGHT,), ()),
    ((), (_TEXT,)),
    ((_THOUGHT, _TEXT), ()),
]
"""What comes before and after the calls of a turn."""


def dangerous(
    tools: Sequence[PlayableTool], new: Sequence[PlayableTool], faults: Iterable[str], rounds: int, *, several: bool
) -> Iterator[list[Move]]:
    """Those of one turn first. `several` says whether a turn may hold more than one call.

    Only the `new` tools are taken through their arguments.
    """
    yield from ([move] for move in _one_turn(tools, several))
    yield from _arguments(new, rounds, several)
    yield from _many_turns(tools, rounds, several)
    for run in faulty_runs(faults, tools):
        yield run
        if rounds > 1 and not any(call.forever for call in calls_in(run[0])):
            yield [(tools[0].typical,), *run]
            yield [*run, (tools[0].typical,)]


def _unlike(tool: PlayableTool) -> Call:
    return next((call for call in tool.edges if call != tool.typical), tool.typical)


def _one_turn(tools: Sequence[PlayableTool], several: bool) -> Iterator[Move]:
    first = tools[0].typical
    yield from ((tool.typical,) for tool in tools)
    if several:
        for tool in tools:
            yield tool.typical, _unlike(tool)
            yield tool.typical, tool.typical
        for tool in tools[1:]:
            yield first, tool.typical
            yield tool.typical, first
    for before, after in _DRESSINGS:
        yield *before, first, *after
    yield _THOUGHT, _TEXT
    for count in (2, 3, 5) if several else ():
        calls = tuple(islice(_varied(tools), count))
        for before, after in [((), ()), *_DRESSINGS]:
            yield *before, *calls, *after


def _varied(tools: Sequence[PlayableTool]) -> Iterator[Call]:
    return cycle(
        [call for tool in tools[:1] for call in (tool.typical, _unlike(tool))] + [t.typical for t in tools[1:]]
    )


def _arguments(tools: Sequence[PlayableTool], rounds: int, several: bool) -> Iterator[list[Move]]:
    share = max(_ARGUMENTS_IN_ALL // max(len(tools), 1), _LEAST_PER_TOOL)
    size = _AT_ONCE if several else rounds
    for tool in tools:
        calls = _spread(tool.edges, share) + _spread(tool.awkward(), share // 4)
        for start in range(0, len(calls), size):
            batch = calls[start : start + size]
            yield [tuple(batch)] if several else [(call,) for call in batch]


def _spread(calls: list[Call], most: int) -> list[Call]:
    return calls[:: len(calls) // (most + 1) + 1]


def _many_turns(tools: Sequence[PlayableTool], rounds: int, several: bool) -> Iterator[list[Move]]:
    first, sizes = tools[0].typical, (1, 2, 3) if several else (1,)
    yield [(_TEXT,), (first,)]
    for length in sorted({min(2, rounds), min(3, rounds), rounds} - {1}):
        yield [(first,)] * length
        # A history that is trimmed to a window breaks only at some lengths.
        for counts in product(sizes[:2], repeat=length) if length <= 3 else ():
            calls = _varied(tools)
            yield [tuple(islice(calls, count)) for count in counts]
        for count, (before, after) in product(sizes, [((), ()), *_DRESSINGS]):
            calls = _varied(tools)
            yield [(*before, *islice(calls, count), *after) for _ in range(length)]
    if rounds > 1:
        yield [(first,), (_TEXT,), (first,)]
        yield [(_THOUGHT, first), (_THOUGHT, _TEXT), (_THOUGHT, first)]
