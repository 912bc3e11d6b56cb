"""How the cost of other HTTP, and of recording, grows when there is ten times as much. Linear is about ten."""

import asyncio
import gc
import itertools
import json
import random
import statistics
import tempfile
import tracemalloc
from pathlib import Path

import httpx
import requests
from workload import cpu_seconds, serving

import callsheet

KEY = "Vq7Lm2Xc9Rt4Bn6Kd1Ws"
NOWHERE = "http://127.0.0.1:9"


_runs = itertools.count()


def fresh_urls(count):
    """No two runs share a URL, or the small ones would find theirs in a cache that the large ones overflow."""
    run = next(_runs)
    return [f"{NOWHERE}/{run}/{number}?api_key={KEY}" for number in range(count)]


def write_cassette(path, count, **more):
    urls = fresh_urls(count)
    exchanges = [
        {"exchange": number, "method": "GET", "url": url.replace(KEY, "<redacted>"), "status": 200}
        for number, url in enumerate(urls, 1)
    ]
    path.write_text(json.dumps({"callsheet": 2, "recorded_at": "2026-01-01T00:00:00Z", "exchanges": exchanges, **more}))
    return urls


def seconds_in_block(path, mode, app):
    def run():
        with callsheet.use_cassette(path, mode):
            app()

    return cpu_seconds(run)


def shuffled_requests(path, count):
    urls = write_cassette(path, count)
    random.Random(1).shuffle(urls)
    with requests.Session() as session:
        return seconds_in_block(path, "replay", lambda: [session.get(url) for url in urls])


def all_at_once(path, count):
    """The first to be sent is the last to finish."""
    urls = write_cassette(path, count, order=[*range(1, count + 1), *range(-count, 0)])

    return seconds_in_block(path, "replay", lambda: asyncio.run(get_all(urls)))


async def get_all(urls, transport=None):
    async with httpx.AsyncClient(verify=False, transport=transport) as client:
        await asyncio.gather(*map(client.get, urls))


def all_at_once_floor(path, count):
    """The same app with no callsheet: a mock transport lets each request finish after the one that was sent next."""
    turns = []

    async def answer(request):
        turn = asyncio.Event()
        turns.append(turn)
        if len(turns) < count:
            await turn.wait()
        turns.pop()
        if turns:
            turns[-1].set()
        return httpx.Response(200)

    return cpu_seconds(lambda: asyncio.run(get_all(fresh_urls(count), httpx.MockTransport(answer))))


def without_collector(job):
    def run(path, count):
        gc.disable()
        try:
            return job(path, count)
        finally:
            gc.enable()

    return run


def recording_requests(path, count):
    with serving([b"{}"], stream=False) as url, httpx.Client(verify=False) as client:
        return seconds_in_block(path, "rerecord", lambda: [client.post(url, json={"n": n}) for n in range(count)])


def recording_a_chat(path, count):
    """Its peak memory. Each request repeats all the earlier messages."""
    messages = []
    with serving([b"{}"], stream=False) as url, httpx.Client(verify=False) as client:
        tracemalloc.start()
        with callsheet.use_cassette(path, "rerecord"):
            for number in range(count // 10):
                messages.append({"role": "user", "content": f"{number} " + "x" * 3000})
                client.post(f"{url}/chat/completions", json={"model": "m", "messages": messages})
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return peak


JOBS = {
    "CPU to replay 200 and 2,000 shuffled requests with a redacted key": shuffled_requests,
    "CPU to replay 200 and 2,000 requests that all overlap": all_at_once,
    "The same with the garbage collector off": without_collector(all_at_once),
    "The same requests with no callsheet, on a mock transport": all_at_once_floor,
    "Those with the garbage collector off": without_collector(all_at_once_floor),
    "CPU to record 200 and 2,000 requests": recording_requests,
    "Memory to record a Chat Completions chat of 20 and 200 turns": recording_a_chat,
}


def growth(job, path):
    def cost(count):
        path.unlink(missing_ok=True)  # Recording again would read it.
        gc.collect()
        return job(path, count)

    return statistics.median(cost(2000) / cost(200) for _ in range(7))


def main():
    print("| Cost | Growth |\n| --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for name, job in JOBS.items():
            print(f"| {name} | {growth(job, Path(folder, 'cassette.json')):.1f} |", flush=True)


if __name__ == "__main__":
    main()
