"""How the cost of other HTTP, and of recording, grows when there is ten times as much. Linear is about ten."""

import asyncio
import json
import random
import tempfile
import time
import tracemalloc
from pathlib import Path

import httpx
import requests
from workload import serving

import callsheet

KEY = "Vq7Lm2Xc9Rt4Bn6Kd1Ws"
NOWHERE = "http://127.0.0.1:9"


def write_cassette(path, count, **more):
    exchanges = [
        {"exchange": number, "method": "GET", "url": f"{NOWHERE}/{number}?api_key=<redacted>", "status": 200}
        for number in range(1, count + 1)
    ]
    path.write_text(json.dumps({"callsheet": 2, "recorded_at": "2026-01-01T00:00:00Z", "exchanges": exchanges, **more}))
    return [f"{NOWHERE}/{number}?api_key={KEY}" for number in range(1, count + 1)]


def cpu_seconds(path, mode, app):
    started = time.process_time()
    with callsheet.use_cassette(path, mode):
        app()
    return time.process_time() - started


def shuffled_requests(path, count):
    urls = write_cassette(path, count)
    random.Random(1).shuffle(urls)
    with requests.Session() as session:
        return cpu_seconds(path, "replay", lambda: [session.get(url) for url in urls])


def all_at_once(path, count):
    """The first to be sent is the last to finish."""
    urls = write_cassette(path, count, order=[*range(1, count + 1), *range(-count, 0)])

    async def app():
        async with httpx.AsyncClient(verify=False) as client:
            await asyncio.gather(*map(client.get, urls))

    return cpu_seconds(path, "replay", lambda: asyncio.run(app()))


def recording_requests(path, count):
    with serving([b"{}"], stream=False) as url, httpx.Client(verify=False) as client:
        return cpu_seconds(path, "rerecord", lambda: [client.post(url, json={"n": n}) for n in range(count)])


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


def main():
    jobs = {
        "CPU to replay 200 and 2,000 shuffled requests with a redacted key": shuffled_requests,
        "CPU to replay 200 and 2,000 requests that all overlap": all_at_once,
        "CPU to record 200 and 2,000 requests": recording_requests,
        "Memory to record a Chat Completions chat of 20 and 200 turns": recording_a_chat,
    }
    print("| Cost | Growth |\n| --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for name, job in jobs.items():
            path = Path(folder, f"{job.__name__}.json")
            small, large = (min(job(path, count) for _ in range(3)) for count in (200, 2000))
            print(f"| {name} | {large / small:.1f} |", flush=True)


if __name__ == "__main__":
    main()
