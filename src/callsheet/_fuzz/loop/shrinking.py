"""Simpler versions of a scenario."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby, pairwise

from callsheet._fuzz.grounding.slots import OMITTED, changed, nodes_of
from callsheet._fuzz.loop.discovery import Discovery
from callsheet._fuzz.loop.scenario import ModelPlays, Scenario
from callsheet._json import Json
from callsheet._simulator.links import FromOutput, has_links
from callsheet._simulator.script import Call, Failure, Move, Part, Reasoning, calls_in

_SimplerCalls = Callable[[Call], Iterator[Call]]
_Parts = tuple[Part, ...]
LastingValues = Callable[[FromOutput], Iterable[Json]]
"""Gives the values that a link has had in more than one run."""

_FEW_PARTS = 4


def simpler_scenarios(
    discovery: Discovery, scenario: Scenario, cautious: bool, *, lasting_values: LastingValues = lambda link: ()
) -> Iterator[Scenario]:
    """Simplifies each stretch of the model's moves, and leaves the other steps where they are."""

    def simpler_calls(call: Call) -> Iterator[Call]:
        if has_links(call.arguments):
            yield from _simpler_with_links(call, discovery, lasting_values)
            return
        tool = discovery.tool_for(call)
        if tool is not None:
            yield from tool.simpler(call, cautious=cautious)

    end = 0
    for _, group in groupby(scenario.steps, key=type):
        stretch = list(group)
        start = end
        end += len(stretch)
        moves = [step.move for step in stretch if isinstance(step, ModelPlays)]
        for simpler in _simpler_scripts(moves, simpler_calls):
            yield Scenario((*scenario.steps[:start], *map(ModelPlays, simpler), *scenario.steps[end:]))


def _simpler_with_links(call: Call, discovery: Discovery, lasting_values: LastingValues) -> Iterator[Call]:
    """A value in the place of a link, where it is the same in every run. Then plain values beside the links."""
    arguments = dict(call.arguments) if isinstance(call.arguments, Mapping) else {}
    for slot, link in nodes_of(arguments):
        if isinstance(link, FromOutput):
            for value in lasting_values(link):
                yield replace(call, arguments=changed(arguments, slot, value))
    for tool in discovery.tools_named(call.name):
        simplest = tool.generator.simplest()
        for name, value in arguments.items():
            if not has_links(value) and value != simplest.get(name, OMITTED):
                yield replace(call, arguments=changed(arguments, (name,), simplest.get(name, OMITTED)))


def _simpler_scripts(moves: list[Move], simpler_calls: _SimplerCalls) -> Iterator[list[Move]]:
    """Boldest first: fewer turns, then fewer parts, then simpler arguments."""
    yield from _fewer_turns(moves)
    yield from _with_one_turn_changed(moves, _fewer_parts)
    yield from _with_one_turn_changed(moves, lambda parts: _simpler_arguments(parts, simpler_calls))


def _fewer_turns(moves: list[Move]) -> Iterator[list[Move]]:
    if len(moves) > 1:
        yield []
        for move in moves:
            yield [move]
    for index in range(len(moves)):
        yield moves[:index] + moves[index + 1 :]
    for index, (move, following) in enumerate(pairwise(moves)):
        if not isinstance(move, Failure) and calls_in(move) and calls_in(following):
            merged = (*move, *calls_in(following))
            yield [*moves[:index], merged, *moves[index + 2 :]]


def _with_one_turn_changed(moves: list[Move], changes: Callable[[_Parts], Iterator[_Parts]]) -> Iterator[list[Move]]:
    for index, move in enumerate(moves):
        if isinstance(move, Failure):
            continue
        for other in changes(move):
            yield [*moves[:index], other, *moves[index + 1 :]]


def _fewer_parts(parts: _Parts) -> Iterator[_Parts]:
    """Of many parts it drops a half, then a quarter, and so on. The later ones go first, as they depend on the rest."""
    size = len(parts) // 2 if len(parts) > _FEW_PARTS else 1
    while size:
        starts = range(0, len(parts), size)
        for start in reversed(starts) if len(parts) > _FEW_PARTS else starts:
            rest = parts[:start] + parts[start + size :]
            if rest and not isinstance(rest[-1], Reasoning):  # A healthy model never stops at its reasoning.
                yield rest
        size //= 2


def _simpler_arguments(parts: _Parts, simpler_calls: _SimplerCalls) -> Iterator[_Parts]:
    for index, part in enumerate(parts):
        if isinstance(part, Call) and not part.forever:
            for simpler in simpler_calls(part):
                yield (*parts[:index], simpler, *parts[index + 1 :])
