import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rules.made_up import NEXT, USER, call, found, http, message, output, reasoning, sound_loop, tool, transcript, turn

from callsheet import History, check
from callsheet._history import raw_history
from callsheet._ledger import RawHistory
from callsheet._report.difference import difference
from callsheet._report.findings import describe
from callsheet._rules import Policy, judge

SCHEMA = {"type": ["array", "null"], "enum": ["a"], "items": {"anyOf": [{"$ref": "#/$defs/A"}]}, "format": "date"}
TOOLS = [
    tool(properties={"a": SCHEMA}),
    {"type": "namespace", "name": "n", "tools": [{"type": "function", "function": {}}]},
]
RICH = [
    *sound_loop(tools=TOOLS, tool_choice={"type": "allowed_tools", "tools": [{"type": "function", "name": "x"}]}),
    http("POST", "/conversations/c/items", {"items": [call(3), output(3)]}, {"data": [call(3), output(3)]}),
    turn(
        [{"type": "item_reference", "id": "msg_1"}], [call(2)], conversation={"id": "c"}, instructions="x", store=False
    ),
    turn(
        [output(2), {"type": "configuration_update", "tools": {"add": [tool()], "remove": [tool()]}}],
        previous_response_id="resp_1",
    ),
    http("GET", "/responses/resp_7", reply={"status": "incomplete", "output": [message(7)], "error": {"message": "x"}}),
]
WORDS = st.sampled_from(
    ["function_call", "function_call_output", "reasoning", "message", "tool", "call_1", "fc_1", "", "object"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "id", "name", "role"]), inner, max_size=2)
    ),
    max_leaves=3,
)


def places(value, path=()):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*path, key)
        yield from places(child, (*path, key))


PLACES = [path for path in places(RICH) if len(path) > 1 and path[1] in ("request", "response")]


def spoilt(changes):
    exchanges = copy.deepcopy(RICH)
    for (*parents, key), value in sorted(changes.items(), key=lambda change: -len(change[0])):
        holder = exchanges
        for step in parents:
            holder = holder[step]
        holder[key] = value
    return exchanges


@pytest.mark.slow
@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from(PLACES), JSON, min_size=1, max_size=6))
def test_any_json_in_any_position_is_judged_and_told(changes):
    history = History.from_exchanges(spoilt(changes))
    findings = check(history, advice=True) + judge(
        RawHistory(raw_history(history).exchanges, omniscient=True), Policy.of()
    )
    assert all(0 <= finding.exchange < len(RICH) for finding in findings)
    for text in (
        describe(findings, raw_history(history)),
        transcript(raw_history(history), findings),
        repr([history.calls, history.tools]),
    ):
        assert text.replace("\n", "").isprintable()
    assert difference(raw_history(history), raw_history(history)) == []


@st.composite
def sound_conversation(draw, base):
    """A correct loop in some style."""
    style = draw(st.sampled_from(["full", "trimmed", "stateless", "chain", "conversation"]))
    fields = (
        {"store": False}
        if style == "stateless"
        else {"conversation": f"conv_{base}"}
        if style == "conversation"
        else {}
    )
    start = {"role": "user", "content": f"Task {base}"}
    items, exchanges = [start], []
    for n in range(base, base + 10 * draw(st.integers(1, 4)), 10):
        calls = [call(n + k, arguments="{}") for k in range(draw(st.integers(1, 3)))]
        given_out = [reasoning(n)] * draw(st.booleans()) + [message(n)] * draw(st.booleans()) + calls
        exchanges += [turn(items, status=500, **fields)] * draw(st.booleans())
        exchanges.append(turn(items, given_out, id=f"resp_{n}", **fields))
        outputs = draw(st.permutations([output(n + k) for k in range(len(calls))])) + [NEXT] * draw(st.booleans())
        kept = [start] if style == "trimmed" else items
        items = outputs if style in ("chain", "conversation") else [*kept, *given_out, *outputs]
        fields = {"previous_response_id": f"resp_{n}"} if style == "chain" else fields
    return [*exchanges, turn(items, [message(base + 99)], id=f"resp_{base + 99}", **fields)]


@pytest.mark.slow
@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.tuples(sound_conversation(100), sound_conversation(200), sound_conversation(300)), st.randoms(), st.data())
def test_interleaved_sound_loops_pass_and_one_lost_output_is_one_finding(conversations, random, data):
    order = [index for index, exchanges in enumerate(conversations) for _ in exchanges]
    random.shuffle(order)
    queues = list(map(iter, conversations))
    exchanges = [next(queues[index]) for index in order]
    assert found(*exchanges, advice=True) == []

    lost = data.draw(st.sampled_from(History.from_exchanges(exchanges).calls)).call_id
    first = None
    for index, exchange in enumerate(exchanges):
        sent = exchange["request"]["input"]
        kept = [item for item in sent if (item.get("type"), item.get("call_id")) != ("function_call_output", lost)]
        first = index if first is None and kept != sent else first
        exchanges[index] = exchange | {"request": exchange["request"] | {"input": kept}}
    [finding] = check(History.from_exchanges(exchanges))
    assert (finding.rule, finding.call_id, finding.exchange) == ("missing-tool-output", lost, first)


@pytest.mark.slow
def test_a_very_wide_turn_is_judged():
    calls = [call(n) for n in range(3000)]
    assert len(found(turn([USER], calls), turn([USER, *calls, *map(output, range(1500, 4500))]))) == 1500
