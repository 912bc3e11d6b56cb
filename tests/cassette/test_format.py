"""The file: it loses nothing, stores each thing once, and refuses what it can't read."""

import gc
import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from loopback import TOOL, loop, model

from callsheet import CassetteError, use_cassette
from callsheet._cassette import files
from callsheet._cassette.format import OwnApp, Recording, decode, encode, lay_out
from callsheet._exchange import Pool, RawExchange, Reply, Request
from callsheet._json import fingerprint, to_bytes
from callsheet._wire.bodies import reply_content, stream_reply
from callsheet._wire.requests import RequestParser

seeded = settings(max_examples=200, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))

# Few distinct values, and the format's own words, so that sharing and escaping are both exercised.
WORDS = ["@like", "@@", "@each", "@bare", "@without", "1.request", "1.response.output", "input", "output", "tools"]
WORDS += ["id", "call_id", "type", "delta", "item", "response", "content", "text", "sequence_number", "한글", "\ud800"]
words = st.sampled_from([*WORDS, "long " * 20])
scalars = st.sampled_from([None, True, False, 0, 1, 1.5, 10**30]) | words | st.text(max_size=3)
values = st.recursive(scalars, lambda v: st.lists(v, max_size=3) | st.dictionaries(words, v, max_size=3), max_leaves=5)
objects = st.dictionaries(words, values, max_size=3)
items = st.builds(lambda name, rest: {"id": name, "text": "long " * 20} | rest, st.sampled_from("ab"), objects) | values


def reply_of(*given, **named):
    """Hypothesis would make up each field of a named tuple, defaults or not."""
    return Reply(*given, **named)


@st.composite
def histories(draw):
    pool, exchanges = Pool(), []
    known = draw(st.lists(items, min_size=1, max_size=4))
    lists = st.lists(st.sampled_from(known), max_size=4)
    bodies = st.builds(
        lambda one, other: one | other,
        objects,
        st.dictionaries(st.sampled_from(["input", "output", "tools", "messages"]), lists),
    )
    for _ in range(draw(st.integers(0, 4))):
        sent = pool.request("POST", "http://127.0.0.1/v1/responses", draw(bodies | values))
        if draw(st.integers(0, 5)) == 5:
            sent = Request("PUT", "http://127.0.0.1/" + draw(st.text("a?=한")), raw=draw(st.binary()))
        fields = {"response": bodies, "item": st.sampled_from(known), "delta": words, "text": words}
        event = st.builds(
            lambda one, other: one | other,
            objects,
            st.fixed_dictionaries(
                {"type": st.sampled_from("xy")}, optional=fields | {"sequence_number": st.integers(0, 2)}
            ),
        )
        frame = st.one_of(
            event.map(lambda event: f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"),
            event.map(lambda event: f"data: {json.dumps(event)}\r\n\r\n"),
            st.sampled_from([": comment\n\n", "data: [DONE]\n\n", 'event: cut\ndata: {"a']),
        )
        reply = draw(
            st.builds(reply_of, st.just(200), st.just({"etag": "한"}), bodies)
            | st.builds(reply_of, st.just(500), raw=st.binary(), closed_early=st.booleans())
            | st.builds(reply_of, error=st.just("ReadError"), exception=objects, deadline=st.integers(1, 9))
            | st.builds(reply_of, st.just(404), reason=words)
            | st.lists(frame, max_size=5).map(lambda frames: stream_reply(200, {}, "".join(frames)))
        )
        exchanges.append(RawExchange(sent, reply, draw(st.booleans())))
    steps = [sign * number for number in range(1, len(exchanges) + 1) for sign in (1, -1)]
    order = draw(st.just([]) | st.permutations(steps))
    own_apps = draw(st.lists(st.builds(OwnApp, st.tuples(words), st.integers(0, 4), st.booleans()), max_size=2))
    return Recording(tuple(exchanges), datetime(2026, 1, 2, tzinfo=UTC), tuple(order), tuple(own_apps))


def everything_in(recording):
    return (recording.recorded_at, recording.order, recording.own_apps), [
        (
            (e.method, e.url, fingerprint(e.sent.body), e.sent.raw, e.in_teardown),
            (e.status, e.reply.headers, e.reply.raw, e.reply.error, e.reply.closed_early),
            fingerprint([e.reply.body, e.reply.events, e.reply.reason, e.reply.exception, e.reply.deadline]),
            [type(frame) for frame in e.reply.events or ()],
        )
        for e in recording.exchanges
    ]


@seeded
@given(histories())
@pytest.mark.slow
def test_any_history_survives_saving_and_loading(recording):
    document = json.loads(to_bytes(lay_out(encode(recording))))
    with_sorted_keys = json.loads(json.dumps(document, sort_keys=True))
    assert everything_in(decode(document, Path("c"))) == everything_in(recording)
    assert everything_in(decode(with_sorted_keys, Path("c"))) == everything_in(recording)


@seeded
@given(histories(), st.data())
@pytest.mark.slow
def test_any_damage_is_a_cassette_error_or_still_playable(recording, data):
    document = parent = json.loads(json.dumps(encode(recording)))
    key = "exchanges"
    while isinstance(parent[key], dict | list) and parent[key] and data.draw(st.integers(0, 9)) < 8:
        parent = parent[key]
        key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
    parent[key] = data.draw(values)
    try:
        damaged = decode(document, Path("c.json"))
    except CassetteError as error:
        assert str(error).startswith("c.json: ")  # noqa: PT017
    else:
        assert all(isinstance(reply_content(exchange.reply), bytes) for exchange in damaged.exchanges)


@seeded
@given(
    st.lists(st.tuples(objects, st.lists(values, max_size=2), objects, st.booleans(), st.integers(0, 9)), max_size=6)
)
@example([({}, [1], {}, False, 9), ({}, [], {"a": 1}, False, 9)])
@pytest.mark.slow
def test_parsing_only_the_new_tail_gives_what_parsing_it_all_gives(steps):
    parser, conversation = RequestParser(Pool()), []
    for before, more, after, indented, keep in steps:
        conversation = conversation[:keep] + more
        body = {**before, "input": conversation, **after}
        content = to_bytes(json.dumps(body, indent=indented or None, ensure_ascii=False))
        sent = parser.parse("POST", "http://127.0.0.1/v1/responses", content)
        assert fingerprint(sent.body) == fingerprint(body)


@pytest.mark.parametrize("second", [b'{"input":[12]}', b'{"input":[1,2],"input":[]}', b'{"input":[1],"input":"a"}'])
def test_a_request_that_only_starts_like_the_last_is_parsed_right(second):
    parser = RequestParser(Pool())
    for content in (b'{"input":[1]}', second):
        assert parser.parse("POST", "http://127.0.0.1/responses", content).body == json.loads(content)


def test_a_request_that_goes_on_past_the_end_of_its_input_is_parsed_whole():
    parser = RequestParser(Pool())
    for content in (b'{"input":[1]}', b'{"input":[1,2],"more":[3]}'):
        assert parser.parse("POST", "http://127.0.0.1/responses", content).body == json.loads(content)


def test_tools_that_come_before_the_input_are_read_anew_where_they_change():
    parser = RequestParser(Pool())
    for number, tools in enumerate([[{"a": 1}], [{"a": 1}], [{"a": 2}], [{"a": 2}, {"b": 2}], [], 1, 12]):
        body = {"tools": tools, "input": [{"turn": number}]}
        sent = parser.parse("POST", "http://127.0.0.1/responses", json.dumps(body).encode())
        assert sent.body == body


def test_one_run_does_not_change_how_another_sees_the_same_tools():
    def tools_seen(*lists):
        parser = RequestParser(Pool())
        contents = [json.dumps({"input": [1], "tools": tools}).encode() for tools in lists]
        *_, last = (parser.parse("POST", "http://127.0.0.1/responses", content) for content in contents)
        return json.dumps(last.fields["tools"])

    tools = [{"a": 1, "b": 2}, {"c": 3}]
    assert tools_seen([{"b": 2, "a": 1}], tools) != json.dumps(tools)  # Within a run, the first spelling stands.
    assert tools_seen(tools) == json.dumps(tools)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("first_item", ["fixed", "changing"])
@pytest.mark.slow
def test_each_item_is_stored_once_and_size_is_linear(tmp_path, server, client, stream, first_item):
    sizes = []
    for rounds in (10, 40):
        server.respond, items = model(rounds), [{"role": "user", "content": "서울 날씨"}]
        with use_cassette(path := tmp_path / f"{rounds}.json", "record"):
            for number in range(rounds + 1):
                clock = [{"role": "developer", "content": f"at {number}"}] if first_item == "changing" else []
                reply = client.responses.create(model="m", input=clock + items, tools=[TOOL], stream=stream)
                reply = list(reply)[-1].response if stream else reply
                for item in reply.output if number < rounds else ():
                    output = {"type": "function_call_output", "call_id": item.call_id, "output": f"output {number}."}
                    items += [item.to_dict() | {"status": None}, output]
        text = path.read_text(encoding="utf-8")
        sizes.append(len(text))
    assert [text.count(part) for part in (TOOL["description"], '"content":"서울 날씨"', "output 3.")] == [1, 1, 1]
    assert sizes[1] < 4.2 * sizes[0]


@pytest.fixture
def text(cassette, client):
    with use_cassette(cassette, "record"):
        loop(client, "서울", stream=True)
    return cassette.read_text(encoding="utf-8")


def test_it_says_when_and_which_model(text):
    assert re.match(r'{\n "callsheet": 3,\n "recorded_at": "\d{4}-.*Z",\n "models": \["made-up-1"\],', text)


RESAVED = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "formatted": lambda text: json.dumps(json.loads(text), indent=4, sort_keys=True),
    "minified": lambda text: json.dumps(json.loads(text), separators=(",", ":")),
    "numbers with a point": lambda text: json.dumps(json.loads(text, parse_int=float)),
    "letter case": lambda text: text.replace('"POST"', '"post"').replace("content-type", "Content-Type"),
}


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
@pytest.mark.slow
def test_a_resaved_cassette_replays_as_before(cassette, client, text, resave):
    cassette.write_bytes(resave(text).encode())
    with use_cassette(cassette):
        assert "서울" in loop(client, "서울", stream=True)


def doubling(text):
    base = {"method": "POST", "url": "/responses", "status": 200}
    inputs = [[{}]] + [[f"{n}.request.input"] * 2 for n in range(1, 60)]
    exchanges = [base | {"exchange": n, "request": {"input": entries}} for n, entries in enumerate(inputs, 1)]
    return json.dumps(json.loads(text) | {"exchanges": exchanges})


UNUSABLE = {
    "cut short": lambda text: text[: len(text) // 2],
    "is empty": lambda text: "",
    "merge conflict at line 3": lambda text: text.replace(' "recorded_at"', '<<<<<<< HEAD\n "recorded_at"'),
    "not a callsheet cassette: it has no": lambda text: '{"interactions": []}',
    "not a callsheet cassette, but YAML": lambda text: "interactions:\n- request: {}\n",
    "git lfs pull": lambda text: "version https://git-lfs.github.com/spec/v1\n",
    "not valid JSON": lambda text: text.replace('"status": 200', '"status": oops'),
    "newer format 5": lambda text: text.replace('"callsheet": 3', '"callsheet": 5'),
    '"sent" should be a time': lambda text: text.replace('"sent": [', '"sent": [1, '),
    '"uuid" should be a list': lambda text: text.replace('"exchanges"', '"made": {"uuid": 1}, "exchanges"'),
    '"order" should hold each number': lambda text: text.replace('"exchanges"', '"order": [1, -1], "exchanges"'),
    "exchange 2 is damaged: the reference": lambda text: text.replace('"1.request"', '"7.request"'),
    "nested past the limit": lambda text: "[" * 100_000,
    "past the limit of 100,000 items": doubling,
}


@pytest.mark.parametrize("mode", ["replay", "record"])
@pytest.mark.parametrize(("cause", "spoil"), UNUSABLE.items(), ids=UNUSABLE)
@pytest.mark.slow
def test_an_unusable_cassette_names_the_file_and_the_cause(cassette, text, cause, spoil, mode):
    cassette.write_text(spoiled := spoil(text), encoding="utf-8")
    with pytest.raises(CassetteError, match=f"^{re.escape(str(cassette))}: .*{cause}"), use_cassette(cassette, mode):
        pass
    assert cassette.read_text(encoding="utf-8") == spoiled
    assert gc.isenabled()


def test_a_cassette_cut_at_any_byte_is_said_to_be_cut(cassette, text):
    content, causes = text.encode().rstrip(), set()
    for length in range(1, len(content), 7):
        cassette.write_bytes(content[:length])
        with pytest.raises(CassetteError) as caught:
            files.read(cassette)
        causes.add("cut short" in str(caught.value))
    assert causes == {True}


def test_a_file_past_the_size_limit_is_refused_unread(cassette):
    with cassette.open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(CassetteError, match="past the limit of 256 MiB"):
        files.read(cassette)


def test_rerecord_replaces_an_unusable_cassette(cassette, client):
    cassette.write_text("<<<<<<< HEAD\n")
    for mode in ("rerecord", "replay"):
        with use_cassette(cassette, mode):
            assert "shipped" in loop(client)
