"""The scripts for what a request asks besides its tools: a structured answer, hosted tools, a poll, and so on.

These are no part of a stage, since a request with no tools can have them too. Each is played once, at the first request
that has it. A varied answer may take the app to other tools, and those then open a stage as any others do.
"""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from hypothesis import strategies as st

from callsheet._fuzz.grounding.slots import changed, scalars_of
from callsheet._fuzz.loop.answers import answers_to_try
from callsheet._fuzz.loop.discovery import Discovery, Opening
from callsheet._json import compact, parse_or
from callsheet._schema.generator import Generator
from callsheet._simulator.director import FINAL_ANSWER, Step
from callsheet._simulator.faults import STUCK
from callsheet._simulator.offer import COMPACTION
from callsheet._simulator.parts import Call, Item, Reasoning, Running
from callsheet._simulator.script import Move, calls_in, parts_of
from callsheet._simulator.tools import PlayableTool
from callsheet._wire.kinds import mcp

_Scripts = Iterator[list[Move]]

_MOST_FORMATS = 16
"""An app may build a new schema for every request."""


@dataclass(frozen=True)
class _Format:
    way_there: list[Move]
    generator: Generator

    def script_for(self, answer: object) -> list[Move]:
        return [*self.way_there, (compact(answer),)]


class Variations:
    def __init__(self, discovery: Discovery) -> None:
        self._discovery = discovery
        self._seen: set[Hashable] = set()
        self._formats: list[_Format] = []
        self._waiting: deque[tuple[Opening, _Scripts]] = deque()
        """Each is made only when its turn comes, by when more is known of the tools."""

    def learn(self, steps: Sequence[Step]) -> None:
        for opening in self._discovery.openings(steps):
            for scripts in self._new_at(opening):
                self._waiting.append((opening, scripts))

    def next_script(self) -> list[Move] | None:
        while self._waiting:
            opening, scripts = self._waiting[0]
            for moves in scripts:
                return opening.way_there() + moves
            self._waiting.popleft()
        return None

    def strategies(self) -> list[st.SearchStrategy[list[Move]]]:
        return [each.generator.strategy().map(each.script_for) for each in self._formats]

    def simpler_answers(self, text: str, cautious: bool) -> Iterator[str] | None:
        """None if the text is no structured answer."""
        value = parse_or(text)
        for each in self._formats:
            if value is not None and each.generator.accepts(value):
                return map(compact, each.generator.simpler(value, cautious=cautious))
        return None

    def _is_new(self, *trait: Hashable) -> bool:
        is_new = trait not in self._seen
        self._seen.add(trait)
        return is_new

    def _new_at(self, opening: Opening) -> Iterator[_Scripts]:
        offer = opening.offer
        generator = _generator_of_answer(opening.step)
        if generator is not None and len(self._formats) < _MOST_FORMATS and self._is_new("format", generator):
            self._formats.append(_Format(opening.way_there(), generator))
            yield _with_answers(generator)
        if offer.is_polled and self._is_new("poll", bool(opening.tools), opening.starts_a_question):
            yield _with_polls(opening, gets_stuck="stuck" in self._discovery.faults)
        for item in offer.hosted:
            if self._is_new("hosted", repr(item), bool(opening.tools)):
                yield _with_hosted_item(opening, item)
        if offer.declarations.mcp_servers and self._is_new("listing", bool(opening.tools)):
            yield _with_listings(opening)
        if offer.compaction is not None and self._is_new("compaction", bool(opening.tools), opening.starts_a_question):
            yield _with_compaction(opening)
        if offer.declarations.runs_programs:
            for tool in opening.tools:
                if tool.serves_programs and self._is_new("program", tool.namespace, tool.name):
                    yield _with_programs(opening, tool)
        if offer.declarations.unloaded:
            yield from self._new_searches(opening)

    def _new_searches(self, opening: Opening) -> Iterator[_Scripts]:
        searches = [tool for tool in opening.tools if tool.declared.type == "tool_search"]
        for search in searches:
            for tool in opening.offer.declared:
                if tool in opening.offer.declarations.unloaded and self._is_new("search", tool.namespace, tool.name):
                    yield _with_search_for(tool, search)


def _generator_of_answer(step: Step) -> Generator | None:
    """Only where the model has answered, since the schema of any other may be one that we can't serve."""
    has_answered = not calls_in(step.move) and any(isinstance(part, str) for part in parts_of(step.move))
    return step.offer.answers if has_answered else None


def _with_answers(generator: Generator) -> _Scripts:
    for answer in answers_to_try(generator):
        yield [(answer,)]


def _with_polls(opening: Opening, *, gets_stuck: bool) -> _Scripts:
    yield [(Running(),)]
    for call in _a_call_at(opening):
        yield [(Running(), call)]
    if gets_stuck:
        yield [(STUCK,)]


def _with_hosted_item(opening: Opening, item: Item) -> _Scripts:
    answer = opening.offer.conformed(FINAL_ANSWER)
    yield [(item, answer)]
    for call in _a_call_at(opening):
        yield [(item, call)]
        yield [(Reasoning(), item, Reasoning(), call)]
        yield [(call,), (Reasoning(), item, Reasoning(), answer)]


def _with_listings(opening: Opening) -> _Scripts:
    """The real API lists an MCP server's tools in the first response, whether or not the model uses them."""
    listings = [Item(mcp.listing(server.definition)) for server in opening.offer.declarations.mcp_servers]
    yield [(*listings, opening.offer.conformed(FINAL_ANSWER))]
    for call in _a_call_at(opening):
        yield [(*listings, call)]


def _with_compaction(opening: Opening) -> _Scripts:
    """As if the context had passed the request's threshold, which no run of ours would reach."""
    yield [(opening.offer.conformed(FINAL_ANSWER), COMPACTION)]
    for call in _a_call_at(opening):
        yield [(COMPACTION, Reasoning(), call)]
        if opening.rounds_left > 1:
            yield [(Reasoning(), call), (COMPACTION, Reasoning(), call)]


def _with_programs(opening: Opening, tool: PlayableTool) -> _Scripts:
    first, second = map(partial(replace, by_program=True), (tool.typical, tool.untypical))
    yield [(first,)]
    yield [(Reasoning(), first, second)]
    if opening.rounds_left > 1:
        yield [(Reasoning(), first), (second,)]


def _with_search_for(deferred: PlayableTool, search: PlayableTool) -> _Scripts:
    """The app's own search must find a deferred tool before the model can call it, so ask for it by name."""
    arguments = search.generator.typical()
    for slot, value in list(scalars_of(arguments)):
        candidate = changed(arguments, slot, deferred.name)
        if isinstance(value, str) and not search.values and search.generator.accepts(candidate):
            arguments = candidate
    yield [(search.call(arguments),)]


def _a_call_at(opening: Opening) -> list[Call]:
    """One, or none. It is to a tool after which the app goes on, if there is any."""
    tools = sorted(opening.tools, key=lambda tool: tool.leaves_the_stage)
    return [tool.typical for tool in tools[:1]]
