"""Requests finish in the recorded order, and deadlines fire again, with no recorded time waited out."""

import asyncio
import json
import threading
import time
from concurrent import futures
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import aiohttp
import anyio
import httpx
import pytest
import requests
import trio
from loopback import KEY, Send, events, frames, loop, message, response, serving
from openai import AsyncOpenAI

from callsheet import CassetteMismatch, use_cassette
from callsheet._relay import pacing
from callsheet._relay.log import Abort

NAMES = ["a", "b", "c", "d"]
FINISHING = ["c", "a", "d", "b"]


@pytest.fixture
def service():
    """Answers in the order of `FINISHING`, once all four have come. `/slow` takes a second, and `/never` ten."""
    all_here, is_over = threading.Barrier(len(NAMES), timeout=10), threading.Event()

    def respond(received):
        name = received.path[1:]
        if name in NAMES:
            all_here.wait()
            time.sleep(0.15 * FINISHING.index(name))
        else:
            is_over.wait({"slow": 1, "never": 10}.get(name, 0))
        return name.encode()

    with serving(respond) as service:
        yield service
        is_over.set()


@pytest.fixture(scope="module")
def web():
    with httpx.Client(verify=False) as client:
        yield client


@pytest.fixture
def stalls(monkeypatch):
    """Makes a replay that waits for something which never comes fail, where it would only be slow."""

    def give_up_order(pacer):
        if any(not signal.is_set for signal in pacer._signals.values()):
            stalls.append(pacer)
        original(pacer)

    stalls, original = [], pacing.Pacer.give_up_order
    monkeypatch.setattr(pacing.Pacer, "give_up_order", give_up_order)
    return stalls


def twice(cassette, app):
    """The app's result while recording, which must be its result in replay too."""
    with use_cassette(cassette, "record"):
        recorded = app()
    with use_cassette(cassette):
        assert app() == recorded
    return recorded


async def httpx_text(url):
    async with httpx.AsyncClient(verify=False) as client:
        return (await client.get(url)).text


async def aiohttp_text(url, timeout=None):
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(timeout)) as session:
        return await (await session.get(url)).text()


async def in_tasks(urls, fetchers):
    finished = []

    async def fetch(url, fetcher):
        finished.append(await fetcher(url))

    async with anyio.create_task_group() as group:
        for number, url in enumerate(urls):
            group.start_soon(fetch, url, fetchers[number % len(fetchers)])
    return finished


def in_a_pool(urls, get):
    with ThreadPoolExecutor(len(urls)) as pool:
        return [each.result().text for each in futures.as_completed([pool.submit(get, url) for url in urls])]


def in_threads(urls):
    finished = []
    threads = [threading.Thread(target=lambda url=url: finished.append(requests.get(url).text)) for url in urls]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return finished


CONCURRENCY = {
    "asyncio": lambda urls: asyncio.run(in_tasks(urls, [httpx_text])),
    "trio": lambda urls: trio.run(in_tasks, urls, [httpx_text]),
    "aiohttp": lambda urls: asyncio.run(in_tasks(urls, [aiohttp_text])),
    "both clients": lambda urls: asyncio.run(in_tasks(urls, [aiohttp_text, httpx_text])),
    "pool": lambda urls: in_a_pool(urls, requests.get),
    "threads": in_threads,
}


@pytest.mark.parametrize("run", CONCURRENCY.values(), ids=CONCURRENCY)
@pytest.mark.slow
def test_requests_finish_in_the_recorded_order(cassette, service, stalls, run):
    assert twice(cassette, lambda: run([f"{service.origin}/{name}" for name in NAMES])) == FINISHING
    assert (len(service.received), stalls) == (4, [])


@pytest.mark.slow
def test_the_order_holds_for_a_thread_that_is_late_to_collect_its_jobs(cassette, service):
    def app():
        with ThreadPoolExecutor(len(NAMES)) as pool:
            jobs = [pool.submit(requests.get, f"{service.origin}/{name}") for name in NAMES]
            time.sleep(0.05)
            return [job.result().text for job in futures.as_completed(jobs)]

    assert twice(cassette, app) == FINISHING


@pytest.mark.slow
def test_the_order_holds_for_a_worker_that_is_late_to_hand_over_its_result(cassette, service, monkeypatch):
    def set_result(job, result):
        time.sleep(0.05 if result.text == FINISHING[0] else 0)
        original(job, result)

    original = futures.Future.set_result
    monkeypatch.setattr(futures.Future, "set_result", set_result)
    assert twice(cassette, lambda: in_a_pool([f"{service.origin}/{name}" for name in NAMES], requests.get)) == FINISHING


@pytest.mark.slow
def test_streams_finish_in_the_recorded_order(cassette, server, stalls):
    def stream(received):
        *early, last = frames(events(response(1, [message(received.body["input"])])))
        yield from early
        time.sleep(0.4 if received.body["input"] == "slow" else 0)
        yield last

    async def app():
        async with AsyncOpenAI(base_url=server.url, api_key=KEY) as sdk:

            async def ask(text):
                seen = [event async for event in await sdk.responses.create(model="m", input=text, stream=True)]
                return seen[-1].response.output_text

            return await in_tasks(["slow", "fast"], [ask])

    server.respond = lambda received: Send(stream(received))
    assert twice(cassette, lambda: asyncio.run(app())) == ["fast", "slow"]
    assert stalls == []


def test_a_handler_may_run_while_its_stream_is_open(cassette, client, service, web, stalls):
    def app():
        stream = client.responses.create(model="m", input="A", stream=True)
        return [web.get(f"{service.origin}/{event.type}").text for event in stream]

    assert len(twice(cassette, app)) > 5
    assert stalls == []


@pytest.mark.slow
def test_an_app_that_now_sends_in_turn_stalls_once_and_passes(cassette, service, web, stalls, monkeypatch):
    monkeypatch.setattr(pacing, "STALL", 0.05)
    urls = [f"{service.origin}/{name}" for name in NAMES]
    with use_cassette(cassette, "record"):
        in_a_pool(urls, web.get)
    with use_cassette(cassette):
        assert [web.get(url).text for url in urls] == NAMES
    assert len(stalls) == 1


def test_requests_that_did_not_overlap_store_no_order_and_wait_for_nothing(cassette, service, web, stalls):
    for mode, paths in (("record", "xyz"), ("replay", "zyx")):
        with use_cassette(cassette, mode):
            assert "".join(web.get(f"{service.origin}/{path}").text for path in paths) == paths
    assert (stalls, "order" in json.loads(cassette.read_text())) == ([], False)


async def within(seconds, fetch, url):
    with anyio.move_on_after(seconds):
        return await fetch(url)
    return "gave up"


def future_result(url, get):
    with ThreadPoolExecutor(1) as pool:  # Leaving it waits for the request after all.
        try:
            return pool.submit(get, url).result(0.3).text
        except TimeoutError:
            return "gave up"


def thread_join(url):
    thread = threading.Thread(target=requests.get, args=(url,))
    thread.start()
    thread.join(0.3)
    gave_up = thread.is_alive()
    thread.join()
    return "gave up" if gave_up else "answered"


async def to_thread(url):
    try:
        return await asyncio.wait_for(asyncio.to_thread(requests.get, url), 0.3)
    except TimeoutError:
        return "gave up"


async def total_timeout(url):
    try:
        return await aiohttp_text(url, 0.3)
    except TimeoutError as error:
        return "gave up" + str(error)


async def shielded(url):
    task = asyncio.create_task(httpx_text(url))
    try:
        return await asyncio.wait_for(asyncio.shield(task), 0.3)
    except TimeoutError:
        await task
        return "gave up"


async def waited(url):
    done, pending = await asyncio.wait([asyncio.create_task(httpx_text(url))], timeout=0.3)
    await asyncio.gather(*pending)
    return "answered" if done else "gave up"


def on_a_daemon(url):
    results = []
    thread = threading.Thread(target=lambda: results.append(future_result(url, requests.get)), daemon=True)
    thread.start()
    thread.join()
    return results[0]


def futures_wait(url):
    with ThreadPoolExecutor(1) as pool:
        return "answered" if futures.wait([pool.submit(requests.get, url)], 0.3).done else "gave up"


DEADLINES = {
    "shield": lambda url: asyncio.run(shielded(url)),
    "asyncio.wait": lambda url: asyncio.run(waited(url)),
    "future on a daemon": on_a_daemon,
    "futures.wait": futures_wait,
    "asyncio": lambda url: asyncio.run(within(0.3, httpx_text, url)),
    "trio": lambda url: trio.run(within, 0.3, httpx_text, url),
    "aiohttp": lambda url: asyncio.run(within(0.3, aiohttp_text, url)),
    "aiohttp's own": lambda url: asyncio.run(total_timeout(url)),
    "future": lambda url: future_result(url, requests.get),
    "join": thread_join,
    "to_thread": lambda url: asyncio.run(to_thread(url)),
}


@pytest.mark.parametrize("fetch", DEADLINES.values(), ids=DEADLINES)
@pytest.mark.slow
def test_the_apps_deadline_fires_again(cassette, client, service, fetch):
    trio.run(httpx_text, service.origin)  # The first use of a library can itself outlast the deadline.
    answer = twice(cassette, lambda: loop(client, handler=lambda order: fetch(f"{service.origin}/slow")))
    assert answer == "Answer: gave up"


def test_the_slower_of_a_race_is_cancelled_again(cassette, service, stalls):
    async def race():
        tasks = [asyncio.create_task(httpx_text(f"{service.origin}/{name}")) for name in ("never", "quick")]
        [winner], _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return winner.result()

    assert twice(cassette, lambda: asyncio.run(race())) == "quick"
    assert stalls == []


@pytest.mark.slow
def test_a_request_that_outlives_the_block_is_not_retried_on_the_real_server(cassette, server, client):
    is_over = threading.Event()
    server.respond = lambda received: is_over.wait(10) and response(1, [message("Late")])
    with ThreadPoolExecutor(2) as pool:
        for mode in ("record", "replay"):
            with use_cassette(cassette, mode):
                pending = pool.submit(client.responses.create, model="m", input="A")
                assert futures.wait([pending], 0.5).not_done
        assert isinstance(pending.exception(10), Abort)
        is_over.set()
    assert len(server.received) == 1


def test_an_app_that_has_lost_its_deadline_fails(cassette, service, monkeypatch):
    with use_cassette(cassette, "record"):
        asyncio.run(within(0.3, httpx_text, f"{service.origin}/never"))
    monkeypatch.setattr(pacing, "SPARE_SECONDS", -1.9)
    with pytest.raises(CassetteMismatch, match="/never was cancelled while recording"), use_cassette(cassette):
        asyncio.run(httpx_text(f"{service.origin}/never"))


@pytest.mark.slow
def test_a_spinners_timeouts_are_no_deadline(cassette, service, web):
    def tick():
        while not is_over.wait(0.01):
            pass

    is_over = threading.Event()
    with use_cassette(cassette, "record"):
        threading.Thread(target=tick).start()
        web.get(f"{service.origin}/slow")
        is_over.set()
    assert "deadline" not in cassette.read_text()


def test_watching_threads_leaves_no_trace(cassette, client):
    owners = [threading.Thread, threading.Condition, ThreadPoolExecutor, futures.Future]
    before = [dict(vars(owner)) for owner in owners]
    with use_cassette(cassette, "record"):
        assert [dict(vars(owner)) for owner in owners] != before
        loop(client)
    with use_cassette(cassette):
        assert [dict(vars(owner)) for owner in owners] == before
        loop(client)


@pytest.mark.slow
def test_a_deadline_that_fires_while_the_app_handles_an_event(cassette, server):
    def trickle():
        for frame in frames(events(response(1, [message("An answer in several pieces.")]))):
            yield frame
            time.sleep(0.05)

    async def app():
        async with AsyncOpenAI(base_url=server.url, api_key=KEY) as sdk:
            stream = await sdk.responses.create(model="m", input="A", stream=True)
            with anyio.move_on_after(0.5) as deadline:
                async for event in stream:
                    await anyio.sleep(next(pauses) if event.type.endswith("delta") else 0)
            return deadline.cancelled_caught

    server.respond, pauses = lambda received: Send(trickle()), iter([10, 0])
    assert twice(cassette, lambda: asyncio.run(app())) is True


@pytest.mark.slow
def test_a_format_1_cassette_gains_its_order_when_it_is_recorded_again(cassette, service, web):
    def app():
        return in_a_pool([f"{service.origin}/{name}" for name in ("slow", "quick")], web.get)

    with use_cassette(cassette, "record"):
        app()
    document = json.loads(cassette.read_text())
    del document["order"]
    cassette.write_text(json.dumps(document | {"callsheet": 1}))
    with use_cassette(cassette, "rerecord"):
        app()
    assert json.loads(cassette.read_text())["order"][-2:] in ([-2, -1], [-1, -2])


def write_ordered(cassette, order, *exchanges):
    numbered = [
        {"exchange": number, "method": "GET", "url": f"http://127.0.0.1:9/{number}", "status": 200, **more}
        for number, more in enumerate(exchanges, 1)
    ]
    document = {"callsheet": 2, "recorded_at": "2026-01-01T00:00:00Z", "order": order, "exchanges": numbered}
    cassette.write_text(json.dumps(document))


def test_a_reply_does_not_wait_for_what_came_before_its_request(cassette, stalls):
    write_ordered(cassette, [1, -1, 2, 3, -3, -2], {}, {"response_text": "2"}, {"response_text": "3"})
    with use_cassette(cassette):
        assert asyncio.run(in_tasks(["http://127.0.0.1:9/2", "http://127.0.0.1:9/3"], [httpx_text])) == ["3", "2"]
        httpx.get("http://127.0.0.1:9/1")
    assert stalls == []


@pytest.mark.slow
def test_waiting_for_the_apps_deadline_is_no_stall(cassette, monkeypatch):
    monkeypatch.setattr(pacing, "STALL", 0.1)
    cancelled = {"status": None, "error": "Cancelled", "deadline": 1}
    write_ordered(cassette, [1, 2, -1, -2], cancelled, {"response_text": "2"})

    async def app():
        async with httpx.AsyncClient(verify=False) as client:

            async def text(url):
                return (await client.get(url)).text

            return await in_tasks(["http://127.0.0.1:9/1", "http://127.0.0.1:9/2"], [partial(within, 0.5, text), text])

    with use_cassette(cassette):
        assert asyncio.run(app()) == ["gave up", "2"]


def test_asyncios_functions_keep_the_names_of_their_arguments(cassette):
    async def main():
        done, _ = await asyncio.wait(fs=[asyncio.shield(arg=asyncio.sleep(0, "slept"))])
        return done.pop().result()

    with use_cassette(cassette, "record"):
        assert asyncio.run(main()) == "slept"
