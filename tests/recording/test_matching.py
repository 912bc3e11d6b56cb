"""What counts as the same request, and what a test is told when one is not."""

import asyncio
import json
import random
import re
from contextlib import suppress
from itertools import count, product

import httpx
import pytest
import requests
from blockbuster import blockbuster_ctx
from loopback import KEY, TOOL, Send, async_loop, call, loop, message, response, serving
from openai import AsyncOpenAI

from callsheet import CassetteMismatch, LoopViolation, use_cassette
from callsheet._cassette.matching.compare import Comparison


def returning(text):
    return {"handler": lambda order: text}


def mismatch(cassette, client, recorded, sent, **options):
    with use_cassette(cassette, "rerecord"):
        loop(client, **recorded)
    with pytest.raises(CassetteMismatch) as caught, use_cassette(cassette, **options):
        loop(client, **sent)
    assert len(str(caught.value).splitlines()) <= 20
    return str(caught.value)


EDITS = {
    "prompt": ({}, {"question": "B"}, "turn 1", "input[0].content"),
    "model": ({}, {"model": "gpt-6"}, "turn 1", "model"),
    "new field": ({}, {"instructions": "Be brief."}, "turn 1", "instructions"),
    "tool": ({}, {"tools": [TOOL | {"description": "Else."}]}, "turn 1", "tools[0].description"),
}
CHANGES = {
    "output": (returning('{"n": 1}'), returning('{"n": 2}'), "turn 2", "input[2].output.n"),
    "true for 1": (returning('{"n": 1}'), returning('{"n": true}'), "turn 2", "input[2].output.n"),
    "text for a number": (returning('{"n": 1}'), returning('{"n": "1"}'), "turn 2", "input[2].output.n"),
    "order of a list": (returning("[1, 2]"), returning("[2, 1]"), "turn 2", "input[2].output[0]"),
    "odd key": (returning('{"a.b \\"": 1}'), returning('{"a.b \\"": 2}'), "turn 2", 'input[2].output["a.b \\""]'),
    "plain output": (returning("shipped"), returning("lost"), "turn 2", "input[2].output"),
    "query": ({"extra_query": {"t": 1}}, {"extra_query": {"t": 2}}, "turn 1", "?t"),
}


@pytest.mark.parametrize(("recorded", "sent", "turn", "path"), CHANGES.values(), ids=CHANGES)
@pytest.mark.slow
def test_a_change_fails_and_its_ignore_line_works(cassette, server, client, recorded, sent, turn, path):
    text = mismatch(cassette, client, recorded, sent)
    assert text.startswith(f"{turn} differs from the recording at {path}")
    with use_cassette(cassette, ignore=json.loads(re.search(r"ignore=(\[.*\])", text)[1])):
        loop(client, **sent)
    assert len(server.received) == 2


@pytest.mark.parametrize(("recorded", "sent", "turn", "path"), EDITS.values(), ids=EDITS)
def test_an_edit_fails_and_is_never_offered_an_ignore_line(cassette, client, recorded, sent, turn, path):
    text = mismatch(cassette, client, recorded, sent)
    assert text.startswith(f"{turn} differs from the recording at {path}")
    assert "ignore" not in text.partition("Cassette:")[0].replace("_an_ignore_line", "")
    assert "--callsheet=accept" in text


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
    text = mismatch(
        cassette, client, *({"extra_body": {"extra": n}} for n in "ab"), ignore=["top_p", re.compile(r"\d{9}", re.I)]
    )
    assert r'ignore=["top_p", re.compile(r"\d{9}", re.IGNORECASE), "extra"]' in text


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
@pytest.mark.slow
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


def post(server, body, path="/responses"):
    return httpx.post(server.url + path, json=body, verify=False)


def is_same(cassette, send, recorded, sent, **options):
    with use_cassette(cassette, "rerecord", **options):
        send(recorded)
    try:
        with use_cassette(cassette, **options):
            send(sent)
    except CassetteMismatch:
        return False
    return True


@pytest.mark.parametrize(
    ("recorded", "sent"),
    [
        ("3.10", "3.1"),
        ("1e3", "1000"),
        ("12e345", "13e345"),
        ('{"id": 12e345}', '{"id": 13e345}'),
        ('{"id": 0.10000000000000000001}', '{"id": 0.10000000000000000002}'),
        ('{"encrypted_content": "a"}', '{"encrypted_content": "b"}'),
        ('{"note": null}', "{}"),
    ],
)
@pytest.mark.slow
def test_outputs_that_only_parse_alike_differ(cassette, client, recorded, sent):
    assert not is_same(cassette, lambda text: loop(client, **returning(text)), recorded, sent)


def test_a_body_that_looks_like_a_number_is_text(cassette, server):
    server.respond = lambda received: {}
    results = [
        is_same(cassette, lambda body: httpx.put(server.url, content=body), "3.10", now) for now in ("3.10", "3.1")
    ]
    assert results == [True, False]


def test_a_query_that_is_not_utf_8_is_compared_byte_for_byte(cassette, server):
    server.respond = lambda received: {}
    assert not is_same(cassette, lambda query: httpx.get(f"{server.url}?q={query}"), "%E9", "%E8")


def test_the_method_counts(cassette, server):
    server.respond = lambda received: {}
    assert not is_same(cassette, lambda method: httpx.request(method, server.url), "GET", "DELETE")


ASK = {"model": "m", "input": [{"role": "user", "content": "A"}]}
SPELT_OUT = {
    "stream": {"stream": False},
    "null": {"instructions": None, "previous_response_id": None, "user": None},
    "several": {"store": True, "tools": [], "tool_choice": "auto", "parallel_tool_calls": True, "metadata": {}},
    "nested": {"reasoning": {"effort": None}, "text": {"format": {"type": "text"}}},
    "in an item": {"input": [{"type": "message", "role": "user", "content": "A", "phase": None}]},
}
NOT_DEFAULTS = {
    "store": {"store": False},
    "zero for false": {"stream": 0},
    "temperature": {"temperature": 1},
    "nested": {"reasoning": {"effort": "low", "summary": None}},
    "empty text": {"instructions": ""},
}


@pytest.mark.parametrize("fields", SPELT_OUT.values(), ids=SPELT_OUT)
def test_a_default_that_is_spelt_out_is_the_same_request(cassette, server, fields):
    assert is_same(cassette, lambda body: post(server, body), ASK, ASK | fields)
    assert is_same(cassette, lambda body: post(server, body), ASK | fields, ASK)


@pytest.mark.parametrize("fields", NOT_DEFAULTS.values(), ids=NOT_DEFAULTS)
def test_any_other_value_is_a_change(cassette, server, fields):
    assert not is_same(cassette, lambda body: post(server, body), ASK, ASK | fields)


def test_a_null_in_a_schema_or_for_another_service_is_data(cassette, server):
    server.respond = lambda received: response(1, [message("Done")])
    with_null, without = (
        ASK | {"tools": [TOOL | {"strict": False, "parameters": {"type": "object", "properties": {"a": schema}}}]}
        for schema in ({"default": None}, {})
    )
    assert not is_same(cassette, lambda body: post(server, body), with_null, without)
    assert not is_same(cassette, lambda body: post(server, body, "/tickets/1"), {"owner": None}, {})


def test_chat_completions_has_defaults_of_its_own(cassette, server):
    server.respond = lambda received: {}
    chat = {"model": "m", "messages": [{"role": "user", "content": "A"}]}
    changes = [{"stream": False, "stop": None}, {"store": True}]
    results = [is_same(cassette, lambda body: post(server, body, "/chat/completions"), chat, chat | c) for c in changes]
    assert results == [True, False]


LOOKALIKES = {
    "conversations": ("POST", "/teams/{}/conversations", {}),
    "one conversation": ("GET", "/teams/{}/conversations/conv_1", None),
    "one response": ("GET", "/surveys/{}/responses/resp_1", None),
    "a survey with input": ("POST", "/surveys/{}/responses", {"input": "Fine"}),
    "a survey of cars": ("POST", "/dealers/{}/responses", {"model": "Estate"}),
    "compact": ("POST", "/surveys/{}/responses/compact", {}),
}


@pytest.mark.parametrize(("method", "path", "body"), LOOKALIKES.values(), ids=LOOKALIKES)
@pytest.mark.slow
def test_the_whole_path_of_another_service_counts(cassette, server, method, path, body):
    def send(name):
        httpx.request(method, server.origin + path.format(name), json=body)

    server.respond = lambda received: {"id": 7}
    assert [is_same(cassette, send, "A", name) for name in "AB"] == [True, False]


def test_so_does_the_path_of_another_vendors_sdk(cassette, server):
    def send(account):
        httpx.get(
            f"{server.url}/{account}/images", headers={"x-stainless-lang": "python", "user-agent": "Cdn/Python 4"}
        )

    server.respond = lambda received: {}
    assert not is_same(cassette, send, "A", "B")


def test_the_models_prefix_does_not_count_without_the_sdk_either(cassette, server):
    def send(prefix):
        httpx.post(f"{server.origin}{prefix}/responses", json=ASK)
        httpx.get(f"{server.origin}{prefix}/responses/resp_1")

    server.respond = lambda received: response(1, [message("Done")])
    assert is_same(cassette, send, "/gateway/team-a", "/v1")


def answering_in_order(client, order, chained):
    """Three rounds of three parallel calls. `order` gives each output's call and its text, as in "1a"."""
    items, link = [{"role": "user", "content": "A"}], {}
    for _ in range(3):
        reply = client.responses.create(model="m", input=items, tools=[TOOL], **link)
        outputs = [
            {"type": "function_call_output", "call_id": reply.output[int(position)].call_id, "output": text}
            for position, text in order.split()
        ]
        items = outputs if chained else [*items, *reply.output, *outputs]
        link = {"previous_response_id": reply.id} if chained else {}
    client.responses.create(model="m", input=items, tools=[TOOL], **link)


def three_calls_at_a_time():
    def respond(received):
        number = next(numbers) % 4
        return response(number, [call(f"{number}{n}") for n in range(3)] if number < 3 else [message("Done")])

    numbers = count()
    return respond


@pytest.mark.parametrize("chained", [False, True])
def test_the_outputs_of_parallel_calls_match_by_call_id(cassette, server, client, chained):
    def send(order):
        answering_in_order(client, order, chained)

    server.respond = three_calls_at_a_time()
    assert is_same(cassette, send, "0a 1b 2c", "2c 0a 1b")
    with pytest.raises(CassetteMismatch, match=r'(?s)recorded  "a"\s+sent      "b"'), use_cassette(cassette):
        send("1a 0b 2c")
    before = cassette.read_bytes()
    with use_cassette(cassette, "rerecord"):
        send("1b 2c 0a")
    assert cassette.read_bytes() == before


def test_so_do_the_tool_messages_of_chat_completions(cassette, server):
    def send(order):
        messages = [{"role": "tool", "tool_call_id": name, "content": text} for name, text in order.split()]
        post(server, {"model": "m", "messages": messages}, "/chat/completions")

    server.respond = lambda received: {}
    assert [is_same(cassette, send, "1a 2b", order) for order in ("2b 1a", "2a 1b")] == [True, False]


UNSET_KEYS = {
    "query": lambda url, key: requests.get(url, params={"q": "Oslo", "appid": key}),
    "only parameter": lambda url, key: requests.get(url, params={"api_key": key}),
    "form": lambda url, key: requests.post(url, data={"q": "Oslo", "api_key": key}),
    "only field": lambda url, key: requests.post(url, data={"api_key": key}),
    "multipart": lambda url, key: requests.post(url, data={"api_key": key}, files={"f": b"\xff"}),
    "json": lambda url, key: requests.post(url, json={"q": "Oslo", "api_key": key}),
}


@pytest.mark.parametrize("send", UNSET_KEYS.values(), ids=UNSET_KEYS)
@pytest.mark.parametrize("unset", [None, ""])
def test_a_cassette_replays_where_the_handlers_key_is_unset(cassette, server, send, unset):
    server.respond = lambda received: {}
    assert is_same(cassette, lambda key: send(server.url, key), "s3cr3t-9f8e7d6c5b4a", unset)


def test_any_other_redacted_field_must_still_be_there(cassette, client):
    assert not is_same(cassette, lambda more: loop(client, **more), {"instructions": "A"}, {}, redact=["instructions"])


@pytest.mark.parametrize("varying", ["redacted", "ignored"])
@pytest.mark.slow
def test_shuffled_requests_that_are_not_identical_are_each_compared_with_a_few(cassette, server, monkeypatch, varying):
    def send(numbers):
        with httpx.Client(verify=False) as web:
            for x, y in numbers:
                extra = {"api_key": "s3cr3t-9f8e7d6c5b4a"} if varying == "redacted" else {"at": next(clock)}
                assert web.post(server.url, json={"x": f"x{x}", "y": f"y{y}", **extra}).json() == [f"x{x}", f"y{y}"]

    def counting(*args, **kwargs):
        comparisons.append(1)
        return same(*args, **kwargs)

    server.respond = lambda received: [received.body["x"], received.body["y"]]
    grid, clock, comparisons, same = list(product(range(20), repeat=2)), count(10**6), [], Comparison.same
    monkeypatch.setattr(Comparison, "same", counting)
    assert is_same(cassette, send, grid, random.Random(1).sample(grid, len(grid)), ignore=["at"])
    assert len(grid) <= len(comparisons) <= 10 * len(grid)


@pytest.mark.parametrize("cold_while", ["record", "replay"])
def test_a_download_that_only_a_cold_cache_makes_has_a_cure_that_needs_no_recording(cassette, client, cold_while):
    def run(mode, **options):
        with use_cassette(cassette, mode, **options):
            if mode == cold_while:
                requests.get(f"{tables.origin}/tokens.bin")
            loop(client)

    with serving(lambda received: b"table") as tables:
        run("record")
        with pytest.raises(CassetteMismatch, match=r"tokens\.bin") as caught:
            run("replay")
        hosts = json.loads(re.search(r"passthrough=(\[.*\])", str(caught.value))[1])
        assert hosts == [f"127.0.0.1:{tables.server_port}"]
        run("replay", passthrough=hosts)


@pytest.mark.parametrize(("method", "path"), [("GET", "/orders/2"), ("POST", "/orders")])
def test_a_handlers_changed_request_is_not_pointed_at_passthrough(cassette, server, method, path):
    server.respond = lambda received: {}
    with use_cassette(cassette, "record"):
        httpx.get(f"{server.origin}/orders/1")
    with pytest.raises(CassetteMismatch) as caught, use_cassette(cassette):
        httpx.request(method, server.origin + path)
    assert "passthrough=" not in str(caught.value)


def test_a_mismatch_is_reported_without_blocking_the_event_loop(cassette, server):
    async def ask(question, sdk):
        async with sdk:
            await async_loop(sdk, question)

    first, second = (AsyncOpenAI(base_url=server.url, api_key=KEY, max_retries=0) for _ in range(2))
    with use_cassette(cassette, "record"):
        asyncio.run(ask("A", first))
    with pytest.raises(CassetteMismatch, match="turn 1 differs"), use_cassette(cassette), blockbuster_ctx():
        asyncio.run(ask("B", second))


def test_a_mismatch_is_reported_from_a_working_directory_that_is_gone(tmp_path, client, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CassetteMismatch, match=r"Cassette: \S*tape\.json"), use_cassette("tape.json"):  # noqa: PT012
        (tmp_path / "gone").mkdir()
        monkeypatch.chdir("gone")
        (tmp_path / "gone").rmdir()
        loop(client)
    with pytest.raises(CassetteMismatch, match="no cassette yet"), use_cassette(tmp_path / "tape.json"):
        loop(client)


@pytest.mark.parametrize(("key", "more"), [("stand-in", "&units=imperial"), ("Vq7Lm2Xc9Rt4Bn6Kd1Ws", "/archive")])
def test_a_change_right_after_a_secret_is_caught(cassette, client, monkeypatch, key, more):
    def send(ending):
        start = "https://a.invalid/?api_key=" if more.startswith("&") else "https://a.invalid/bot/"
        loop(client, **returning(start + ending))

    monkeypatch.setenv("BOT_TOKEN", "Vq7Lm2Xc9Rt4Bn6Kd1Ws")
    assert [is_same(cassette, send, "Vq7Lm2Xc9Rt4Bn6Kd1Ws", key + each) for each in ("", more)] == [True, False]


def test_outputs_that_differed_so_far_may_still_be_the_same_set(cassette, server):
    def send(requests):
        for call_ids in requests:
            outputs = [{"type": "function_call_output", "call_id": name, "output": "ok"} for name in call_ids]
            post(server, {"model": "m", "input": outputs, "previous_response_id": "resp_0", "top_p": next(varying)})

    server.respond, varying = lambda received: response(1, [message("Done")]), count()
    assert is_same(cassette, send, ["a", "b", "ab"], ["b", "a", "ba"], ignore=["top_p"])


def test_a_service_that_answers_like_the_api_under_another_prefix_is_not_the_model(cassette, server):
    server.respond = lambda received: {"id": "conv_1", "object": "conversation"}
    assert not is_same(cassette, lambda team: httpx.get(f"{server.origin}/teams/{team}/conversations/conv_1"), "A", "B")


def test_a_request_whose_rare_words_mislead_is_still_found(cassette, server):
    def send(pairs):
        with httpx.Client(verify=False) as web:
            for sign, note in pairs:
                assert web.post(server.url, json={"sign": sign, "note": note}).json() == [sign]

    server.respond, signs = lambda received: [received.body["sign"]], "!#$%&*+,-./:"
    recorded = [(sign, f"n{number}") for number, sign in enumerate(signs)]
    sent = list(zip(signs[::-1], (note for _, note in recorded), strict=True))
    assert is_same(cassette, send, recorded, sent, ignore=["note"])


def test_only_the_first_refused_request_joins_the_history(cassette, client):
    with pytest.raises(CassetteMismatch), use_cassette(cassette) as run:  # noqa: PT012
        for question in "AB":
            with suppress(Exception):
                loop(client, question)
    assert [exchange.request["input"][0]["content"] for exchange in run.history.exchanges] == ["A"]


def test_a_broken_rule_is_named_in_place_of_the_error_that_the_app_made_of_the_400(cassette, server):
    server.respond = lambda received: Send({"error": {}}, 400)
    with pytest.raises(LoopViolation, match=r"^missing-tool-output"), use_cassette(cassette, "record"):
        post(server, {"model": "m", "input": [call(1), *ASK["input"]]}).raise_for_status()


def test_a_finding_loses_a_secret_that_only_the_input_holds(cassette, server, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "Vq7Lm2Xc9Rt4Bn6Kd1Ws")
    server.respond = lambda received: response(1, [call(1)])
    with pytest.raises(LoopViolation, match="Use <redacted>"), use_cassette(cassette, "record"):
        post(server, {"model": "m", "input": [{"role": "user", "content": "Use Vq7Lm2Xc9Rt4Bn6Kd1Ws"}]})
