"""What counts as the same request, and what a test is told when one is not."""

import json
import re
from contextlib import suppress

import pytest
from loopback import TOOL, call, loop, message, response

from callsheet import CassetteMismatch, LoopViolation, use_cassette


def returning(text):
    return {"handler": lambda order: text}


def mismatch(cassette, client, recorded, sent, **options):
    with use_cassette(cassette, "rerecord"):
        loop(client, **recorded)
    with pytest.raises(CassetteMismatch) as caught, use_cassette(cassette, **options):
        loop(client, **sent)
    assert len(str(caught.value).splitlines()) <= 20
    return str(caught.value)


CHANGES = {
    "prompt": ({}, {"question": "B"}, "turn 1", "input[0].content"),
    "model": ({}, {"model": "gpt-6"}, "turn 1", "model"),
    "new field": ({}, {"instructions": "Be brief."}, "turn 1", "instructions"),
    "tool": ({}, {"tools": [TOOL | {"description": "Else."}]}, "turn 1", "tools[0].description"),
    "output": (returning('{"n": 1}'), returning('{"n": 2}'), "turn 2", "input[2].output.n"),
    "true for 1": (returning('{"n": 1}'), returning('{"n": true}'), "turn 2", "input[2].output.n"),
    "text for a number": (returning('{"n": 1}'), returning('{"n": "1"}'), "turn 2", "input[2].output.n"),
    "order of a list": (returning("[1, 2]"), returning("[2, 1]"), "turn 2", "input[2].output[0]"),
    "odd key": (returning('{"a.b \\"": 1}'), returning('{"a.b \\"": 2}'), "turn 2", 'input[2].output["a.b \\""]'),
    "plain output": (returning("shipped"), returning("lost"), "turn 2", "input[2].output"),
    "query": ({"extra_query": {"t": 1}}, {"extra_query": {"t": 2}}, "turn 1", "?t"),
}


@pytest.mark.parametrize(("recorded", "sent", "turn", "path"), CHANGES.values(), ids=CHANGES)
def test_a_change_fails_and_its_ignore_line_works(cassette, server, client, recorded, sent, turn, path):
    text = mismatch(cassette, client, recorded, sent)
    assert text.startswith(f"{turn} differs from the recording at {path}")
    with use_cassette(cassette, ignore=json.loads(re.search(r"ignore=(\[.*\])", text)[1])):
        loop(client, **sent)
    assert len(server.received) == 2


def test_the_message_shows_where_long_values_part(cassette, client):
    recorded, sent = ({"instructions": f"{'x' * 5000} on {day} {'y' * 5000}"} for day in ("Monday", "Friday"))
    text = mismatch(cassette, client, recorded, sent)
    assert re.search(r"recorded  \.{3}x+ on Monday y+\.{3}\n +sent      \.{3}x+ on Friday", text)
    assert len(text) < 1000


def test_many_changes_and_control_characters_stay_short_and_plain(cassette, client):
    recorded, sent = (returning(json.dumps({f"k{n}": f"\x1b[2J\n\x9b{v}" for n in range(80)})) for v in "ab")
    text = mismatch(cassette, client, recorded, sent)
    assert "and in more places" in text
    assert not re.search("[\x1b\x9b]", text)


def test_the_ignore_line_keeps_what_is_ignored_already(cassette, client):
    text = mismatch(cassette, client, {}, {"model": "gpt-6"}, ignore=["top_p", re.compile(r"\d{9}", re.I)])
    assert r"""ignore=["top_p", re.compile('\\d{9}', re.IGNORECASE), "model"]""" in text


SAME = {
    "spelling": ('{"a": 1.0, "b": "한글"}', '{\n "b":"\\ud55c\\uae00","a":1}', []),
    "tool's outputs": ("sunny", "rainy", ["output:lookup"]),
    "path in a tool's output": ('{"at": 1, "v": 1}', '{"v": 1, "at": 2}', ["output:lookup.at"]),
    "wildcard": ('{"r": [{"id": 1}]}', '{"r": [{"id": 2}]}', ["$.input[*].output.r[*].id"]),
    "any depth": ('{"r": [{"at": 1}]}', '{"r": [{"at": 2}]}', ["$..at"]),
    "absent": ('{"at": 1}', "{}", "$..at"),
    "pattern in text": ("at 10:15 sharp", "at 23:59 sharp", [re.compile(r"\d\d:\d\d")]),
    "pattern in JSON": ('{"a": "10:15", "b": 1}', '{"b":1,"a":"23:59"}', [re.compile(r"^\d\d:\d\d$")]),
    "pattern on a number": ('{"t": 1700000001, "b": 1}', '{"b":1,"t":1800000002}', [re.compile(r"\d{10}")]),
    "pattern in a key": ('{"id-1": 1}', '{"id-2": 1}', [re.compile(r"id-\d")]),
    "pattern over syntax": ('{"t": 17, "b": 1}', '{"t": 18, "b": 1}', [re.compile(r'"t": \d+')]),
}


@pytest.mark.parametrize(("recorded", "sent", "ignore"), SAME.values(), ids=SAME)
def test_outputs_that_mean_the_same(cassette, client, recorded, sent, ignore):
    with use_cassette(cassette, "record"):
        loop(client, **returning(recorded))
    with use_cassette(cassette, ignore=ignore) as run:
        loop(client, **returning(sent))
    assert run.history.calls[0].output == sent


@pytest.mark.parametrize("ignore", ["output:lookup.at", "output:other", "$..at", re.compile(r"\d\d:\d\d")])
def test_ignore_hides_nothing_else(cassette, client, ignore):
    recorded, sent = returning('{"v": 1, "at": "10:15"}'), returning('{"v": 2, "at": "23:59"}')
    assert "output.v (the output of lookup)" in mismatch(cassette, client, recorded, sent, ignore=[ignore])


@pytest.mark.parametrize("selector", ["", "input[", "a..", "input[-1]", r"\d+", "input[?(@.a)]"])
def test_a_malformed_path_is_refused(cassette, selector):
    with pytest.raises(ValueError, match="is not a JSON path"), use_cassette(cassette, ignore=[selector]):
        pass


def test_key_order_and_encrypted_content_do_not_count(cassette, client):
    def ask(*pairs):
        client.responses.create(model="m", input=[{"role": "user", "content": "A"}, dict(pairs)], store=False)

    with use_cassette(cassette, "record"):
        ask(("type", "reasoning"), ("summary", []), ("encrypted_content", "from the done event"))
    with use_cassette(cassette) as run:
        ask(("encrypted_content", "from the last event"), ("summary", []), ("type", "reasoning"))
    assert run.history.exchanges[0].status == 200


@pytest.mark.parametrize("after", ["nothing", "own error", "asks for ever"])
def test_a_swallowed_miss_still_fails(cassette, client, after):
    def app():
        while True:
            with suppress(Exception):
                loop(client, "B")
            if after == "own error":
                raise KeyError("answer")
            if after == "nothing":
                return

    with use_cassette(cassette, "record"):
        loop(client)
    with pytest.raises(CassetteMismatch, match=r"^turn 1 differs") as caught, use_cassette(cassette):
        app()
    assert isinstance(caught.value.__cause__, KeyError) == (after == "own error")


def test_each_exchange_plays_once(cassette, client):
    with use_cassette(cassette, "record"):
        client.responses.create(model="m", input="A")
    with pytest.raises(CassetteMismatch, match="turn 2 repeats a request"), use_cassette(cassette):
        [client.responses.create(model="m", input="A") for _ in range(2)]


def test_unplayed_exchanges_fail(cassette, client):
    with use_cassette(cassette, "record"):
        loop(client, "A"), loop(client, "B")
    with pytest.raises(CassetteMismatch, match="2 recorded exchanges unplayed, from turn 3"), use_cassette(cassette):
        loop(client, "A")


def test_an_error_of_the_app_passes_through_unchanged(cassette, client):
    with use_cassette(cassette, "record"):
        loop(client)
    with pytest.raises(ZeroDivisionError) as caught, use_cassette(cassette):
        loop(client, handler=lambda order: 1 / 0)
    assert not hasattr(caught.value, "__notes__")


def test_a_missing_cassette_sends_nothing_and_says_how_to_record(cassette, server, client):
    with pytest.raises(CassetteMismatch, match=r"(?s)no cassette yet.*--callsheet=record$"), use_cassette(cassette):
        loop(client)
    assert server.received == []


def two_calls(client, answer):
    items = [{"role": "user", "content": "A"}]
    output = client.responses.create(model="m", input=items, tools=[TOOL]).output
    outputs = [{"type": "function_call_output", "call_id": call_id, "output": "ok"} for call_id in answer]
    if outputs:
        client.responses.create(model="m", input=items + output + outputs, tools=[TOOL])


@pytest.mark.parametrize(
    ("answer", "rule"),
    [
        (["call_1"], "missing-tool-output"),
        (["call_1", "call_2", "call_2"], "duplicate-tool-output"),
        (["call_1", "call_2", "call_9"], "unknown-call-id"),
        ([], "unanswered-call"),
    ],
)
def test_a_broken_rule_is_named_in_place_of_the_mismatch(cassette, server, client, answer, rule):
    replies = [response(1, [call(1), call(2, "B")]), response(2, [message("Done")])]
    server.respond = lambda received: replies.pop(0)
    with use_cassette(cassette, "record"):
        two_calls(client, ["call_1", "call_2"])
    with pytest.raises(LoopViolation, match=f"^{rule}") as caught, use_cassette(cassette):
        two_calls(client, answer)
    assert {finding.rule for finding in caught.value.findings} == {rule}


def test_rules_judge_a_recording_too_unless_allowed(cassette, client):
    with pytest.raises(LoopViolation, match="unanswered-call"), use_cassette(cassette, "record"):
        two_calls(client, [])
    assert not cassette.exists()
    with use_cassette(cassette, "record", allow=["unanswered-call:lookup"]) as run:
        two_calls(client, [])
    assert run.findings == []
    assert cassette.exists()
