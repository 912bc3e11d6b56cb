"""The loopback server itself. Its clients are in this process, where no hook takes what they send to it."""

import gzip
import json
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from urllib.parse import urlsplit

import httpx
import openai
import pytest
import websocket
import websockets.sync.client
from freezegun import freeze_time
from loopback import DEAD_URL, KEY, Send, events, frames, loop, message, response, serving
from socket_apps import chained_loop, create, needs_socket_mode, question, serving_sockets, socket_model

from callsheet import (
    Call,
    CassetteMismatch,
    Disconnect,
    FuzzFailure,
    HttpError,
    SocketLimit,
    fuzz_conversation,
    fuzz_loop,
    load,
    simulate,
    use_cassette,
)

HI = {"model": "gpt-5.5", "input": "Hi"}


@pytest.fixture(autouse=True)
def upstream(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    return server


def sdk(**options):
    return openai.OpenAI(base_url=os.environ["OPENAI_BASE_URL"], api_key=KEY, **options)


def port_of(run):
    return urlsplit(run.base_url).port


def bare_request(run, content, *, length=None):
    length = len(content) if length is None else length
    head = f"POST {urlsplit(run.base_url).path}/responses HTTP/1.1\r\nhost: x\r\ncontent-length: {length}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", port_of(run)), 10) as connection:
        connection.sendall(head.encode() + content)
        return connection.recv(65536)


def test_a_request_from_the_tests_own_process_counts_once(cassette, upstream, client):
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode, serve=True) as run:
            assert loop(sdk(), "A").startswith("Answer")
            assert loop(client, "B").startswith("Answer")  # It was made before the block.
        assert len(run.history.exchanges) == len(upstream.received) == 4


def test_a_bare_socket_may_connect():
    with simulate(["Hello."], serve=True) as run:
        assert bare_request(run, json.dumps(HI).encode()).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize("error", [None, ValueError, KeyboardInterrupt])
def test_the_server_and_its_variables_go_with_the_block(upstream, monkeypatch, error):
    monkeypatch.setenv("OPENAI_API_BASE", upstream.url)
    monkeypatch.setenv("ws_proxy", DEAD_URL)
    before = dict(os.environ)
    with suppress(error or ()), simulate(serve=True) as run:
        assert os.environ["OPENAI_BASE_URL"] == os.environ["OPENAI_API_BASE"] == run.base_url
        assert "127.0.0.1" in os.environ["no_proxy"].split(",")
        bare_request(run, json.dumps(HI).encode())
        idle = socket.create_connection(("127.0.0.1", port_of(run)), 10)
        if error:
            raise error
    with idle, suppress(ConnectionResetError):
        assert idle.recv(1) == b""
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port_of(run)))
    assert dict(os.environ) == before
    assert "callsheet" not in [thread.name for thread in threading.enumerate()]


def test_it_works_under_a_frozen_clock():
    with freeze_time("2026-01-01"), simulate(["Hello."], serve=True):
        assert sdk().responses.create(**HI).output_text == "Hello."


@pytest.mark.parametrize("path", ["/v1/responses", f"/{'0' * 32}/v1/responses", "{}x/responses", "{}/%2e%2e/responses"])
def test_only_a_url_with_its_token_is_answered(cassette, upstream, path):
    with pytest.raises(CassetteMismatch, match="dropped its path"), use_cassette(cassette, "record", serve=True) as run:  # noqa: PT012
        assert urlsplit(run.base_url).hostname == "127.0.0.1"
        reply = httpx.post(f"http://127.0.0.1:{port_of(run)}{path.format(urlsplit(run.base_url).path)}", json=HI)
    assert (reply.status_code, upstream.received) == (404, [])
    assert run.base_url.split("/")[3] not in reply.text


def test_a_block_that_saw_no_request_fails(cassette):
    for block in (simulate(serve=True), use_cassette(cassette, "record", serve=True)):
        with pytest.raises((AssertionError, CassetteMismatch), match="the child has a base URL of its own"), block:
            pass
    with pytest.raises(FuzzFailure, match="the child has a base URL of its own"):
        fuzz_loop(lambda: None, serve=True)


def test_a_block_with_no_server_has_no_address():
    with simulate() as run, pytest.raises(ValueError, match="pass serve=True"):
        _ = run.base_url
    with pytest.raises(TypeError, match="serve must be True or False"), simulate(serve="yes"):
        pass


def test_it_forwards_the_clients_own_credentials_and_adds_none(cassette, upstream, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    upstream.respond = lambda received: Send({}, 307, {"location": f"{upstream.url}/moved", "set-cookie": "a=b"})
    with use_cassette(cassette, "record", serve=True) as run:
        for headers in ({"api-key": "of-the-child-0123456789", "host": "example.com"}, {}):
            assert httpx.get(f"{run.base_url}/models?page=2", headers=headers).status_code == 307
    first, second = upstream.received
    assert (first.path, first.headers["api-key"]) == ("/v1/models?page=2", "of-the-child-0123456789")
    assert first.headers["host"] == urlsplit(upstream.url).netloc
    assert second.headers.keys().isdisjoint({"authorization", "api-key", "cookie"})


def test_it_forwards_nothing_in_replay_even_for_a_host_in_passthrough(cassette, upstream):
    with pytest.raises(CassetteMismatch), use_cassette(cassette, serve=True, passthrough=["127.0.0.1"]):
        with pytest.raises(openai.BadRequestError, match="callsheet: ") as caught:
            sdk().embeddings.create(model="m", input="Hi")
    assert (caught.value.response.headers["x-should-retry"], upstream.received) == ("false", [])


def test_another_endpoint_replays_whatever_the_upstream_is_now(cassette, upstream, monkeypatch):
    upstream.respond = lambda received: {"data": [1]}
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode, serve=True) as run:
            assert httpx.get(f"{run.base_url}/models").json() == {"data": [1]}
        monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/elsewhere")


def test_a_recorded_stream_is_passed_on_as_it_comes(cassette, upstream):
    first_was_seen = threading.Event()

    def slowly():
        first, *rest = frames(events(response(1, [message("Hello.")])))
        yield first
        assert first_was_seen.wait(10)
        yield from rest

    upstream.respond = lambda received: Send(slowly())
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode, serve=True):
            for event in sdk().responses.create(**HI, stream=True):  # noqa: B007
                first_was_seen.set()
        assert event.response.output_text == "Hello."


def test_a_client_that_leaves_a_stream_or_gives_up_does_so_again(cassette, upstream):
    may_end = threading.Event()

    def stalling():
        yield next(frames(events(response(1, [message("Hello.")]))))
        may_end.wait(10)

    upstream.respond = lambda received: Send(stalling()) if received.body.get("stream") else may_end.wait(10) and None
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode, serve=True):
            with sdk().responses.create(**HI, stream=True) as stream:
                assert next(stream).type == "response.created"
            with pytest.raises(openai.APITimeoutError):
                sdk(timeout=0.5, max_retries=0).responses.create(**HI)
    may_end.set()


def test_a_connection_that_fails_upstream_fails_for_the_client_too(cassette, upstream):
    upstream.respond = lambda received: None
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode, serve=True), pytest.raises(openai.APIConnectionError):
            sdk(max_retries=0).responses.create(**HI)


@pytest.mark.parametrize("stream", [False, True])
def test_simulated_failures_reach_the_client(stream, caplog):
    with simulate([HttpError(429), Disconnect(), "Hello."], serve=True) as run:
        with pytest.raises(openai.RateLimitError):
            sdk(max_retries=0).responses.create(**HI)
        with pytest.raises(httpx.TransportError):
            httpx.post(f"{run.base_url}/responses", json=HI | {"stream": stream})
        assert sdk().responses.create(**HI).output_text == "Hello."
    assert caplog.records == []


def test_many_connections_are_served_at_once(cassette, upstream):
    all_have_come, respond = threading.Barrier(32), upstream.respond
    upstream.respond = lambda received: (all_have_come.wait(20), respond(received))[1]
    questions = list(map(str, range(32)))
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode, serve=True), ThreadPoolExecutor(32) as pool:
            client = sdk()
            answers = pool.map(lambda text: client.responses.create(model="m", input=text), questions)  # noqa: B023
            assert [each.output_text for each in answers] == [f"Answer: {text}" for text in questions]


@pytest.mark.parametrize(
    ("content", "length", "status", "why"),
    [
        (b"{", None, b"400", "not a JSON object"),
        (b"[" * 10**5, None, b"400", "not a JSON"),
        (b"", 10**9, b"413", "64 MiB"),
    ],
    ids=["cut", "deep", "long"],
)
def test_a_bad_request_is_refused_at_once_and_fails_the_test(content, length, status, why):
    with pytest.raises(AssertionError, match=why), simulate(serve=True) as run:
        reply = bare_request(run, content, length=length)
    assert reply.split()[1] == status


def test_a_compressed_request_is_read_within_the_same_limit():
    def post(run, content):
        return httpx.post(
            f"{run.base_url}/responses", content=gzip.compress(content), headers={"content-encoding": "gzip"}
        )

    with simulate(["Hello."], serve=True) as run:
        assert "Hello." in post(run, json.dumps(HI).encode()).text
    with pytest.raises(AssertionError, match="64 MiB"), simulate(serve=True) as run:
        post(run, bytes(65 * 2**20))


def test_a_failure_in_answer_fails_the_test():
    with (
        pytest.raises(AssertionError, match="Unexpected"),
        simulate(answer=lambda _: pytest.fail("Unexpected"), serve=True),
    ):
        with suppress(openai.BadRequestError):
            sdk().responses.create(**HI)


def test_the_tests_own_requests_to_the_app_are_left_alone(cassette):
    with serving(lambda received: {"visits": len(app.received)}) as app:
        for mode in ("record", "replay"):
            with use_cassette(cassette, mode, serve=True):
                sdk().responses.create(**HI)
                visits = httpx.get(f"{app.origin}/chat").json()["visits"]
    assert (visits, len(load(cassette).exchanges)) == (2, 1)


def test_the_marker_serves(project, upstream):
    project.write("""
        import os

        @pytest.mark.callsheet(serve=True)
        def test_it(callsheet_run):
            assert os.environ["OPENAI_BASE_URL"] == callsheet_run.base_url
            assert ask().startswith("Answer")

        @pytest.mark.callsheet(serve=True)
        def test_nothing():
            pass
    """)
    for arguments in (["--callsheet=record"], []):
        result = project.run(*arguments)
        result.assert_outcomes(passed=1, failed=1)
        result.stdout.fnmatch_lines(["*serve=True, but no request came*"])
    assert len(upstream.received) == 2


def test_a_request_between_tests_is_reported_at_the_end(project):
    project.write("""
        import httpx

        @pytest.fixture
        def late(callsheet_base_url):
            yield
            assert httpx.post(f"{callsheet_base_url}/responses", json={"input": "Hi"}).status_code == 400

        def test_it(late):
            pass
    """)
    result = project.run()
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*refused 1 request that came while no block was open: POST /responses"])


def test_the_server_is_loaded_only_when_it_is_asked_for():
    code = "import sys, callsheet\nwith callsheet.simulate(): assert 'uvicorn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def socket_to(run, path="responses"):
    return websocket.create_connection(f"ws{run.base_url.removeprefix('http')}/{path}", timeout=10)


def test_any_websocket_client_is_served():
    with simulate(["Hello.", SocketLimit()], serve=True) as run:
        connection = socket_to(run)
        connection.send(json.dumps(create(question())))
        while json.loads(connection.recv())["type"] != "response.completed":
            pass
        connection.send(json.dumps(create(question())))
        assert json.loads(connection.recv())["error"]["code"] == "websocket_connection_limit_reached"
        assert connection.recv() == ""
        connection.shutdown()


def test_a_refusal_on_a_websocket_is_an_error_event(cassette):
    with pytest.raises(CassetteMismatch, match="turn 1"), use_cassette(cassette, serve=True) as run:  # noqa: PT012
        connection = socket_to(run)
        connection.send(json.dumps(create(question())))
        event = json.loads(connection.recv())
        connection.shutdown()
    assert (event["type"], event["status"], event["error"]["code"]) == ("error", 400, "callsheet")


def test_no_other_websocket_is_served():
    with pytest.raises(AssertionError, match="realtime was refused"), simulate(serve=True) as run:
        with pytest.raises(websocket.WebSocketBadStatusException):
            socket_to(run, "realtime")


@needs_socket_mode
def test_a_socket_is_recorded_through_the_server_and_replays_without_it(cassette, monkeypatch):
    with serving_sockets(socket_model()) as upstream:
        monkeypatch.setenv("OPENAI_BASE_URL", upstream.url)
        with use_cassette(cassette, "record", serve=True):
            answer = chained_loop(sdk())
    assert upstream.handshakes[0].headers["authorization"] == f"Bearer {KEY}"
    with use_cassette(cassette):
        assert chained_loop(sdk()) == answer


@pytest.mark.slow
def test_a_served_app_may_give_up_in_any_way_after_a_fault():
    def app():
        try:
            return loop(client, handler=lambda **arguments: "{}")
        except openai.APIError:
            pass
        raise subprocess.CalledProcessError(1, "app")

    class Lazy:
        responses = property(lambda self: sdk(max_retries=0).responses)

    client = Lazy()
    reach = fuzz_loop(app, serve=True, faults=["rate-limit"], max_examples=0, max_rounds=1)
    assert reach.calls["lookup"] > 0


def test_no_fault_of_the_apps_own_work_is_played_in_a_child():
    with pytest.raises(ValueError, match="'interrupt' can't be played in another process"):
        fuzz_conversation(lambda: print, serve=True, faults=["interrupt"])


def test_a_simulation_inside_a_served_block_answers_for_it():
    with simulate(["Outer."], serve=True):
        with simulate([Call("lookup", {"order": "A"}), "Inner."]):
            assert loop(sdk()) == "Inner."
        assert sdk().responses.create(**HI).output_text == "Outer."


def test_a_child_may_repeat_its_base_url(cassette):
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode, serve=True) as run:
            assert run.base_url in sdk().responses.create(model="m", input=f"I am at {run.base_url}.").output_text


def test_a_marked_test_whose_lasting_app_never_asks_is_warned(project):
    project.write("""
        @pytest.mark.callsheet
        def test_it(callsheet_base_url):
            pass
    """)
    result = project.run()
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*callsheet_base_url got no request*a base URL of its own*"])


@pytest.mark.slow
def test_only_a_message_that_is_too_large_for_the_server_is_refused():
    with simulate(serve=True) as run:
        sdk().responses.create(**HI)
        socket_to(run).close(1009, b"frame exceeds limit of 1048576 bytes")
    with pytest.raises(AssertionError, match="64 MiB"), simulate(serve=True) as run:  # noqa: PT012
        with websockets.sync.client.connect(f"ws{run.base_url.removeprefix('http')}/responses") as connection:
            with suppress(websockets.ConnectionClosed):
                connection.send(" " * (64 * 2**20 + 1))
                connection.recv()


def test_a_server_inside_another_forwards_to_the_real_upstream(cassette, upstream):
    with simulate(["Simulated."], serve=True):
        with use_cassette(cassette, "record", serve=True) as run:
            sdk().responses.create(**HI)
        assert sdk().responses.create(**HI).output_text == "Simulated."
    assert len(run.history.exchanges) == len(upstream.received) == 1


def test_a_request_is_refused_while_two_blocks_are_open_side_by_side():
    are_open = threading.Barrier(2, timeout=30)

    def ask():
        with simulate():
            are_open.wait()
            with suppress(openai.BadRequestError):
                sdk().responses.create(**HI)
            are_open.wait()

    with simulate(serve=True), ThreadPoolExecutor() as pool:
        errors = [job.exception() for job in [pool.submit(copy_context().run, ask) for _ in range(2)]]
        sdk().responses.create(**HI)
    assert ["Give each block a server of its own" in str(error) for error in errors] == [True, True]
