"""Limits, retries and odd servers: the places where a sound app could be blamed, or a count be off by one."""

import json

from rules.made_up import NEXT, USER, call, found, http, message, output, response, turn

from callsheet import History, Usage
from callsheet._json import MAX_DEPTH, parse_or
from callsheet._text import brief


def test_a_call_id_may_have_64_characters():
    def found_with(call_id):
        return found(turn([USER, call(call_id=call_id), output(call_id=call_id)]))

    assert found_with("c" * 64) == []
    assert found_with("c" * 65) == [("malformed-request", 1)]


def test_an_output_may_be_as_long_as_max_output():
    def advice_at(length):
        text = json.dumps("x" * (length - 2))
        return found(turn([USER, call(), output(output=text)]), advice=True)

    assert advice_at(20_000) == []
    assert advice_at(20_001) == [("oversized-output", 1)]


def test_a_background_response_can_be_chained_to_whatever_store_says():
    def found_after(**fields):
        return found(turn([USER], [message()], id="resp_1", **fields), turn([NEXT], previous_response_id="resp_1"))

    assert found_after(store=False, background=True) == []
    assert found_after(store=False) == [("unstored-reference", 2)]


def turns_of_calls(*exchanges):
    return [made.turn for made in History.from_exchanges(exchanges).calls]


def test_only_the_very_same_request_is_a_retry():
    failed = turn([USER], status=500)
    assert turns_of_calls(failed, turn([USER], [call()])) == [1]
    assert turns_of_calls(failed, turn([USER], [call()], model="a-fallback")) == [2]


def test_a_request_is_no_retry_once_it_has_succeeded():
    assert turns_of_calls(turn([USER], status=500), turn([USER], [call(1)]), turn([USER], [call(2)])) == [1, 2]


def test_a_call_that_the_server_answers_itself_is_not_the_apps():
    shell = {"type": "shell_call", "id": "sh_1", "call_id": "call_9", "action": {"commands": ["ls"]}}
    result = {"type": "shell_call_output", "id": "sho_1", "call_id": "call_9", "output": []}
    assert found(turn([USER], [shell, result, message()])) == []
    assert found(turn([USER], [shell, message()])) == [("unanswered-call", 1)]


def test_a_missing_total_of_tokens_is_added_up():
    reply = response([message()], usage={"input_tokens": 7, "output_tokens": 3})
    history = History.from_exchanges([http("POST", "/responses", {"input": "Hi."}, reply)])
    assert history.usage == Usage(7, 3, 10)


def test_the_default_status_says_whether_a_reply_came():
    request = {"method": "GET", "url": "http://127.0.0.1/a"}
    history = History.from_exchanges([request, request | {"response": {}}, request | {"sse": ""}])
    assert [exchange.status for exchange in history.exchanges] == [None, 200, 200]


def test_json_is_parsed_down_to_the_deepest_level_and_no_further():
    def nested(depth):
        return "[" * depth + "]" * (depth - 1) + ", []]"

    assert parse_or(nested(MAX_DEPTH), "too deep") != "too deep"
    assert parse_or(nested(MAX_DEPTH + 1), "too deep") == "too deep"


def test_a_cut_is_always_marked():
    assert [brief(text, 5) for text in ("abcde", "abcdef")] == ["abcde", "ab..."]
