"""WebSocket mode, recorded from a loopback server and replayed without it."""

import asyncio
import json
import threading
import uuid
from contextlib import suppress
from http import HTTPStatus

import pytest
import websockets.asyncio.client
import websockets.sync.client
from cli.running import callsheet as run_command
from loopback import DEAD_URL, KEY, call, events, message, outputs_for, response
from socket_apps import (
    ENDINGS,
    async_chained_loop,
    chained_loop,
    create,
    ending_on,
    needs_socket_mode,
    question,
    respond,
    sdk,
    send_all,
    serving_sockets,
    socket_model,
)
from websockets.exceptions import ConnectionClosed, ConnectionClosedError, InvalidStatus

from callsheet import CassetteError, CassetteMismatch, LoopViolation, load, use_cassette
from callsheet._transports.websocket import channel

pytestmark = needs_socket_mode

ANSWER = 'Answer: {"order": "A", "status": "shipped"}'


@pytest.fixture
def server():
    with serving_sockets(socket_model()) as server:
        yield server


def address(url):
    return f"ws{url.removeprefix('http')}/responses"


def twice(cassette, server, app):
    """What the app gives while recording, which it must give again in replay."""
    with use_cassette(cassette, "record"):
        recorded = app(server.url)
    connections = len(server.handshakes)
    with use_cassette(cassette):
        assert app(server.url) == recorded
    assert len(server.handshakes) == connections
    return recorded


def plain_sync(url):
    with websockets.sync.client.connect(address(url)) as socket:
        socket.send(json.dumps(create([{"type": "message", "output": "Hi"}])))
        return next(event for event in map(json.loads, socket) if event["type"] in ENDINGS)["response"]["id"]


async def plain_async(url):
    async with websockets.asyncio.client.connect(address(url)) as socket:
        await socket.send(json.dumps(create([{"type": "message", "output": "Hi"}])))
        async for text in socket:
            if json.loads(text)["type"] in ENDINGS:
                return json.loads(text)["response"]["id"]
    return None


APPS = {
    "sync": (lambda url: chained_loop(sdk(url)), ANSWER),
    "async": (lambda url: asyncio.run(async_chained_loop(url)), ANSWER),
    "plain sync": (plain_sync, "resp_1"),
    "plain async": (lambda url: asyncio.run(plain_async(url)), "resp_1"),
}


@pytest.mark.filterwarnings("error::DeprecationWarning:callsheet")
@pytest.mark.parametrize(("app", "answer"), APPS.values(), ids=APPS)
def test_each_client_is_recorded_and_replayed(cassette, server, app, answer):
    assert twice(cassette, server, app) == answer
    assert json.loads(cassette.read_text())["callsheet"] == 4


def test_each_message_is_an_exchange_that_knows_its_socket(cassette, server):
    with use_cassette(cassette, "record"):
        chained_loop(sdk(server.url))
        chained_loop(sdk(server.url), "B")
    history = load(cassette)
    assert [(each.method, each.connection) for each in history.exchanges] == [("WS", 1)] * 2 + [("WS", 2)] * 2
    assert [call.arguments for call in history.calls] == [{"order": "A"}, {"order": "B"}]
    assert server.handshakes[0].headers["authorization"] == f"Bearer {KEY}"
    assert KEY not in cassette.read_text()


def test_recording_passes_each_event_on_as_it_comes(cassette, server):
    first_was_seen = threading.Event()

    def talk(peer):
        peer.recv()
        first, *rest = events(response(1, [message("Hello.")]))
        send_all(peer, [first])
        assert first_was_seen.wait(10)
        send_all(peer, rest)

    server.talk = talk
    with use_cassette(cassette, "record"), sdk(server.url).responses.connect() as socket:
        socket.send(create(question()))
        assert socket.recv().type == "response.created"
        first_was_seen.set()
        assert ending_on(socket).response.output_text == "Hello."


def test_a_changed_message_is_a_mismatch_even_if_the_app_swallows_it(cassette, server):
    twice(cassette, server, APPS["sync"][0])
    with pytest.raises(CassetteMismatch, match=r"turn 1 differs .* input\[0\].content"), use_cassette(cassette):
        with suppress(Exception):
            chained_loop(sdk(), "B")


def test_an_edit_is_accepted_unless_it_makes_a_warm_up(cassette, server):
    twice(cassette, server, APPS["sync"][0])
    with pytest.raises(CassetteMismatch, match="`generate` has changed"), use_cassette(cassette, "accept"):
        chained_loop(sdk(), generate=False)
    for mode in ("accept", "replay"):
        with use_cassette(cassette, mode) as run:
            assert chained_loop(sdk(), instructions="Be brief.") == ANSWER
    assert "stale-recording" in [finding.rule for finding in run.findings]


def test_an_app_that_now_reconnects_between_turns_fails_in_replay(cassette, server):
    twice(cassette, server, APPS["sync"][0])
    with pytest.raises(LoopViolation, match=r"unstored-reference.*on another WebSocket"), use_cassette(cassette):  # noqa: PT012
        with sdk().responses.connect() as socket:
            reply = respond(socket, question(), store=False)
        with sdk().responses.connect() as socket:
            respond(socket, outputs_for(reply.output), store=False, previous_response_id=reply.id)


def test_record_connects_only_once_something_is_new(cassette, server):
    twice(cassette, server, APPS["sync"][0])
    before = cassette.read_bytes()
    with use_cassette(cassette, "record"):
        chained_loop(sdk(server.url))
    assert (len(server.handshakes), cassette.read_bytes()) == (1, before)
    with use_cassette(cassette, "record"):
        assert '"B"' in chained_loop(sdk(server.url), "B")
    assert len(server.handshakes) == 2


def test_a_socket_outlives_its_block(tmp_path, server):
    def converse(mode):
        with use_cassette(tmp_path / "opening.json", mode):
            socket = sdk(server.url).responses.connect().enter()
        for name in "AB":
            with use_cassette(tmp_path / f"{name}.json", mode, allow=["unanswered-call"]):
                yield respond(socket, question(name)).output[0].arguments
        socket.close()

    assert list(converse("record")) == list(converse("replay")) == ['{"order": "A"}', '{"order": "B"}']
    assert len(server.handshakes) == 1


def everything_until_closed(url, *messages):
    seen = []
    with websockets.sync.client.connect(address(url)) as socket:
        for each in messages:
            socket.send(json.dumps(each))
        try:
            while True:
                seen.append(json.loads(socket.recv()))
        except ConnectionClosed as error:
            return seen, type(error), socket.close_code, socket.close_reason


def test_lanes_are_told_apart_and_interleave_as_they_did(cassette, server):
    def talk(peer):
        peer.recv(), peer.recv()
        left, right = (
            events(response(number, [message(lane * 12, f"msg_{number}")])) for number, lane in enumerate("lr")
        )
        for rows, lane in ((right[:3], "r"), (left[:5], "l"), (right[3:], "r"), (left[5:], "l")):
            send_all(peer, rows, lane)

    server.talk = talk
    messages = [create(question(lane), stream_id=lane) for lane in "lr"]
    seen, *_ = twice(cassette, server, lambda url: everything_until_closed(url, *messages))
    assert "".join(event["stream_id"] for event in seen) == "rrrlllllrrrrrrrlllll"
    texts = [each.response["output"][0]["content"][0]["text"] for each in load(cassette).exchanges]
    assert texts == ["l" * 12, "r" * 12]


@pytest.mark.parametrize("events_sent", [0, 3, None])
@pytest.mark.parametrize("code", [1000, 1011, None])
def test_a_socket_that_the_server_closes_is_closed_at_the_same_place(cassette, server, events_sent, code):
    def talk(peer):
        peer.recv()
        send_all(peer, events(response(1, [message("Hello.")]))[:events_sent])
        peer.close(code, "going") if code else peer.socket.shutdown(2)

    server.talk = talk
    seen, _, closed_with, _ = twice(cassette, server, lambda url: everything_until_closed(url, create(question())))
    assert (len(seen), closed_with) == (9 if events_sent is None else events_sent, code or 1006)


def test_a_send_that_found_the_socket_closed_fails_again(cassette, server):
    has_closed = threading.Event()

    def talk(peer):
        peer.recv()
        send_all(peer, events(response(1, [message("Hello.")])))
        peer.close(1011)
        has_closed.set()

    def app(url):
        with sdk(url).responses.connect() as socket:
            respond(socket, question())
            assert has_closed.wait(10)
            with pytest.raises(ConnectionClosedError) as caught:
                socket.send(create(question("B")))
            return caught.value.rcvd.code

    server.talk = talk
    assert twice(cassette, server, app) == 1011


def test_an_error_event_is_the_reply_and_keeps_no_private_header(cassette, server):
    headers = {"retry-after": "2", "openai-organization": "org-private"}
    error = {"type": "requests", "code": "rate_limit_exceeded", "message": "Slow down.", "headers": headers}
    server.talk = lambda peer: peer.recv() and send_all(peer, [{"type": "error", "status": 429, "error": error}])

    def app(url):
        seen, *_ = everything_until_closed(url, create(question()))
        return seen[0]["error"]["message"], seen[0]["error"]["headers"]["retry-after"]

    assert twice(cassette, server, app) == ("Slow down.", "2")
    assert load(cassette).exchanges[0].status == 429
    assert "org-private" not in cassette.read_text()


def test_a_secret_that_is_split_over_deltas_is_not_stored(cassette, server, monkeypatch):
    secret = "carrier-0123456789-abcdefghij"
    monkeypatch.setenv("CARRIER_TOKEN", secret)
    with use_cassette(cassette, "record"):
        assert secret in chained_loop(sdk(server.url), secret)
    assert "abcde" not in cassette.read_text()
    with use_cassette(cassette):
        chained_loop(sdk(), secret)


def test_a_refused_handshake_is_replayed_so_that_a_fallback_is_too(cassette):
    def app(url):
        with pytest.raises(InvalidStatus) as caught:
            websockets.sync.client.connect(address(url)).__enter__()
        return caught.value.response.status_code, bytes(caught.value.response.body)

    with serving_sockets(None, process_request=lambda peer, _: peer.respond(HTTPStatus.NOT_FOUND, "No.")) as server:
        with use_cassette(cassette, "record"):
            assert app(server.url) == (404, b"No.")
    with use_cassette(cassette):
        assert app(DEAD_URL) == (404, b"No.")


def test_a_server_that_is_down_does_not_replace_a_recording(cassette, server):
    twice(cassette, server, APPS["sync"][0])
    before = cassette.read_bytes()
    with pytest.raises(CassetteMismatch), use_cassette(cassette, "rerecord"), suppress(OSError):
        chained_loop(sdk())
    assert cassette.read_bytes() == before


def steering(kind, **fields):
    return {"type": f"response.steer.{kind}", "steer": {"id": "steer_1", "previous_response_id": "resp_1"}, **fields}


STEER = {"type": "response.steer", "previous_response_id": "resp_1", "input": question("Shorter.")}


def steered_app(url):
    """It steers at the first event, and answers any call by its id."""
    seen = []
    with websockets.sync.client.connect(address(url)) as socket:
        socket.send(json.dumps(create(question(), store=False)))
        for event in map(json.loads, socket):
            seen.append(event["type"])
            if len(seen) == 1:
                socket.send(json.dumps(STEER))
            for item in event["response"]["output"] if event["type"] == "response.completed" else ():
                if item["type"] == "function_call":
                    output = {"type": "function_call_output", "call_id": item["call_id"], "output": "{}"}
                    socket.send(json.dumps(create([output], store=False, previous_response_id=event["response"]["id"])))
    return seen


def with_a_successor(peer):
    stopped = response(1, [message("A long")]) | {"status": "incomplete", "incomplete_details": {"reason": "steered"}}
    first, *middle, last = events(stopped)
    peer.recv(), send_all(peer, [first]), peer.recv()
    send_all(peer, [*middle[:2], steering("accepted"), *middle[2:], last | {"type": "response.incomplete"}])
    send_all(peer, events(response(2, [call(2)])))
    peer.recv(), send_all(peer, events(response(3, [message("Short.", "msg_3")])))


def with_required_input(peer):
    first, *rest = events(response(1, [call(1)]))
    peer.recv(), send_all(peer, [first]), peer.recv()
    send_all(peer, [steering("accepted"), *rest, steering("pending", reason="waiting_for_required_input")])
    peer.recv(), send_all(peer, events(response(2, [message("Short.", "msg_2")])))


@pytest.mark.parametrize(("talk", "ids"), [(with_a_successor, [1, 2, 3]), (with_required_input, [1, None, 2])])
def test_steering_is_replayed_and_breaks_no_rule(cassette, server, talk, ids):
    server.talk = talk
    assert "response.steer.accepted" in twice(cassette, server, steered_app)
    history = load(cassette)
    assert [each.response and int(each.response["id"][5:]) for each in history.exchanges] == ids
    assert history.usage.total_tokens == 10 * len(list(filter(None, ids)))
    assert "response.steer  accepted" in run_command("show", cassette).out
    assert "Shorter." in run_command("show", cassette).out


def test_an_output_that_is_injected_answers_its_call(cassette, server):
    output = {"type": "function_call_output", "call_id": "call_1", "output": "{}"}

    def talk(peer):
        *rows, last = events(response(1, [call(1), message("Done.")]))
        peer.recv(), send_all(peer, rows), peer.recv()
        send_all(peer, [{"type": "response.inject.created", "response_id": "resp_1"}, last])

    server.talk = talk
    messages = [create(question()), {"type": "response.inject", "response_id": "resp_1", "input": [output]}]
    twice(cassette, server, lambda url: everything_until_closed(url, *messages))
    assert load(cassette).calls[0].output == "{}"


def test_a_task_that_gave_up_waiting_does_so_again(cassette, server):
    def talk(peer):
        peer.recv(), send_all(peer, events(response(1, [message("Hello.")]))[:2]), peer.recv()

    async def app(url):
        seen = []
        async with websockets.asyncio.client.connect(address(url)) as socket:
            await socket.send(json.dumps(create(question())))
            with suppress(TimeoutError):
                while True:
                    seen.append(await asyncio.wait_for(socket.recv(), 0.3))
        return len(seen)

    server.talk = talk
    assert twice(cassette, server, lambda url: asyncio.run(app(url))) == 2


def test_an_app_that_would_wait_for_ever_is_told_so(cassette, server, monkeypatch):
    monkeypatch.setattr(channel, "IDLE_SECONDS", 0.1)
    monkeypatch.setattr(channel, "IDLE_SECONDS_AFTER_SUCCESS", 0.2)
    twice(cassette, server, plain_sync)
    with pytest.raises(CassetteMismatch, match=r"after `response.completed`, but the server has nothing more"):
        with use_cassette(cassette):
            everything_until_closed(DEAD_URL, create([{"type": "message", "output": "Hi"}]))


def test_the_sdks_lanes_read_on_a_thread_of_their_own(cassette, server):
    lanes = pytest.importorskip("openai.lib.responses_websocket")

    def app(url):
        limits = lanes.ResponsesWebSocketLimits(**dict.fromkeys(lanes.ResponsesWebSocketLimits.__annotations__, 10**6))
        with sdk(url).responses.connect() as socket, lanes.ResponsesWebSocketSession(socket, limits=limits) as session:
            pair = [session.lane(name) for name in "lr"]
            for lane, name in zip(pair, "lr", strict=True):
                lane.send(create([{"type": "message", "output": name}]))
            return [lane.get_final_response().output_text for lane in pair]

    assert twice(cassette, server, app) == ["Answer: l", "Answer: r"]


def test_the_commands_read_such_a_cassette(cassette, tmp_path, server):
    twice(cassette, server, APPS["sync"][0])
    with use_cassette(other := tmp_path / "other.json", "record"):
        chained_loop(sdk(server.url), "B", stream_id="main")
    assert "turn 2  gpt-5.5, socket 1, lane main, chained to turn 1" in run_command("show", other).out
    assert "+ stream_id    main" in run_command("diff", cassette, other).out

    assert run_command("check", cassette).status == 0
    document = json.loads(cassette.read_text())
    document["exchanges"][1]["connection"] = 2
    cassette.write_text(json.dumps(document))
    assert "unstored-reference" in run_command("check", cassette).out


@pytest.mark.parametrize(
    ("key", "value"),
    [("connection", None), ("connection", "1"), ("arrivals", [[0, 10**12]]), ("arrivals", [3]), ("close_code", "x")],
)
def test_a_damaged_cassette_is_refused_by_its_field(cassette, server, key, value):
    twice(cassette, server, plain_sync)
    document = json.loads(cassette.read_text())
    document["exchanges"][0][key] = value
    cassette.write_text(json.dumps(document))
    with pytest.raises(CassetteError, match=f"cassette.json: exchange 1 is damaged: .*{key}"):
        load(cassette)


def test_events_come_on_todays_lane(cassette, server):
    def app(url):
        lane = str(uuid.uuid4())
        with sdk(url).responses.connect() as socket:
            socket.send(create([{"type": "message", "output": "Hi"}], stream_id=lane))
            return ending_on(socket).stream_id == lane

    assert twice(cassette, server, app)


def test_an_app_may_listen_while_another_task_runs_a_slow_tool(cassette, server, monkeypatch):
    monkeypatch.setattr(channel, "IDLE_SECONDS", 0.1)

    async def answer(socket, item):
        await asyncio.sleep(0.4)
        await socket.send(
            json.dumps(
                create(
                    [{"type": "function_call_output", "call_id": item["call_id"], "output": "{}"}],
                    previous_response_id="resp_1",
                )
            )
        )

    async def app(url):
        async with websockets.asyncio.client.connect(address(url)) as socket, asyncio.TaskGroup() as tools:
            await socket.send(json.dumps(create(question())))
            async for text in socket:
                for item in json.loads(text).get("response", {}).get("output", ()):
                    if item["type"] == "message":
                        return item["content"][0]["text"]
                    tools.create_task(answer(socket, item))
        return None

    assert twice(cassette, server, lambda url: asyncio.run(app(url))) == "Answer: {}"


def test_a_reader_task_lets_its_consumer_keep_up(cassette, server):
    async def app(url):
        queue, fullest = asyncio.Queue(), 0

        async def read(socket):
            async for text in socket:
                queue.put_nowait(text)

        async with websockets.asyncio.client.connect(address(url)) as socket:
            reader = asyncio.create_task(read(socket))
            await socket.send(json.dumps(create([{"type": "message", "output": "long " * 200}])))
            while json.loads(await queue.get())["type"] not in ENDINGS:
                fullest = max(fullest, queue.qsize())
        await reader
        return fullest

    with use_cassette(cassette, "record"):
        asyncio.run(app(server.url))
    with use_cassette(cassette):
        assert asyncio.run(app(DEAD_URL)) < 5


def test_a_failed_send_leaves_the_reply_before_it_as_it_was(cassette, server):
    has_closed = threading.Event()

    def talk(peer):
        peer.recv(), send_all(peer, events(response(1, [message("Hello.")]))[:1]), peer.close(1011), has_closed.set()

    def app(url):
        with websockets.sync.client.connect(address(url)) as socket:
            socket.send(json.dumps(create(question())))
            first = json.loads(socket.recv())["type"]
            assert has_closed.wait(10)
            with pytest.raises(ConnectionClosedError):
                socket.send(json.dumps(STEER))
        return first

    server.talk = talk
    assert twice(cassette, server, app) == "response.created"
