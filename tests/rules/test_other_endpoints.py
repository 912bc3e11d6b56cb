"""What the API refuses when it compacts, and when it adds items to a conversation."""

import pytest
from made_up import NEXT, USER, call, findings, found, http, message, output, reasoning, turn

from callsheet import History
from callsheet._history import raw_history
from callsheet._ledger import Ledger
from callsheet._report.findings import describe
from callsheet._rules.judging import rejection, rejection_elsewhere
from callsheet._rules.policy import Policy

FIRST = turn([USER], [call()], id="resp_1")
ANSWER = turn([output()], [message()], previous_response_id="resp_1")


def compact(**fields):
    return http("POST", "/responses/compact", {"model": "gpt-5.5"} | fields, {"output": []})


def add_items(path, count):
    return http("POST", path, {"items": [USER] * count}, {"id": "conv_1", "object": "conversation"})


@pytest.mark.parametrize("fields", [{"previous_response_id": "resp_1"}, {"input": [USER, call()]}])
def test_compacting_an_open_call_is_found_at_that_request(fields):
    [finding] = findings(FIRST, compact(**fields), ANSWER)
    assert (finding.rule, finding.turn, finding.exchange, finding.call_id) == ("missing-tool-output", None, 1, "call_1")
    assert finding.headline == "POST /responses/compact after turn 1 has no output for get_weather (call_id call_1)"
    assert finding.evidence == (
        "turn 1  model called   get_weather (call_1)",
        'The real API would answer 400: "No tool output found for function call call_1."',
    )


def test_a_call_that_stays_open_is_one_finding_where_it_is_first_refused():
    goes_on = turn([NEXT], previous_response_id="resp_1")
    assert found(FIRST, compact(previous_response_id="resp_1"), goes_on) == [("missing-tool-output", None)]
    assert found(FIRST, goes_on, compact(previous_response_id="resp_1")) == [("missing-tool-output", 2)]


def test_the_outputs_may_come_with_the_request_to_compact():
    assert found(FIRST, compact(previous_response_id="resp_1", input=[output()])) == []


@pytest.mark.parametrize("path", ["/conversations", "/conversations/conv_1/items"])
def test_a_conversation_takes_twenty_items_at_a_time(path):
    assert found(add_items(path, 20)) == []
    [finding] = findings(add_items(path, 20), add_items(path, 21))
    assert (finding.rule, finding.turn, finding.exchange) == ("malformed-request", None, 1)
    assert finding.headline == f"POST {path} adds 21 items to a conversation, which takes 20 at a time"


def test_another_services_conversations_are_its_own_business():
    assert found(add_items("/conversations/4711/items", 21)) == []


def test_a_server_refuses_each_time_unless_the_rule_is_allowed():
    history = History.from_exchanges([FIRST, compact(previous_response_id="resp_1") | {"status": 400}])
    first, refused = raw_history(history).exchanges
    ledger = Ledger.of([first], omniscient=True)
    for _ in range(2):
        error = rejection_elsewhere(ledger, refused.sent, Policy.of()).api_error
        assert error.message == "No tool output found for function call call_1."
        ledger.add(refused)
    assert rejection_elsewhere(ledger, refused.sent, Policy.of(allow="missing-tool-output")) is None


def test_a_turn_is_still_refused_by_the_last_rule_that_rejects():
    history = History.from_exchanges([turn([USER], [reasoning(), call()]), turn([USER, call(), output()])])
    first, second = raw_history(history).exchanges
    preview = Ledger.of([first], omniscient=True).preview(second.sent)
    assert rejection(preview, Policy.of()).finding.rule == "unpaired-reasoning"


def test_a_failure_shows_the_request_among_the_turns():
    exchanges = [add_items("/conversations", 1), FIRST, compact(previous_response_id="resp_1"), ANSWER]
    text = describe(findings(*exchanges), raw_history(History.from_exchanges(exchanges)))
    assert "/v1/responses/compact  200\n  !            missing-tool-output\nturn 2" in text
    assert "/conversations" not in text
