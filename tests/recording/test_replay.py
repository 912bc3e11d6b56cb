"""Each way of using the SDK records and replays, with no change to the app."""

import asyncio
import gc
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import openai
import pydantic
import pytest
from loopback import DEAD_URL, KEY, TOOL, Send, async_loop, call, loop, message, model, outputs_for, response
from openai import AsyncOpenAI, AzureOpenAI, OpenAI

from callsheet import CassetteMismatch, load, use_cassette
from callsheet._ledger import Turn


def record_then_replay(cassette, server, app):
    """Runs `app(url)` live, and again with no server at its URL. Gives the result, which must be the same."""
    with use_cassette(cassette, "record") as live:
        recorded = app(server.url)
    sent = len(server.received)
    with use_cassette(cassette) as replay:
        assert app(DEAD_URL) == recorded
    assert len(server.received) == sent == len(replay.history.exchanges)
    assert [e.response for e in replay.history.exchanges] == [e.response for e in live.history.exchanges]
    return recorded


def sync(url, **options):
    return OpenAI(base_url=url, api_key=KEY, **options)


@pytest.mark.parametrize("stream", [False, True])
def test_sync_loop(cassette, server, stream):
    assert "shipped" in record_then_replay(cassette, server, lambda url: loop(sync(url), stream=stream))
    [recorded] = load(cassette).calls
    assert (recorded.name, recorded.arguments, recorded.turn) == ("lookup", {"order": "A"}, 1)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("transport", ["default", "aiohttp"])
@pytest.mark.slow
def test_async_loop(cassette, server, stream, transport):
    if transport == "aiohttp" and int(openai.__version__.split(".")[0]) < 3:
        pytest.skip("this openai needs another package for aiohttp")

    async def app(url):
        http_client = openai.DefaultAioHttpClient() if transport == "aiohttp" else None
        async with AsyncOpenAI(base_url=url, api_key=KEY, http_client=http_client) as client:
            return await async_loop(client, stream=stream)

    assert "shipped" in record_then_replay(cassette, server, lambda url: asyncio.run(app(url)))


def test_client_made_before_the_block_with_an_open_connection(cassette, server, client):
    loop(client)
    server.received.clear()
    assert "shipped" in record_then_replay(cassette, server, lambda url: loop(client))


def test_legacy_httpx_client(cassette, server):
    import httpx

    assert "shipped" in record_then_replay(cassette, server, lambda url: loop(sync(url, http_client=httpx.Client())))


def test_parse(cassette, server):
    class Order(pydantic.BaseModel):
        status: str

    server.respond = lambda received: response(1, [message('{"status": "shipped"}')])

    def app(url):
        return sync(url).responses.parse(model="m", input="A", text_format=Order).output_parsed

    assert record_then_replay(cassette, server, app) == Order(status="shipped")


@pytest.mark.slow
def test_stream_helper(cassette, server):
    def app(url):
        with sync(url).responses.stream(model="m", input="A") as stream:
            return [event.type for event in stream], stream.get_final_response().output_text

    types, text = record_then_replay(cassette, server, app)
    assert (types[-1], text) == ("response.completed", "Answer: A")


def test_raw_response(cassette, server):
    def app(url):
        raw = sync(url).responses.with_raw_response.create(model="m", input="A")
        return raw.status_code, raw.request_id, raw.parse().output_text, raw.elapsed.days

    assert record_then_replay(cassette, server, app) == (200, "req_1", "Answer: A", 0)


@pytest.mark.parametrize("state", ["previous_response_id", "conversation"])
def test_state_on_the_server(cassette, server, state):
    replies = [{"id": "conv_1", "object": "conversation"}, response(1, [call(1)]), response(2, [message("Done")])]
    server.respond = lambda received: replies.pop(0)

    def app(url):
        client = sync(url)
        conversation = client.post("/conversations", cast_to=object, body={})["id"]
        link = {"conversation": conversation} if state == "conversation" else {}
        first = client.responses.create(model="m", input="A", tools=[TOOL], extra_body=link)
        link = link or {"previous_response_id": first.id}
        return client.responses.create(model="m", input=outputs_for(first.output), extra_body=link).output_text

    assert record_then_replay(cassette, server, app) == "Done"


def test_background_polling(cassette, server):
    pending = [response(1, []) | {"status": status} for status in ("queued", "in_progress", "in_progress")]
    replies = [*pending, response(1, [message("Done")])]
    server.respond = lambda received: replies.pop(0)

    def app(url):
        client = sync(url)
        seen = [client.responses.create(model="m", input="A", extra_body={"background": True})]
        while seen[-1].status != "completed":
            seen.append(client.responses.retrieve(seen[-1].id))
        return [each.status for each in seen]

    assert record_then_replay(cassette, server, app) == ["queued", "in_progress", "in_progress", "completed"]


def test_azure_recording_replays_on_either_path(cassette, server):
    def azure(url):
        return loop(AzureOpenAI(azure_endpoint=url.removesuffix("/v1"), api_key=KEY, api_version="2025-04-01-preview"))

    answer = record_then_replay(cassette, server, azure)
    assert server.received[0].path.startswith("/openai/responses?api-version=")
    with use_cassette(cassette):
        assert loop(sync(DEAD_URL)) == answer


def test_other_endpoints_and_uploads_match_on_any_host(cassette, server):
    server.respond = lambda received: {"id": received.path, "data": [{"embedding": [0.5], "index": 0}]}

    def app(url):
        client = sync(url.replace(":9/v1", ":9/proxy/v1"))
        vector = client.embeddings.create(model="e", input="A").data[0].embedding
        return vector, client.files.create(file=("a.bin", b"\xff\x00"), purpose="user_data").id

    assert record_then_replay(cassette, server, app) == ([0.5], "/v1/files")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.slow
def test_64_conversations_on_threads_replay_in_another_order(cassette, server, client, stream):
    server.respond = model(rounds=2)
    questions = [f"Q{number}" for number in range(64)]
    for mode, order in (("record", questions), ("replay", questions[::-1])):
        with use_cassette(cassette, mode) as run, ThreadPoolExecutor(64) as pool:
            answers = list(pool.map(lambda question: loop(client, question, stream=stream), order))
        assert [json.loads(answer.removeprefix("Answer: "))["order"] for answer in answers] == order
        assert len(run.history.calls) == 128
    assert len(server.received) == 192


@pytest.mark.slow
def test_64_conversations_on_asyncio_replay_in_another_order(cassette, server):
    server.respond = model(rounds=2)

    async def app(order):
        async with AsyncOpenAI(base_url=server.url, api_key=KEY) as client:
            return await asyncio.gather(*(async_loop(client, question, stream=True) for question in order))

    questions = [f"Q{number}" for number in range(64)]
    with use_cassette(cassette, "record"):
        recorded = asyncio.run(app(questions))
    with use_cassette(cassette):
        assert asyncio.run(app(questions[::-1])) == recorded[::-1]
    assert len(set(recorded)) == 64
    assert len(server.received) == 192


@pytest.mark.slow
@pytest.mark.parametrize("first", [Send({"error": {}}, 429, {"retry-after": 0.3}), None], ids=["429", "dropped"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_retry_replays_without_its_wait(cassette, server, client, monkeypatch, first, stream):
    healthy, attempts = model(), count()
    server.respond = lambda received: healthy(received) if next(attempts) else first
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode) as run:
            loop(client, stream=stream)
        assert [exchange.status for exchange in run.history.exchanges] == [first and 429, 200, 200]
    live_wait, *replayed_waits = waits
    assert live_wait >= 0.3
    assert sum(replayed_waits) < 0.01


def test_a_recorded_error_is_raised_again_with_its_headers(cassette, server):
    server.respond = lambda received: Send({"error": {"message": "slow down"}}, 429, {"retry-after": 30})

    def app(url):
        with pytest.raises(openai.RateLimitError) as caught:
            sync(url, max_retries=0).responses.create(model="m", input="A")
        return caught.value.body["message"], caught.value.response.headers["retry-after"]

    assert record_then_replay(cassette, server, app) == ("slow down", "30")


def test_the_placeholder_key_exists_only_inside_a_replay(cassette, server, client, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with use_cassette(cassette, "record"):
        assert "OPENAI_API_KEY" not in os.environ
        loop(client)
    with use_cassette(cassette):
        assert "shipped" in loop(OpenAI(base_url=DEAD_URL))
    assert "OPENAI_API_KEY" not in os.environ


def test_a_real_key_is_left_in_place(cassette, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with use_cassette(cassette):
        assert os.environ["OPENAI_API_KEY"] == KEY
    assert os.environ["OPENAI_API_KEY"] == KEY


def test_history_holds_what_this_run_sent_and_can_not_be_changed(cassette, client):
    with use_cassette(cassette, "record"):
        loop(client, instructions="old")
    with use_cassette(cassette, ignore=["instructions"]) as run:
        loop(client, instructions="new")
    first = run.history.exchanges[0]
    first.request["input"][0]["content"] = first.response["output"][0]["name"] = "changed"
    assert first.request["instructions"] == "new"
    assert run.history.exchanges[1].request["input"][0]["content"] == "A"
    assert run.history.calls[0].name == "lookup"


def test_conversations_that_were_created_alike_are_interchangeable(cassette, server, client):
    def respond(received):
        number = len(server.received)
        if received.path.endswith("/conversations"):
            return {"id": f"conv_{number}", "object": "conversation"}
        body = received.body
        return response(number, [message(body["input"])]) | {"conversation": {"id": body["conversation"]}}

    server.respond = respond
    for mode, questions in (("record", "AB"), ("replay", "BA")):
        with use_cassette(cassette, mode):
            names = [client.post("/conversations", cast_to=object, body={})["id"] for _ in questions]
            for turn in "12":
                for name, question in zip(names, questions, strict=True):
                    reply = client.responses.create(model="m", input=question + turn, extra_body={"conversation": name})
                    assert (reply.output_text, reply.to_dict()["conversation"]) == (question + turn, {"id": name})
    with pytest.raises(CassetteMismatch, match="turn 2 differs"), use_cassette(cassette):
        [client.responses.create(model="m", input=text, extra_body={"conversation": "conv_1"}) for text in ("A1", "B2")]


def test_another_endpoint_echoes_the_metadata_that_this_run_sent(cassette, server, client):
    server.respond = lambda received: {"id": "vs_1", "object": "vector_store", "metadata": {"customer": "kim"}}
    for mode, customer in (("record", "kim"), ("replay", "lee")):
        with use_cassette(cassette, mode):
            made = client.vector_stores.create(metadata={"customer": customer})
            assert made.metadata == client.vector_stores.retrieve(made.id).metadata == {"customer": customer}
    assert "kim" not in cassette.read_text()


def test_what_the_final_check_built_goes_at_the_next_young_collection(cassette, server):
    def turns_alive():
        return sum(type(each) is Turn for each in gc.get_objects())

    with use_cassette(cassette, "record"):
        loop(sync(server.url))
    gc.collect()
    before, thresholds = turns_alive(), gc.get_threshold()
    gc.set_threshold(10, 10**6)
    try:
        with use_cassette(cassette):
            loop(sync(DEAD_URL))
        gc.collect(0)
        assert turns_alive() <= before
    finally:
        gc.set_threshold(*thresholds)
