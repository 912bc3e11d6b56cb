"""Simpler versions of a script."""

from collections.abc import Callable, Iterator
from itertools import pairwise

from callsheet._simulator.script import Call, Failure, Move, Part, Reasoning, calls_in

SimplerCalls = Callable[[Call], Iterator[Call]]


def simpler_scripts(moves: list[Move], simpler_calls: SimplerCalls) -> Iterator[list[Move]]:
    """Boldest first: fewer turns, then fewer parts, then simpler arguments."""
    if len(moves) > 1:
        yield []
        yield from ([move] for move in moves)
    for index in range(len(moves)):
        yield moves[:index] + moves[index + 1 :]
    for index, (move, following) in enumerate(pairwise(moves)):
        if not isinstance(move, Failure) and calls_in(move) and calls_in(following):
            yield [*moves[:index], (*move, *calls_in(following)), *moves[index + 2 :]]
    for change in (_fewer_parts, lambda parts: _simpler_parts(parts, simpler_calls)):
        for index, move in enumerate(moves):
            for parts in () if isinstance(move, Failure) else change(move):
                yield [*moves[:index], parts, *moves[index + 1 :]]


def _fewer_parts(parts: tuple[Part, ...]) -> Iterator[tuple[Part, ...]]:
    for index in range(len(parts)):
        rest = parts[:index] + parts[index + 1 :]
        if rest and not isinstance(rest[-1], Reasoning):  # A healthy model never stops at its reasoning.
            yield rest


def _simpler_parts(parts: tuple[Part, ...], simpler_calls: SimplerCalls) -> Iterator[tuple[Part, ...]]:
    for index, part in enumerate(parts):
        simpler = simpler_calls(part) if isinstance(part, Call) and not part.forever else ()
        yield from ((*parts[:index], other, *parts[index + 1 :]) for other in simpler)
