"""An app that the test serves in its own process stays under test. A stand-in for a service is replayed."""

import asyncio
import json
import queue
import socket
import threading
import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import aiohttp
import httpx
import pytest
import requests
import uvicorn
from aiohttp import web
from loopback import DEAD_URL, KEY, Send, async_loop, loop, model, serving
from openai import AsyncOpenAI, OpenAI

from callsheet import CassetteMismatch, load, use_cassette
from callsheet._relay import pacing


@contextmanager
def on_threads(answer):
    with serving(lambda received: answer().encode()) as site:
        yield site.origin


@contextmanager
def on_a_pool(answer):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()  # The test starts the pool's thread, and the server uses it.
        with on_threads(lambda: pool.submit(answer).result()) as origin:
            yield origin


@contextmanager
def on_a_queue(answer):
    jobs = queue.Queue()

    def work():
        for job in iter(jobs.get, None):
            try:
                job.set_result(answer())
            except Exception as error:
                job.set_exception(error)

    def enqueue():
        jobs.put(job := Future())
        return job.result()

    threading.Thread(target=work, daemon=True).start()
    with on_threads(enqueue) as origin:
        yield origin
    jobs.put(None)


@contextmanager
def on_another_loop(answer):
    async def work():
        return answer()

    other = asyncio.new_event_loop()
    thread = threading.Thread(target=other.run_forever, daemon=True)
    thread.start()
    with on_threads(lambda: asyncio.run_coroutine_threadsafe(work(), other).result()) as origin:
        yield origin
    other.call_soon_threadsafe(other.stop)
    thread.join()
    other.close()


@contextmanager
def on_uvicorn(answer):
    async def application(scope, receive, send):
        text = await asyncio.to_thread(answer)
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": text.encode()})

    with socket.create_server(("127.0.0.1", 0)) as listener:
        # An older uvicorn would make uvloop the event loop of every later test.
        loop_kind = "auto" if hasattr(uvicorn.Config, "get_loop_factory") else "asyncio"
        server = uvicorn.Server(uvicorn.Config(application, loop=loop_kind, lifespan="off", log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.mark.parametrize("serve", [on_threads, on_a_pool, on_a_queue, on_another_loop, on_uvicorn])
@pytest.mark.parametrize("started", ["before the block", "inside it"])
@pytest.mark.slow
def test_the_app_runs_in_each_replay_and_its_change_is_caught(cassette, server, client, serve, started):
    runs = []

    def run_test(mode, question):
        def answer():
            runs.append(mode)
            try:
                return loop(client, question)
            except CassetteMismatch:
                return "Sorry."

        with ExitStack() as stack:
            if started == "before the block":
                origin = stack.enter_context(serve(answer))
            run = stack.enter_context(use_cassette(cassette, mode))
            if started == "inside it":
                origin = stack.enter_context(serve(answer))
            text = requests.get(f"{origin}/chat").text
        return text, len(run.history.exchanges)

    results = [run_test(mode, "old") for mode in ("record", "record", "replay")]
    assert results == [('Answer: {"order": "old", "status": "shipped"}', 2)] * 3
    assert (runs, len(server.received)) == (["record", "record", "replay"], 2)
    with pytest.raises(CassetteMismatch, match="turn 1 differs"):
        run_test("replay", "new")


@pytest.mark.slow
@pytest.mark.parametrize("library", ["asyncio", "uvloop"])
def test_an_app_on_the_tests_own_event_loop(cassette, server, library):
    run = pytest.importorskip(library).run

    async def run_test(question):
        async def chat(request):
            async with AsyncOpenAI(base_url=server.url, api_key=KEY) as sdk:
                return web.Response(text=await async_loop(sdk, question))

        application = web.Application()
        application.router.add_get("/", chat)
        runner = web.AppRunner(application)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        try:
            async with aiohttp.ClientSession(f"http://127.0.0.1:{runner.addresses[0][1]}") as session:
                return await (await session.get("/")).text()
        finally:
            await runner.cleanup()

    for mode in ("record", "replay"):
        with use_cassette(cassette, mode):
            assert "old" in run(run_test("old"))
    with pytest.raises(CassetteMismatch, match="turn 1 differs"), use_cassette(cassette):
        run(run_test("new"))


@pytest.mark.slow
def test_all_the_apps_routes_reach_it_and_its_stand_in_is_replayed(cassette, client):
    sessions = set()

    def site(received):
        if received.path == "/":
            sessions.add(session := str(uuid.uuid4()))
            return session.encode()
        assert received.path.removeprefix("/chat/") in sessions
        return loop(client, handler=lambda order: httpx.get(warehouse.origin).text).encode()

    with serving(lambda received: b"in stock") as warehouse:
        for mode in ("record", "replay"):
            with serving(site) as app, use_cassette(cassette, mode):
                assert httpx.get(warehouse.origin).text == "in stock"  # The same route as the app's first.
                session = httpx.get(app.origin).text
                assert httpx.post(f"{app.origin}/chat/{session}").text == "Answer: in stock"
        assert (len(sessions), len(warehouse.received)) == (2, 2)
        with pytest.raises(CassetteMismatch), use_cassette(cassette):
            httpx.get(f"{warehouse.origin}/changed")
        assert len(warehouse.received) == 2


def test_a_fresh_id_in_the_first_request_to_the_app(cassette, client):
    with on_threads(lambda: loop(client)) as origin:
        for mode in ("record", "replay", "record"):
            with use_cassette(cassette, mode):
                assert "shipped" in httpx.get(f"{origin}/chat/{uuid.uuid4()}").text
        with pytest.raises(CassetteMismatch, match="/elsewhere"), use_cassette(cassette):
            httpx.get(f"{DEAD_URL}/elsewhere")  # It is on loopback, but not in this process.


def test_a_server_that_calls_the_model_through_another(cassette, client):
    calls = []
    with (
        on_threads(lambda: loop(client)) as agent,
        on_threads(lambda: calls.append(1) or httpx.get(agent).text) as site,
    ):
        for mode in ("record", "replay"):
            with use_cassette(cassette, mode):
                assert "shipped" in httpx.get(f"{site}/front").text
    assert len(calls) == 2


def test_a_server_that_calls_the_model_after_it_has_answered(cassette, client):
    def accept(received):
        pool.submit(lambda: has_answered.wait(10) and answers.put(loop(client)))
        return Send(b"", 202)

    for mode in ("record", "replay"):
        has_answered, answers = threading.Event(), queue.Queue()
        with ThreadPoolExecutor(1) as pool, use_cassette(cassette, mode), serving(accept) as site:
            httpx.post(site.origin)
            has_answered.set()
            assert "shipped" in answers.get(timeout=5)


@pytest.mark.slow
def test_a_gateway_that_the_test_calls_through_the_sdk(cassette, server):
    def run_test(mode, instructions):
        def forward(received):
            return httpx.post(f"{server.url}/responses", json=received.body | instructions).content

        with serving(forward) as gateway, use_cassette(cassette, mode) as run:
            assert "shipped" in loop(OpenAI(base_url=gateway.url, api_key=KEY, max_retries=0))
        return len(gateway.received), len(run.history.calls)

    assert [run_test(mode, {}) for mode in ("record", "replay")] == [(2, 1), (2, 1)]
    assert len(server.received) == 2
    with pytest.raises(CassetteMismatch, match="instructions"):
        run_test("replay", {"instructions": "new"})


@pytest.mark.parametrize("other_thread", ["plain", "pool"])
def test_a_stand_in_is_replayed_though_the_model_was_called_while_it_answered(cassette, client, other_thread):
    def slow(received):
        is_answering.set()
        has_asked.wait(10)
        return b"in stock"

    def ask():
        is_answering.wait(10)
        loop(client)
        has_asked.set()

    is_answering, has_asked = threading.Event(), threading.Event()
    with serving(slow) as warehouse, ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        for mode in ("record", "replay"):
            with use_cassette(cassette, mode):
                thread = threading.Thread(target=ask if other_thread == "plain" else pool.submit(ask).result)
                thread.start()
                assert httpx.get(warehouse.origin).text == "in stock"
                thread.join()
        assert len(warehouse.received) == 1


@pytest.mark.parametrize("mode", ["replay", "record"])
@pytest.mark.parametrize("older", [{"callsheet": 1}, {"order": [1, 2, -2, -1]}], ids=["format 1", "missed"])
@pytest.mark.slow
def test_a_cassette_that_would_replay_the_app_says_so_and_loses_no_turn(cassette, client, mode, older, monkeypatch):
    monkeypatch.setattr(pacing, "STALL", 0.05)
    with on_threads(lambda: client.responses.create(model="m", input="A").output_text) as origin:
        with use_cassette(cassette, "record"):
            httpx.get(origin)
        document = json.loads(cassette.read_text())
        del document["own_apps"]
        visit = {"exchange": 0, "method": "GET", "url": origin, "status": 200}
        cassette.write_text(json.dumps(document | older | {"exchanges": [visit, *document["exchanges"]]}))
        with pytest.raises(CassetteMismatch, match=r"(?s)turn 1 was not sent.*never ran.*rerecord"):
            with use_cassette(cassette, mode):
                httpx.get(origin)
        assert len(load(cassette).exchanges) == 2
        for cure in ("rerecord", "replay"):
            with use_cassette(cassette, cure):
                assert httpx.get(origin).text == "Answer: A"


@pytest.mark.slow
def test_an_app_that_a_wide_fixture_serves(project, server):
    source = """
        import httpx
        from loopback import serving

        @pytest.fixture(scope="session")
        def site():
            with serving(lambda received: ask({!r}).encode()) as site:
                yield site.origin

        @pytest.mark.callsheet
        @pytest.mark.parametrize("n", "ab")
        def test_chat(site, n):
            assert "shipped" in httpx.get(site).text
    """
    project.write(source.format("old"))
    for mode in ("record", "replay"):
        project.run(f"--callsheet={mode}").assert_outcomes(passed=2)
    project.write(source.format("new"))
    result = project.run()
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["E*turn 1 differs*"])
    assert len(server.received) == 4


def test_an_app_whose_worker_task_the_test_started(cassette, server):
    async def run_test():
        async def work():
            reply = await jobs.get()
            async with AsyncOpenAI(base_url=server.url, api_key=KEY) as sdk:
                reply.set_result(await async_loop(sdk))

        async def serve(reader, writer):
            await reader.readuntil(b"\r\n\r\n")
            jobs.put_nowait(reply := asyncio.Future())
            writer.write(b"HTTP/1.0 200 OK\r\n\r\n" + (await reply).encode())
            writer.close()

        jobs = asyncio.Queue()
        worker = asyncio.create_task(work())
        async with await asyncio.start_server(serve, "127.0.0.1") as site, httpx.AsyncClient(verify=False) as browser:
            text = (await browser.get(f"http://127.0.0.1:{site.sockets[0].getsockname()[1]}")).text
        return text, worker.done()

    for mode in ("record", "replay"):
        with use_cassette(cassette, mode):
            assert asyncio.run(run_test()) == ('Answer: {"order": "A", "status": "shipped"}', True)


def test_a_fresh_id_in_the_first_request_beside_a_stand_in(cassette, client):
    def answer():
        return loop(client, handler=lambda order: httpx.get(warehouse.origin).text)

    with serving(lambda received: b"in stock") as warehouse, on_threads(answer) as origin:
        for mode, session in (("record", "a1"), ("replay", "b2")):
            with use_cassette(cassette, mode):
                assert httpx.get(f"{origin}/sessions/{session}/chat").text == "Answer: in stock"


def test_a_cassette_learns_of_an_app_that_the_test_now_serves(cassette, client):
    with use_cassette(cassette, "record"):
        loop(client)
    with serving(model()) as fresh, on_threads(lambda: loop(OpenAI(base_url=fresh.url, api_key=KEY))) as origin:
        for mode in ("rerecord", "replay"):
            with use_cassette(cassette, mode):
                assert "shipped" in httpx.get(origin).text


def test_a_server_in_another_process_is_no_own_app(cassette, client, monkeypatch):
    monkeypatch.setattr("callsheet._blocks.cassette.listening_ports", set)
    jobs = queue.SimpleQueue()
    bystander = threading.Thread(target=lambda: jobs.get(timeout=10).set_result(loop(client)))
    bystander.start()

    def answer():
        jobs.put(job := Future())
        return job.result()

    with on_threads(answer) as origin, use_cassette(cassette, "record"):
        httpx.get(origin)
    assert "own_apps" not in json.loads(cassette.read_text())
