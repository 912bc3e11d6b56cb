import pytest
from rules.made_up import (
    NEXT,
    USER,
    call,
    findings,
    found,
    http,
    message,
    output,
    reasoning,
    response,
    sound_loop,
    streamed,
    tool,
    turn,
    without,
)

from callsheet import History
from callsheet._history import raw_history
from callsheet._rules import Policy, judge

TWO = turn([USER], [call(1), call(2, "get_time")], id="resp_1")

KINDS = [
    ({"type": "custom_tool_call", "name": "sql", "input": "x"}, {"type": "custom_tool_call_output", "output": "1"}),
    ({"type": "computer_call"}, {"type": "computer_call_output", "output": {"type": "computer_screenshot"}}),
    ({"type": "shell_call", "environment": {"type": "local"}}, {"type": "shell_call_output", "output": []}),
    ({"type": "local_shell_call"}, {"type": "local_shell_call_output", "output": "ok"}),
    ({"type": "apply_patch_call"}, {"type": "apply_patch_call_output", "status": "completed"}),
    ({"type": "tool_search_call", "execution": "client"}, {"type": "tool_search_output", "tools": []}),
    ({"type": "video_read_call", "execution": "client"}, {"type": "video_read_call_output"}),
    ({"type": "video_metadata_call", "execution": "client"}, {"type": "video_metadata_call_output"}),
]
PAIRS = [(asked | {"call_id": "k"}, answer | {"call_id": "k"}) for asked, answer in KINDS] + [
    ({"type": "local_shell_call", "call_id": "k"}, {"type": "local_shell_call_output", "id": "k", "output": ""}),
    (
        {"type": "mcp_approval_request", "id": "k", "name": "ask"},
        {"type": "mcp_approval_response", "approval_request_id": "k", "approve": True},
    ),
]


@pytest.mark.parametrize(("asked", "answer"), PAIRS, ids=[asked["type"] for asked, _ in PAIRS])
def test_every_kind_of_call_is_paired(asked, answer):
    first = turn([USER], [asked])
    assert found(first, turn([USER, asked, answer]), advice=True) == []
    assert found(first, turn([USER, asked, NEXT])) == [("missing-tool-output", 2)]
    assert found(first, turn([USER, answer])) == [("unknown-call-id", 2)]
    assert found(first, turn([USER, asked, answer, answer])) == [("duplicate-tool-output", 2)]
    assert found(first) == [("unanswered-call", 1)]


@pytest.mark.parametrize(
    "items",
    [
        [{"type": "web_search_call", "id": "ws_1"}],
        [{"type": "tool_search_call", "execution": "server", "call_id": "k"}],
        [{"type": "shell_call", "call_id": "k", "environment": {"type": "container_reference"}}],
        [{"type": "shell_call", "call_id": "k"}, {"type": "shell_call_output", "call_id": "k", "output": []}],
        [{"type": "program", "call_id": "k"}],
        [{"type": "teleport_call", "call_id": "k"}],
        [call(**{"async": True})],
    ],
)
def test_calls_that_may_stay_open(items):
    first = turn([USER], items, id="resp_1")
    assert found(first, turn([USER, *items, NEXT]), turn([NEXT], previous_response_id="resp_1")) == []


def test_an_async_call_is_answered_turns_later():
    slow = call(**{"async": True})
    exchanges = [turn([USER], [slow]), turn([USER, call(), NEXT]), turn([USER, slow, NEXT, output()])]
    assert found(*exchanges) == []
    assert History.from_exchanges(exchanges).calls[0].output == output()["output"]


def test_a_missing_output_is_explained():
    [finding] = findings(TWO, turn([USER, call(1), call(2, "get_time"), output(1)]))
    assert (finding.level, finding.call_id, finding.turn, finding.exchange) == ("rejected", "call_2", 2, 1)
    assert str(finding).splitlines() == [
        "missing-tool-output: turn 2 sends no output for get_time (call_id call_2)",
        "  turn 1  model called   get_weather (call_1), get_time (call_2)",
        "  turn 2  you answered   get_weather (call_1)",
        '  The real API would answer 400: "No tool output found for function call call_2."',
        "  Fix: send a function_call_output for every call in turn 1. "
        "If the tool raised, send the error as its output.",
    ]


@pytest.mark.parametrize("prefix", [lambda n: [], lambda n: [{"role": "system", "content": f"It is {n} o'clock."}]])
@pytest.mark.parametrize(
    ("tail", "rule"),
    [
        ([], "missing-tool-output"),
        ([output(), output()], "duplicate-tool-output"),
        ([output(9)], "unknown-call-id"),
        ([output(call_id="fc_1")], "unknown-call-id"),
        ([without(output(), "call_id")], "unanswered-call"),
    ],
)
def test_a_defect_that_stays_in_the_history_is_reported_once(prefix, tail, rule):
    later = [turn([*prefix(n), USER, call(), *tail, *[NEXT] * n]) for n in range(3)]
    assert found(turn([USER], [call()]), *later) == [(rule, 2)]


def test_the_item_id_used_as_call_id_shows_the_right_one():
    [finding] = findings(turn([USER], [call()]), turn([USER, call(), output(call_id="fc_1")]))
    assert "that is the call's item id" in finding.message
    assert '{"type": "function_call_output", "call_id": "call_1", "output": ...}' in finding.message


def test_an_output_sent_alone_shows_both_ways_to_bring_its_call():
    [finding] = findings(sound_loop()[0], turn([USER, output()]))
    assert finding.rule == "unknown-call-id"
    assert "*response.output" in finding.message
    assert "previous_response_id=response.id" in finding.message


def test_a_call_dropped_from_between_its_reasoning_and_its_output_is_one_defect():
    assert found(sound_loop()[0], turn([USER, reasoning(), output()])) == [("unknown-call-id", 2)]


def test_an_output_under_its_siblings_id_is_one_defect():
    first = turn([USER], [call(1), call(2)])
    second = turn([USER, call(1), call(2), output(1), output(2, call_id="call_1")])
    assert found(first, second) == [("missing-tool-output", 2)]


def test_trimming_between_a_call_and_its_output_says_so():
    loop = [turn([USER], [call()]), turn([USER, call(), output()], [message()])]
    for trimmed in ([output(), message(), NEXT], [USER, call(), message(), NEXT]):
        [finding] = findings(*loop, turn(trimmed))
        assert finding.turn == 3
        assert "When you trim history" in finding.message


def test_sound_trimming_and_summaries_pass():
    summary = {"role": "developer", "content": "So far: it is sunny."}
    assert not found(*sound_loop(), turn([USER, message(), NEXT], [call(2)]), turn([summary, call(2), output(2)]))


@pytest.mark.parametrize(
    "items",
    [
        [call(1), call(2, "get_time"), output(2), output(1)],
        [call(1), call(2, "get_time"), message(), output(1), output(2, output="")],
        [call(1), output(1), call(2, "get_time"), output(2)],
        [output(1), call(1), call(2, "get_time"), output(2)],
        [without(call(1), "id"), output(1), without(call(1), "id"), call(2, "get_time", status=None), output(2)],
        [call(1), call(2, "get_time"), output(1), output(2, output=[{"type": "input_image", "file_id": "f"}])],
    ],
)
def test_odd_but_accepted_requests_pass(items):
    assert found(TWO, turn([USER, *items])) == []


@pytest.mark.parametrize("new_id", ["fc_{}", "toolu_{}"])
def test_a_call_sent_back_under_another_call_id_is_answered(new_id):
    def renamed(n):
        return [without(call(n, call_id=new_id.format(n)), "id"), output(n, call_id=new_id.format(n))]

    first = turn([USER], [call(1), call(2)])
    both = [first, turn([USER, *renamed(2), *renamed(1)])]
    assert found(*both) == []
    assert [made.output for made in History.from_exchanges(both).calls] == [output(1)["output"], output(2)["output"]]
    [finding] = findings(first, turn([USER, *renamed(2)]), turn([USER, *renamed(2), NEXT]))
    assert (finding.rule, finding.call_id) == ("unanswered-call", "call_1")


def test_one_renamed_call_does_not_answer_its_identical_twin():
    twins = [call(1, arguments="{}"), call(2, arguments="{}")]
    kept = [USER, without(twins[0], "id") | {"call_id": "x"}, output(call_id="x")]
    assert found(turn([USER], twins), turn(kept), turn([*kept, NEXT])) == [("unanswered-call", 1)]


def test_an_old_output_does_not_answer_a_repeated_call():
    history = [USER, without(call(call_id="x"), "id"), output(call_id="x")]
    again = call(2, arguments=call(1)["arguments"])
    assert found(turn([USER], [call()]), turn(history, [again]), turn(history)) == [("unanswered-call", 2)]


def test_a_server_that_uses_one_call_id_again():
    second = call(2, call_id="call_1")
    start = [turn([USER], [call()]), turn([USER, call(), output()], [second])]
    assert found(*start, turn([USER, call(), output(), second, output(2, call_id="call_1")])) == []
    assert found(*start, turn([USER, call(), output(), second])) == [("missing-tool-output", 3)]
    assert found(*start) == [("unanswered-call", 2)]


def test_of_two_responses_to_one_request_the_app_may_keep_either():
    twins = [turn([USER], [call(1)]), turn([USER], [call(2)])]
    for kept in (1, 2):
        assert found(*twins, turn([USER, call(kept), output(kept)], [message()])) == []
    assert found(*twins) == [("unanswered-call", 1), ("unanswered-call", 2)]


def test_the_same_run_twice_against_a_mock_with_fixed_ids():
    loop = [TWO, turn([USER, call(1), call(2, "get_time"), output(1), output(2)], [message()])]
    assert found(*loop, *loop) == []
    assert found(*loop, TWO) == [("unanswered-call", 3)] * 2


def test_dropping_one_of_two_calls_is_not_answering_it():
    exchanges = [TWO, turn([USER, call(1), output(1)], [message()])]
    [finding] = findings(*exchanges)
    assert (finding.rule, finding.call_id, finding.turn) == ("unanswered-call", "call_2", 1)
    assert 'allow=["unanswered-call:get_time"]' in finding.message
    assert judge(raw_history(History.from_exchanges(exchanges)), Policy.of(), ended=False) == [finding]


def test_open_calls_are_no_defect_while_the_run_goes_on():
    assert judge(raw_history(History.from_exchanges([TWO])), Policy.of(), ended=False) == []


def test_only_a_completed_call_is_owed():
    first = turn([USER], [call()])
    assert found(streamed(first)) == [("unanswered-call", 1)]
    assert found(streamed(first, cut=True)) == []
    assert found(turn([USER], [call(arguments='{"ci')], state="incomplete")) == []


def test_a_background_call_is_owed_once_a_poll_shows_it():
    polls = [http("GET", "/responses/resp_1", reply=response([call()], "resp_1"))] * 2
    start = turn([USER], id="resp_1", state="queued", background=True)
    assert found(start, *polls) == [("unanswered-call", 1)]
    assert found(start, *polls, turn([output()], previous_response_id="resp_1")) == []
    assert found(*polls) == []


def test_a_retry_is_the_same_turn_and_is_judged_without_a_reply():
    faulty = [USER, call()]
    exchanges = [turn([USER], status=429), turn([USER], [call()]), turn(faulty, status=None), turn(faulty, status=None)]
    [finding] = findings(*exchanges)
    assert (finding.rule, finding.turn, finding.exchange) == ("missing-tool-output", 2, 2)


def test_interleaved_conversations_are_kept_apart():
    a, b = sound_loop(), [turn([NEXT], [call(2)]), turn([NEXT, call(2), output(2)])]
    assert found(a[0], b[0], b[1], a[1]) == []
    crossed = turn([NEXT, call(2), output(2), output(1)])
    assert found(a[0], b[0], a[1], crossed) == [("unknown-call-id", 4)]


def test_a_handoff_may_filter_its_own_call_away():
    handoff = turn([USER], [call(name="transfer_to_billing")], instructions="Triage.", tools=[tool()])
    assert found(handoff, turn([USER], [message()], instructions="Billing.")) == []
    assert found(handoff) == [("unanswered-call", 1)]
    assert found(handoff, turn([USER], instructions="Triage.", tools=[tool()])) == [("unanswered-call", 1)]


def test_a_renamed_handoff_is_known_by_its_description():
    tools = [tool("billing", description="Handoff to the Billing agent to handle the request.")]
    assert found(turn([USER], [call(name="billing")], tools=tools), turn([USER], [message()])) == []


def test_a_call_quoted_in_a_summary_was_answered():
    summary = {"role": "assistant", "content": '1. function_call_output: {"call_id": "call_1", "output": "20"}'}
    assert found(turn([USER], [call()]), turn([summary])) == []


def test_the_wrong_kind_of_output_is_only_advised_against():
    asked = {"type": "custom_tool_call", "call_id": "call_1", "name": "sql", "input": "x"}
    exchanges = turn([USER], [asked]), turn([USER, asked, output()])
    assert found(*exchanges) == []
    assert found(*exchanges, advice=True) == [("mismatched-output-type", 2)]


def test_an_item_of_an_unknown_kind_answers_nothing():
    assert found(turn([USER, call(), output(type="tool_result")])) == [("missing-tool-output", 1)]


def test_a_mock_that_gives_every_item_one_id():
    calls = [call(1, id="fc_x"), call(2, id="fc_x")]
    assert found(turn([USER], calls), turn([USER, *calls, output(1), output(2)])) == []
