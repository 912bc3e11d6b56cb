"""An id that the simulated server never issued is refused, and an app that recovers from that passes."""

from contextlib import suppress

import openai
import pytest
from gallery import create

from callsheet import LoopViolation, simulate

EARLIER = {"role": "user", "content": "Hello."}
ASK = {"role": "user", "content": "Where is my order?"}
CALL = {"type": "function_call", "call_id": "call_old", "name": "clock", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "call_old", "output": '{"hour": 9}'}


def outcome(refused, then, saved=lambda: "resp_saved", **fields):
    """The rules that fail, and the last two statuses."""
    with suppress(LoopViolation), simulate() as run:
        with pytest.raises(openai.BadRequestError) as caught:
            create(refused, previous_response_id=saved())
        assert caught.value.code == "previous_response_not_found"
        with suppress(openai.BadRequestError):
            create(then, **fields)
    rules = [finding.rule for finding in run.findings if finding.level != "advice"]
    return rules, [exchange.status for exchange in run.history.exchanges[-2:]]


@pytest.mark.parametrize(
    ("refused", "then"),
    [
        ([ASK], [ASK]),
        (ASK["content"], [EARLIER, ASK]),
        ([ASK], [{"role": "user", "content": [{"type": "input_text", "text": ASK["content"]}]}]),
        ([ASK], f"So far the user has said hello. Now: {ASK['content']}"),
        ([OUTPUT], [ASK, CALL, OUTPUT]),
        ([OUTPUT, ASK], [ASK]),
        ([ASK, {"role": "developer", "content": "It is 9:00."}], [ASK, {"role": "developer", "content": "9:01."}]),
    ],
    ids=["same", "whole-history", "in-parts", "in-a-summary", "with-its-call", "less-an-orphan", "new-reminder"],
)
def test_carrying_the_input_on_is_a_recovery(refused, then):
    assert outcome(refused, then) == ([], [400, 200])


def test_going_on_with_something_else_is_none():
    assert outcome([EARLIER, ASK], [EARLIER]) == (["unstored-reference"], [400, 200])


def test_a_second_try_that_is_refused_is_none():
    assert set(outcome([ASK], [ASK], previous_response_id="resp_saved")[0]) == {"unstored-reference"}
    assert outcome([OUTPUT], [OUTPUT]) == (["unstored-reference", "unknown-call-id"], [400, 400])


def test_an_earlier_request_is_none():
    def saved():
        create([ASK])
        return "resp_saved"

    assert outcome([ASK], [EARLIER], saved)[0] == ["unstored-reference"]


@pytest.mark.parametrize(
    "saved",
    [lambda: create("Hi", store=False).id, lambda: create("Hi").output[-1].id, lambda: "msg_saved"],
    ids=["unstored", "item", "saved-item"],
)
def test_an_id_that_could_never_work_is_reported_all_the_same(saved):
    assert outcome([ASK], [ASK], saved) == (["unstored-reference"], [400, 200])
