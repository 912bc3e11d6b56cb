"""The Hypothesis strategy of scripts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from hypothesis import strategies as st

from callsheet._json import JsonObject
from callsheet._schema.limits import ShortRefusals
from callsheet._schema.tools import read_tool
from callsheet._simulator.failures import Disconnect
from callsheet._simulator.faults import (
    MOST_EVENTS,
    OF_A_SOCKET,
    OF_THE_APP,
    Faults,
    fault_names,
    faulty_scripts,
    long_turn,
)
from callsheet._simulator.offer import hosted_items
from callsheet._simulator.parts import Call, Item, Part, Reasoning
from callsheet._simulator.script import Move, Script, calls_in, script_of
from callsheet._simulator.tools import LoopValues, PlayableTool, Toolbox
from callsheet._wire.tools import flatten

TEXTS = (
    "One moment.",
    "Here is what I found:\n\n- first\n- second",
    "확인해 보겠습니다. 🙂 لحظة من فضلك.",
    '{"not": "a call"}',
    "",
    "<b>1 < 2</b> & [a link](https://example.com/?a=1&b=2), {braces}, 100%s [/b]\n```sh\necho 'a\\b'\n```",
    "A word. " * 1100,
)
"""Plain, a list, other scripts, JSON, empty, markup, and longer than a chat service takes in one message."""

_MOST_CALLS = 4
_ONE_IN_FOUR = st.sampled_from([False, False, False, True])
_ONE_IN_FIVE = st.sampled_from([False, False, False, False, True])


class Extras(NamedTuple):
    """What a request offers besides its tools."""

    items: Sequence[Item] = ()
    has_programs: bool = False


def scripts(
    tools: Iterable[object], *, values: LoopValues | None = None, faults: Faults = (), max_rounds: int = 3
) -> st.SearchStrategy[Script]:
    """A strategy of scripts for `simulate`, to use with Hypothesis's `@given`.

    Scripts shrink towards fewer turns and fewer calls.

    Args:
        tools: The tools to call: any that a request can declare, or that `from_tool` takes.
        values: Hypothesis strategies by tool, then by argument. A custom tool's one argument is `input`.
        faults: Failures of the model or the server to mix in, as `fuzz_loop` takes them.
        max_rounds: The most turns with calls in one script.
    """
    __tracebackhide__ = True
    if isinstance(tools, Mapping | str):
        raise TypeError("scripts takes a list of tools")
    names = [name for name in fault_names(faults) if faults is not True or name not in OF_THE_APP + OF_A_SOCKET]
    if of_the_app := [name for name in names if name in OF_THE_APP]:
        raise ValueError(f"scripts can't hold the fault {of_the_app[0]!r}. Use fuzz_loop or fuzz_conversation for it")
    toolbox = Toolbox(values or {})
    with ShortRefusals():
        declared = list(flatten(map(_definition, tools)))
        playable = [tool for tool in toolbox.playable(declared) if tool.can_generate]
        toolbox.check_names()
        if not playable:
            raise ValueError("scripts needs at least one tool whose calls the app answers")
        has_programs = any(tool.type == "programmatic_tool_calling" for tool in declared)
        extras = Extras(hosted_items(declared), has_programs=has_programs)
        return moves(playable, names, checked_max_rounds(max_rounds), extras).map(script_of)


def checked_max_rounds(max_rounds: object) -> int:
    if type(max_rounds) is not int or max_rounds < 1:
        raise ValueError(f"max_rounds must be a whole number, 1 or more, not {max_rounds!r}")
    return max_rounds


def _definition(tool: object) -> JsonObject:
    """Any spelling of a tool, as a request to the Responses API would declare it."""
    if isinstance(tool, Mapping) and "type" in tool and "function" not in tool:
        return dict(tool)
    read = read_tool(tool)
    if isinstance(tool, Mapping):
        strict = tool.get("function", tool).get("strict")  # Chat Completions nests a tool under "function".
    else:
        strict = getattr(tool, "strict_json_schema", None)  # The Agents SDK's name for it.
    return {"type": "function", "name": read.name, "parameters": read.schema, "strict": strict}


def moves(
    tools: Sequence[PlayableTool], faults: Sequence[str], max_rounds: int, extras: Extras
) -> st.SearchStrategy[list[Move]]:
    """Some rounds, perhaps with one fault among them, and perhaps a last answer."""
    some_calls = st.lists(_calls(tools, has_programs=extras.has_programs), min_size=1, max_size=_MOST_CALLS)
    texts = st.sampled_from(TEXTS)
    maybe_text = st.lists(texts, max_size=1)
    maybe_reasoning = st.lists(st.just(Reasoning()), max_size=1)
    maybe_item = st.lists(st.sampled_from(extras.items), max_size=1) if extras.items else st.just([])
    faulty = _faulty(faults, tools)

    @st.composite
    def one_round(draw: st.DrawFn) -> list[Move]:
        calls = list(draw(some_calls))
        if draw(_ONE_IN_FOUR):
            calls.append(calls[0])  # Two identical calls would hardly ever come by chance.
        opening: list[Part] = [*draw(maybe_reasoning), *draw(maybe_item), *draw(maybe_text)]
        parts = (*opening, *calls, *draw(maybe_text))
        # An app may ask a second question, so the next round can also follow an answer.
        answer = draw(texts)
        if draw(_ONE_IN_FIVE):
            return [parts, (answer,)]
        return [parts]

    @st.composite
    def script(draw: st.DrawFn) -> list[Move]:
        drawn: list[Move] = []
        for turns in draw(st.lists(one_round(), max_size=max_rounds)):
            drawn += turns
        has_fault = draw(st.booleans())
        has_last_answer = draw(st.booleans())
        if faulty is not None and has_fault:
            place = draw(st.integers(0, len(drawn)))
            drawn[place:place] = draw(faulty)
        drawn = _first_rounds(drawn, max_rounds)
        if has_last_answer:
            drawn.append((*draw(maybe_reasoning), *draw(maybe_item), draw(texts)))
        return drawn

    return script()


def _calls(tools: Sequence[PlayableTool], *, has_programs: bool) -> st.SearchStrategy[Call]:
    strategies = [tool.strategy() for tool in tools]
    for tool in tools:
        if has_programs and tool.serves_programs:
            strategies.append(tool.strategy().map(lambda call: replace(call, by_program=True)))
    return st.one_of(strategies)


def _faulty(faults: Sequence[str], tools: Sequence[PlayableTool]) -> st.SearchStrategy[list[Move]] | None:
    listed = faulty_scripts(faults, tools)
    if not listed:
        return None
    if "disconnect" not in faults:
        return st.sampled_from(listed)

    def cut_after(events: int) -> list[Move]:
        return [Disconnect(long_turn(tools), after=events)]

    return st.one_of(*map(st.just, listed), st.integers(0, MOST_EVENTS).map(cut_after))


def _first_rounds(script: list[Move], max_rounds: int) -> list[Move]:
    """The longest start of a script that has at most `max_rounds` turns with calls."""
    round_places = [index for index, move in enumerate(script) if calls_in(move)]
    if len(round_places) <= max_rounds:
        return script
    return script[: round_places[max_rounds]]
