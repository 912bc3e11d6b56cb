"""After the server fails a sound request, a sound recovery draws no finding and a faulty one does."""

import json

import pytest
from made_up import NEXT, USER, call, http, message, output, reasoning, response, turn

from callsheet import History
from callsheet._history import raw_history
from callsheet._ledger import RawHistory
from callsheet._rules import Policy, judge

OLD = [USER, reasoning(), call(), output()]
LATEST = [reasoning(2), call(2), output(2)]
SHORTER = output(2, output="{}")


def refused(code):
    return lambda exchange: exchange | {"status": 400, "response": {"error": {"message": "No.", "code": code}}}


def failed(exchange):
    return exchange | {"response": response([reasoning(9), message(9)], "resp_failed", "failed")}


def failed_in_a_stream(*, read_to_end):
    def fail(exchange):
        events = [
            {"type": "response.created", "response": response([], "resp_failed", "in_progress")},
            {"type": "error", "error": {"code": "context_length_exceeded"}},
            {"type": "response.failed", "response": response([], "resp_failed", "failed")},
        ]
        sse = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events[: 3 if read_to_end else 2])
        return exchange | {"response": None, "sse": sse}

    return fail


FAULTS = {
    "expired": refused("previous_response_not_found"),
    "overflow": refused("context_length_exceeded"),
    "failed": failed,
    "overflow-in-a-stream": failed_in_a_stream(read_to_end=True),
    "sdk-raised-at-the-error": failed_in_a_stream(read_to_end=False),
}
IN_CHAT = {"conversation": "conv_1"}
FIRST_ITEMS, SECOND_ITEMS = [reasoning(), call()], [reasoning(2), call(2)]

# Each is two rounds of calls, and then the request that meets the fault.
STYLES = {
    "resent": [
        turn([USER], FIRST_ITEMS, id="resp_1"),
        turn(OLD, SECOND_ITEMS, id="resp_2"),
        turn([*OLD, *LATEST]),
    ],
    "chained": [
        turn([USER], FIRST_ITEMS, id="resp_1"),
        turn([output()], SECOND_ITEMS, id="resp_2", previous_response_id="resp_1"),
        turn([output(2)], previous_response_id="resp_2"),
    ],
    "conversation": [
        http("POST", "/conversations", {}, {"id": "conv_1"}),
        turn([USER], FIRST_ITEMS, id="resp_1", **IN_CHAT),
        turn([output()], SECOND_ITEMS, id="resp_2", **IN_CHAT),
        turn([output(2)], **IN_CHAT),
    ],
}


@pytest.fixture(params=FAULTS)
def found_after(request):
    """The findings, advice too, where a run goes on so after a fault. A recording and a simulation must agree."""

    def found_after(style, *then):
        *before, hit = STYLES[style]
        exchanges = raw_history(History.from_exchanges([*before, FAULTS[request.param](hit), *then])).exchanges
        recorded, simulated = (
            [finding.rule for finding in judge(RawHistory(exchanges, omniscient=omniscient), Policy.of())]
            for omniscient in (False, True)
        )
        assert recorded == simulated
        return recorded

    return found_after


@pytest.mark.parametrize("style", STYLES)
def test_the_same_request_may_be_sent_again(found_after, style):
    assert found_after(style, STYLES[style][-1]) == []


@pytest.mark.parametrize("style", STYLES)
def test_the_history_may_be_sent_whole_or_trimmed(found_after, style):
    assert found_after(style, turn([*OLD, *LATEST])) == []
    assert found_after(style, turn([USER, *LATEST])) == []
    assert found_after(style, turn([USER, *SECOND_ITEMS, SHORTER])) == []
    assert found_after(style, turn([NEXT])) == []


def test_a_shorter_output_may_take_the_place_of_the_first(found_after):
    assert found_after("chained", turn([SHORTER], previous_response_id="resp_2")) == []
    assert found_after("conversation", turn([SHORTER], **IN_CHAT), turn([NEXT], **IN_CHAT)) == []


def test_the_history_may_move_to_a_new_conversation(found_after):
    create = http("POST", "/conversations", {"items": [USER, *SECOND_ITEMS]}, {"id": "conv_2"})
    assert found_after("conversation", create, turn([output(2)], conversation="conv_2")) == []


@pytest.mark.parametrize("style", STYLES)
def test_outputs_without_their_calls_are_found(found_after, style):
    assert found_after(style, turn([output(2)], status=400)) == ["unknown-call-id"]


def test_going_on_without_the_outputs_is_found(found_after):
    assert found_after("chained", turn([NEXT], previous_response_id="resp_2", status=400)) == ["missing-tool-output"]
    assert found_after("conversation", turn([NEXT], status=400, **IN_CHAT)) == ["missing-tool-output"]
