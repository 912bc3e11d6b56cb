from dataclasses import replace

import pytest
from cli.running import callsheet
from rules.made_up import NEXT, USER, call, findings, found, http, message, output, response, streamed, tool, turn

from callsheet import History
from callsheet._history import raw_history
from callsheet._ledger import RawHistory
from callsheet._rules import Policy, judge
from callsheet._rules.catalogue import FAIL_IN_FUZZERS, RULES

TOOLS = {"tools": [tool()]}
SEALED = {"type": "compaction", "id": "cmp_1", "encrypted_content": "gAAAA-sealed"}
HISTORY = [USER, message()]
RETAINED = USER | {"type": "message", "id": "msg_kept"}
THIRD = {"role": "user", "content": "And in Osaka?"}
SUMMARY = {"role": "developer", "content": "Tokyo is sunny."}
RAIN = message(2, "Rain.")

FIRST = turn([USER], [message()], id="resp_1", **TOOLS)
TRIGGER = turn([*HISTORY, {"type": "compaction_trigger"}], [SEALED], id="resp_2")
THRESHOLD = turn([*HISTORY, NEXT], [RAIN, SEALED], id="resp_2", **TOOLS)
ENDPOINT = http("POST", "/responses/compact", {"model": "gpt-5.5", "input": HISTORY}, {"output": [RETAINED, SEALED]})
QUEUED = turn([USER], id="resp_1", state="queued", background=True)


def advice(*exchanges):
    return found(*exchanges, advice=True)


def test_they_are_advice_until_they_are_denied():
    assert {"dropped-compaction", "unfinished-response"} <= set(FAIL_IN_FUZZERS)
    assert {RULES[name].level for name in FAIL_IN_FUZZERS} == {"broken"}
    assert findings(QUEUED) == []
    assert [finding.level for finding in findings(QUEUED, advice=True)] == ["advice"]
    assert found(QUEUED, deny=FAIL_IN_FUZZERS) == [("unfinished-response", 1)]
    assert "Fails a fuzzer. Anywhere else it is advice" in callsheet("rules", "unfinished-response").out


@pytest.mark.parametrize(
    ("compacting", "input", "number"),
    [
        (TRIGGER, [THIRD], 3),
        (THRESHOLD, [RAIN, THIRD], 3),
        (THRESHOLD, [USER, NEXT, RAIN, THIRD], 3),
        (ENDPOINT, [RETAINED], 2),
        (ENDPOINT, [USER, THIRD], 2),
    ],
)
def test_a_compaction_item_that_is_filtered_out(compacting, input, number):
    assert advice(FIRST, compacting, turn(input, **TOOLS)) == [("dropped-compaction", number)]


def test_a_compacted_history_may_be_from_before_the_run():
    assert advice(ENDPOINT, turn([RETAINED, THIRD], **TOOLS)) == [("dropped-compaction", 1)]


def test_a_failed_request_to_compact_is_not_taken_for_the_one_that_worked():
    failed = http("POST", "/responses/compact", {"model": "gpt-5.5", "input": [RETAINED]}, {}, 500)
    assert advice(FIRST, ENDPOINT, turn([RETAINED, THIRD], **TOOLS), failed) == [("dropped-compaction", 2)]


def test_the_latest_messages_are_not_the_history():
    history = [USER, call(), output(), message(), NEXT]
    compact = http("POST", "/responses/compact", {"model": "gpt-5.5", "input": [*history, RAIN]}, {"output": [SEALED]})
    assert advice(turn(history, [RAIN], **TOOLS), compact, turn([NEXT, RAIN, THIRD], **TOOLS)) == [
        ("dropped-compaction", 2)
    ]


@pytest.mark.parametrize("compacting", [TRIGGER, THRESHOLD, ENDPOINT], ids=["trigger", "threshold", "endpoint"])
@pytest.mark.parametrize(
    "later",
    [
        [],
        [turn([SEALED, THIRD], **TOOLS)],
        [turn([*HISTORY, NEXT, RAIN, THIRD], **TOOLS)],
        [turn([THIRD], previous_response_id="resp_2", **TOOLS)],
        [turn([SUMMARY, USER, THIRD], **TOOLS)],
        [turn([USER, THIRD], instructions="Write a title.")],
        [turn([USER], **TOOLS)],
        [turn([USER, THIRD], **TOOLS), turn([*HISTORY, NEXT, RAIN, THIRD], **TOOLS)],
    ],
    ids=["ends", "carried", "ignored", "chained", "own summary", "aside", "second run", "two users"],
)
def test_nothing_is_lost(compacting, later):
    assert advice(FIRST, compacting, *later) == []


@pytest.mark.parametrize("compacting", [THRESHOLD, ENDPOINT], ids=["threshold", "endpoint"])
def test_a_new_conversation_needs_no_compaction_item(compacting):
    assert advice(FIRST, compacting, turn([THIRD], **TOOLS)) == []


def test_an_item_that_is_carried_much_later_is_not_dropped():
    others = [turn([THIRD], **TOOLS)] * 20
    assert advice(FIRST, TRIGGER, *others, turn([SEALED, NEXT], **TOOLS)) == []


def test_a_chain_from_before_the_run_may_hold_the_history():
    assert advice(FIRST, TRIGGER, turn([THIRD], previous_response_id="resp_0", **TOOLS)) == []


def test_a_run_that_has_not_ended_may_yet_carry_the_item():
    history = raw_history(History.from_exchanges([FIRST, TRIGGER, turn([THIRD], **TOOLS)]))
    assert judge(history, Policy.of(), ended=False) == []


def test_the_answer_that_came_with_the_item_is_not_the_history():
    same_words = message(2)
    compacting = turn([*HISTORY, NEXT], [same_words, SEALED], **TOOLS)
    assert advice(FIRST, compacting, turn([same_words, THIRD], **TOOLS)) == [("dropped-compaction", 3)]


def test_the_calls_that_go_with_the_item_are_not_reported_again():
    first, compacting = turn([USER], [call()], **TOOLS), turn([USER, call(), output()], [RAIN, SEALED], **TOOLS)
    assert advice(first, compacting, turn([USER, RAIN, NEXT], **TOOLS)) == [("dropped-compaction", 3)]


def test_a_compaction_that_the_app_never_got_whole_is_not_dropped():
    assert advice(FIRST, streamed(TRIGGER, cut=True), turn([THIRD], **TOOLS)) == []
    first, trigger, last = raw_history(History.from_exchanges([FIRST, TRIGGER, turn([THIRD], **TOOLS)])).exchanges
    broken_off = replace(trigger, reply=trigger.reply._replace(error="ReadError"))
    assert judge(RawHistory([first, broken_off, last]), Policy.of()) == []


@pytest.mark.parametrize(
    "later",
    [
        http("GET", "/responses/resp_1", reply=response([], "resp_1", "queued")),
        http("GET", "/responses/resp_1", reply={"error": {}}, status=500),
        http("POST", "/responses/resp_1/cancel", reply=response([], "resp_1", "cancelled")),
    ],
    ids=["polled", "poll failed", "cancelled"],
)
def test_a_response_that_the_app_came_back_to_is_not_unfinished(later):
    assert advice(QUEUED, later) == []


def test_a_poll_excuses_no_later_response():
    poll = http("GET", "/responses/resp_1", reply=response([call()], "resp_1"))
    answer = turn([output()], id="resp_2", state="queued", background=True, previous_response_id="resp_1")
    assert advice(QUEUED, poll, answer) == [("unfinished-response", 2)]


def test_a_stream_or_a_run_that_goes_on_is_not_unfinished():
    assert advice(streamed(QUEUED, cut=True)) == []
    assert judge(raw_history(History.from_exchanges([QUEUED])), Policy.of(), ended=False) == []
