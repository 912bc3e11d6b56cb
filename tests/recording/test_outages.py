"""Recording again never loses a good cassette, and does not rewrite one for nothing."""

import asyncio
import time
from contextlib import suppress
from itertools import count

import httpx
import pytest
from loopback import KEY, Send, events, frames, loop, message, model, response
from openai import AsyncOpenAI, OpenAI

from callsheet import CassetteMismatch, use_cassette

FAILED = response(1, []) | {"status": "failed", "error": {"code": "server_error", "message": "Sorry."}}
OUTAGES = {
    "RemoteProtocolError": lambda: None,
    "HTTP 503": lambda: Send({"error": {}}, 503),
    "HTTP 429": lambda: Send({"error": {"code": "insufficient_quota"}}, 429),
    "HTTP 401": lambda: Send({"error": {}}, 401),
    "HTTP 404": lambda: Send(b"The tunnel is offline.", 404),
    "HTTP 400": lambda: Send({"error": {"code": "billing_hard_limit_reached"}}, 400),
    "HTTP 302": lambda: Send(b"", 302),
    "a failed response": lambda: FAILED,
    "a stream with no end": lambda: Send(frames(events(response(1, [message("Cut")]))[:-1])),
    "no response in its reply": lambda: Send(b"<html>Sign in</html>", headers={"content-type": "text/html"}),
}


@pytest.fixture
def with_fallback(client):
    def app(question="A"):
        with suppress(Exception):
            return loop(client.with_options(max_retries=0), question)
        return "Try again later."

    return app


@pytest.mark.parametrize("outage", OUTAGES)
@pytest.mark.parametrize(("mode", "question"), [("rerecord", "A"), ("record", "B")])
@pytest.mark.slow
def test_an_outage_keeps_the_cassette_and_fails_the_test(cassette, server, with_fallback, outage, mode, question):
    with use_cassette(cassette, "record"):
        with_fallback()
    good = cassette.read_bytes()
    server.respond = lambda received: OUTAGES[outage]()
    with pytest.raises(CassetteMismatch, match=f"^turn 1 got {outage} while recording"), use_cassette(cassette, mode):
        with_fallback(question)
    assert cassette.read_bytes() == good


@pytest.mark.slow
def test_so_does_a_server_that_hangs_until_the_apps_deadline(cassette, server):
    async def app(seconds):
        async with AsyncOpenAI(base_url=server.url, api_key=KEY) as sdk:
            with suppress(TimeoutError):
                await asyncio.wait_for(sdk.responses.create(model="m", input="A"), seconds)

    with use_cassette(cassette, "record"):
        asyncio.run(app(30))
    server.respond = lambda received: time.sleep(2)
    with pytest.raises(CassetteMismatch, match="no reply in time"), use_cassette(cassette, "rerecord"):
        asyncio.run(app(0.5))


def test_so_does_a_handlers_service_that_is_down(cassette, server, client):
    def app():
        loop(client, handler=lambda order: str(httpx.get(f"{server.origin}/stock").status_code))

    healthy, status = server.respond, 200
    server.respond = lambda received: healthy(received) if received.content else Send(b"", status)
    with use_cassette(cassette, "record"):
        app()
    status = 502
    with pytest.raises(CassetteMismatch, match="/stock got HTTP 502") as caught, use_cassette(cassette, "rerecord"):
        app()
    assert "cassette.json.failed" in caught.value.__notes__[0]


def test_a_failure_that_a_retry_made_good_is_no_outage(cassette, server, client):
    with use_cassette(cassette, "record"):
        loop(client)
    healthy, attempts = model(), count()
    server.respond = lambda received: healthy(received) if next(attempts) else Send({}, 500, {"retry-after-ms": 1})
    with use_cassette(cassette, "rerecord"):
        loop(client, "B")
    with use_cassette(cassette):
        assert '"B"' in loop(client, "B")


def test_an_error_that_the_test_means_to_meet_is_recorded_again_but_hides_no_outage(cassette, server, with_fallback):
    def app(question):
        with_fallback("forbidden")
        with_fallback(question)

    healthy, refused = server.respond, [b"forbidden"]
    server.respond = lambda got: Send({}, 403) if any(word in got.content for word in refused) else healthy(got)
    for question in "AB":
        with use_cassette(cassette, "rerecord"):
            app(question)
    with use_cassette(cassette):
        app("B")
    refused.append(b"model")
    with pytest.raises(CassetteMismatch, match="HTTP 403"), use_cassette(cassette, "rerecord"):
        app("B")


@pytest.mark.slow
def test_pytest_fails_the_test_itself_and_keeps_the_cassette(project, server):
    project.write("@pytest.mark.callsheet\ndef test_order():\n    try: ask()\n    except Exception: pass\n")
    project.run("--callsheet=record")
    server.respond = lambda received: OUTAGES["HTTP 401"]()
    project.run("--callsheet=rerecord").assert_outcomes(failed=1)
    assert project.cassettes() == ["test_app/test_order.json", "test_app/test_order.json.failed"]
    project.run().assert_outcomes(passed=1)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.slow
def test_another_order_of_finishing_and_other_times_rewrite_nothing(cassette, server, stream):
    def respond(received):
        time.sleep(0.3 * (received.body["input"] == slow))
        body = response(received.body["input"], [message(answer)]) | {"created_at": next(clock)}
        return Send(frames(events(body)) if stream else body, headers={"x-request-id": next(clock)})

    async def app():
        async with httpx.AsyncClient(verify=False) as web:
            await asyncio.gather(*(web.post(f"{server.url}/responses", json={"model": "m", "input": q}) for q in "AB"))

    server.respond, clock, contents = respond, count(), []
    for slow, answer in (("A", "Yes"), ("B", "Yes"), ("B", "No")):  # noqa: B007
        with use_cassette(cassette, "rerecord"):
            asyncio.run(app())
        contents.append(cassette.read_bytes())
    assert contents[0] == contents[1] != contents[2]


CHUNK = b'data: {"choices": []}\n\n'
ERROR_EVENT = b'event: error\ndata: {"type": "error", "message": "Busy."}\n\n'
OTHER_WAYS = {
    "an error event": (
        lambda sdk: list(sdk.responses.create(model="m", input="A", stream=True)),
        lambda: Send(frames(events(response(1, [message("Hi")])))),
        lambda: Send(iter([ERROR_EVENT])),
    ),
    "a poll": (lambda sdk: sdk.responses.retrieve("resp_1"), lambda: response(1, [message("Hi")]), lambda: FAILED),
    "a streamed chat": (
        lambda sdk: list(sdk.chat.completions.create(model="m", messages=[], stream=True)),
        lambda: Send(iter([CHUNK])),
        lambda: Send(iter([CHUNK, b'data: {"error": {"message": "Busy."}}\n\n'])),
    ),
    "a page for embeddings": (
        lambda sdk: sdk.embeddings.create(model="e", input="A"),
        lambda: {"data": []},
        OUTAGES["no response in its reply"],
    ),
    "a service that is gone": (lambda sdk: httpx.get(f"{sdk.base_url}stock"), dict, OUTAGES["HTTP 404"]),
}


@pytest.mark.parametrize(("ask", "healthy", "broken"), OTHER_WAYS.values(), ids=OTHER_WAYS)
@pytest.mark.slow
def test_an_outage_of_any_endpoint_keeps_the_cassette(cassette, server, client, ask, healthy, broken):
    server.respond = lambda received: healthy()
    with use_cassette(cassette, "record"), suppress(ValueError):
        ask(client)
    good = cassette.read_bytes()
    server.respond = lambda received: broken()
    with pytest.raises(CassetteMismatch, match="was kept"), use_cassette(cassette, "rerecord"), suppress(Exception):
        ask(client)
    assert cassette.read_bytes() == good


def test_a_new_lookup_that_finds_nothing_is_no_outage(cassette, server):
    server.respond = lambda received: Send({}, 200 if received.path == "/orders/1" else 404)
    for mode, orders in (("record", "1"), ("rerecord", "12"), ("replay", "12")):
        with use_cassette(cassette, mode):
            statuses = [httpx.get(f"{server.origin}/orders/{order}").status_code for order in orders]
    assert statuses == [200, 404]


@pytest.mark.parametrize("mode", ["record", "rerecord"])
def test_recording_with_no_key_deletes_nothing(cassette, server, client, monkeypatch, mode):
    with use_cassette(cassette, "record"):
        loop(client)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(CassetteMismatch, match="needs a key"), use_cassette(cassette, mode), suppress(Exception):
        loop(OpenAI(base_url=server.url))
    assert cassette.exists()
