"""The Hypothesis strategy of scripts."""

from collections.abc import Iterable, Mapping, Sequence

from hypothesis import strategies as st

from callsheet._json import JsonObject
from callsheet._schema.limits import ShortRefusals
from callsheet._schema.tools import read_tool
from callsheet._simulator.faults import Faults, fault_names, faulty_runs
from callsheet._simulator.script import Move, Part, Reasoning, Script, calls_in, script_of
from callsheet._simulator.tools import LoopValues, PlayableTool, Toolbox
from callsheet._wire.tools import flatten

TEXTS = ("One moment.", "Here is what I found:\n\n- first\n- second", "확인해 보겠습니다. 🙂", '{"not": "a call"}')

_MOST_CALLS = 4


def scripts(
    tools: Iterable[object], *, values: LoopValues | None = None, faults: Faults = (), max_rounds: int = 3
) -> st.SearchStrategy[Script]:
    """A strategy of scripts for `simulate`, with at most `max_rounds` turns that call `tools`.

    `tools` holds custom tools, or any that `from_tool` takes. `values` is keyed by tool, then by argument. `faults`
    adds what an unhealthy model or server does, as for `fuzz_loop`. Scripts shrink towards fewer turns and fewer calls.
    """
    __tracebackhide__ = True
    if isinstance(tools, Mapping | str):
        raise TypeError("scripts takes a list of tools")
    toolbox = Toolbox(values or {})
    with ShortRefusals():
        playable = [tool for tool in toolbox.playable(flatten(map(_definition, tools))) if tool.can_generate]
        toolbox.check_names()
        if not playable:
            raise ValueError("scripts needs at least one function or custom tool")
        return moves(playable, fault_names(faults), round_count(max_rounds)).map(script_of)


def round_count(max_rounds: object) -> int:
    if type(max_rounds) is not int or max_rounds < 1:
        raise ValueError(f"max_rounds must be a whole number, 1 or more, not {max_rounds!r}")
    return max_rounds


def _definition(tool: object) -> JsonObject:
    if isinstance(tool, Mapping) and "type" in tool and "function" not in tool:
        return dict(tool)
    read = read_tool(tool)
    inner = (
        tool.get("function", tool)
        if isinstance(tool, Mapping)
        else {"strict": getattr(tool, "strict_json_schema", None)}
    )
    return {"type": "function", "name": read.name, "parameters": read.schema, "strict": inner.get("strict")}


def moves(tools: Sequence[PlayableTool], faults: Iterable[str], max_rounds: int) -> st.SearchStrategy[list[Move]]:
    calls = st.lists(st.one_of([tool.strategy() for tool in tools]), min_size=1, max_size=_MOST_CALLS)
    texts = st.sampled_from(TEXTS)
    reasoning, text = st.lists(st.just(Reasoning()), max_size=1), st.lists(texts, max_size=1)
    runs = faulty_runs(faults, tools)

    @st.composite
    def calling(draw: st.DrawFn) -> list[Move]:
        made = draw(calls)
        repeated = made[:1] * draw(st.sampled_from([0, 0, 0, 1]))
        parts: list[Part] = [*draw(reasoning), *draw(text), *made, *repeated, *draw(text)]
        # An app may ask a second question, so calls can also follow an answer.
        return [tuple(parts), *([(draw(texts),)] * draw(st.sampled_from([0, 0, 0, 0, 1])))]

    @st.composite
    def script(draw: st.DrawFn) -> list[Move]:
        played = [move for run in draw(st.lists(calling(), max_size=max_rounds)) for move in run]
        is_faulty, has_last_word = draw(st.booleans()), draw(st.booleans())
        if runs and is_faulty:
            place, run = draw(st.integers(0, len(played))), draw(st.sampled_from(runs))
            played[place:place] = run
        return within(played, max_rounds) + ([(*draw(reasoning), draw(texts))] if has_last_word else [])

    return script()


def within(played: list[Move], max_rounds: int) -> list[Move]:
    """As much as has at most `max_rounds` turns with calls."""
    rounds = [index for index, move in enumerate(played) if calls_in(move)]
    return played[: rounds[max_rounds]] if len(rounds) > max_rounds else played
