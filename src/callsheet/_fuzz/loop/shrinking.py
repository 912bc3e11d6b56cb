"""Simpler versions of a scenario."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, pairwise

from callsheet._fuzz.grounding.slots import OMITTED, changed, nodes_of
from callsheet._fuzz.loop.discovery import Discovery
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._json import Json
from callsheet._simulator.failures import Disconnect, Failed, Failure
from callsheet._simulator.links import FromOutput, has_links
from callsheet._simulator.parts import Call, Item, Part, Parts, Reasoning
from callsheet._simulator.script import Move, calls_in
from callsheet._simulator.strategy import TEXTS

_SimplerParts = Callable[[Part], Iterable[Part]]
LastingValues = Callable[[FromOutput], Iterable[Json]]
"""Gives the values that a link has had in more than one run."""
SimplerAnswers = Callable[[str, bool], Iterable[str] | None]
"""Takes a text and the engine's `cautious`. It gives None if the text is no structured answer."""

_FEW_PARTS = 4


def simpler_scenarios(
    discovery: Discovery,
    scenario: Scenario,
    cautious: bool,
    *,
    lasting_values: LastingValues,
    simpler_answers: SimplerAnswers,
) -> Iterator[Scenario]:
    """Simplifies the script, and leaves the user's messages as they are."""

    def simpler_calls(call: Call) -> Iterator[Call]:
        if has_links(call.arguments):
            yield from _simpler_with_links(call, discovery, lasting_values)
            return
        tool = discovery.tool_for(call)
        if tool is not None:
            yield from tool.simpler(call, cautious=cautious)

    def simpler_parts(part: Part) -> Iterable[Part]:
        if isinstance(part, Call) and not part.forever:
            simpler = (replace(call, by_program=part.by_program, fault=part.fault) for call in simpler_calls(part))
            return chain(_with_a_milder_fault(part), simpler)
        if not isinstance(part, str):
            return ()
        answers = simpler_answers(part, cautious)
        if answers is not None:
            return answers
        return TEXTS[:1] if part in TEXTS[1:] else ()

    # Boldest first: fewer turns, then fewer parts, then simpler parts.
    for fewer in _fewer_turns(list(scenario.moves)):
        yield replace(scenario, moves=tuple(fewer))
    for index in range(len(scenario.turns_for)):
        yield replace(scenario, turns_for=scenario.turns_for[:index] + scenario.turns_for[index + 1 :])
    yield from map(scenario.with_all_moves, _with_simpler_turns(scenario.all_moves, simpler_parts))


def _with_a_milder_fault(call: Call) -> Iterator[Call]:
    if call.fault is not None:
        yield replace(call, fault=None)
    if call.fault == "lasting-error":
        yield replace(call, fault="error")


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


def _with_simpler_turns(moves: list[Move], simpler_parts: _SimplerParts) -> Iterator[list[Move]]:
    yield from _with_one_turn_changed(moves, _fewer_parts)
    yield from _with_one_turn_changed(moves, lambda parts: _with_one_part_changed(parts, simpler_parts))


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


def _with_one_turn_changed(moves: list[Move], changes: Callable[[Parts], Iterator[Parts]]) -> Iterator[list[Move]]:
    for index, move in enumerate(moves):
        others: Iterable[Move] = ()
        if isinstance(move, tuple):
            others = changes(move)
        elif isinstance(move, Disconnect | Failed) and move.parts:
            others = [type(move)()]
        for other in others:
            yield [*moves[:index], other, *moves[index + 1 :]]


def _fewer_parts(parts: Parts) -> Iterator[Parts]:
    """Of many parts it drops a half, then a quarter, and so on. The later ones go first, as they depend on the rest."""
    size = len(parts) // 2 if len(parts) > _FEW_PARTS else 1
    while size:
        starts = range(0, len(parts), size)
        for start in reversed(starts) if len(parts) > _FEW_PARTS else starts:
            rest = parts[:start] + parts[start + size :]
            if rest and _may_end_a_turn(rest[-1]):
                yield rest
        size //= 2


def _may_end_a_turn(part: Part) -> bool:
    """A healthy model never stops at its reasoning, or at what a hosted tool has found."""
    return not isinstance(part, Reasoning | Item)


def _with_one_part_changed(parts: Parts, simpler_parts: _SimplerParts) -> Iterator[Parts]:
    for index, part in enumerate(parts):
        for simpler in simpler_parts(part):
            yield (*parts[:index], simpler, *parts[index + 1 :])
