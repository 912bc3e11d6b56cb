"""A recorded stream that the app closed early. The server's next reply is the only sign of what it kept."""

import pytest
from made_up import NEXT, USER, call, output, turn

from callsheet import History
from callsheet._exchange import RawExchange, Reply
from callsheet._history import raw_history
from callsheet._ledger import RawHistory
from callsheet._rules import Policy, judge
from callsheet._wire.events import final_response

CREATED = {"type": "response.created", "response": {"id": "resp_1", "status": "in_progress", "output": []}}
ADDED = {"type": "response.output_item.added", "item": call(arguments="")}
DONE = {"type": "response.output_item.done", "item": call()}


def found_after(events, then, *, closed_early=True, omniscient=False):
    start = {"method": "POST", "url": "http://127.0.0.1/v1/conversations", "request": {}, "response": {"id": "conv_1"}}
    first = turn([USER], conversation="conv_1", stream=True)
    exchanges = list(raw_history(History.from_exchanges([start, first, then])).exchanges)
    reply = Reply(200, {}, final_response(events), tuple(events), closed_early=closed_early)
    exchanges[1] = RawExchange(exchanges[1].sent, reply)
    findings = judge(RawHistory(exchanges, omniscient=omniscient), Policy.of())
    return [finding.rule for finding in findings if finding.level != "advice"]


@pytest.mark.parametrize("events", [[CREATED, ADDED], [CREATED, ADDED, DONE]], ids=["added", "done"])
@pytest.mark.parametrize("input", [[NEXT], [output(), NEXT]], ids=["leaves", "answers"])
def test_what_the_server_accepted_is_never_blamed(events, input):
    assert found_after(events, turn(input, conversation="conv_1")) == []


def test_a_refused_answer_is_blamed_only_where_the_call_was_never_done():
    refused = turn([output()], conversation="conv_1", status=400)
    assert found_after([CREATED, ADDED], refused) == ["unknown-call-id"]
    assert found_after([CREATED, ADDED, DONE], refused) == []
    assert found_after([CREATED, ADDED], refused, closed_early=False) == []


def test_a_simulated_stream_that_breaks_after_a_call_may_have_left_it():
    answer = turn([output()], conversation="conv_1")
    assert found_after([CREATED, ADDED, DONE], answer, closed_early=False, omniscient=True) == []
    assert found_after([CREATED, ADDED], answer, closed_early=False, omniscient=True) == ["unknown-call-id"]
