"""Every real conversation, served from loopback, recorded and replayed, comes back the same."""

import json
from urllib.parse import urlsplit

import httpx
import pytest
from loopback import Send, serving
from shared_data import conversations, needs_shared

from callsheet import use_cassette
from callsheet._rules.catalogue import RULES

pytestmark = needs_shared


def events_in(text):
    frames = []
    for frame in text.replace("\r\n", "\n").split("\n\n"):
        lines = [line.partition(":") for line in frame.split("\n") if line]
        frames.append([(name, parsed(value.removeprefix(" "))) for name, _, value in lines])
    return frames


def parsed(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


def differences(recorded, replayed, path=()):
    if isinstance(recorded, dict) and isinstance(replayed, dict) and recorded.keys() == replayed.keys():
        return [found for key in recorded for found in differences(recorded[key], replayed[key], (*path, key))]
    if isinstance(recorded, list | tuple) and type(recorded) is type(replayed) and len(recorded) == len(replayed):
        return [found for pair in zip(recorded, replayed, strict=True) for found in differences(*pair, path)]
    return [] if recorded == replayed and type(recorded) is type(replayed) else [(path, replayed)]


def is_private(path):
    return bool({"user", "safety_identifier", "prompt_cache_key", "metadata", "server_url", "headers"} & set(path))


@pytest.mark.parametrize("part", range(4))
@pytest.mark.slow
def test_real_traffic(tmp_path, part):
    def respond(received):
        exchange = pending.pop(0)
        if exchange["sse"] is not None:
            return Send(iter([exchange["sse"].encode()] if exchange["sse"] else []), exchange["status"])
        return Send(
            b"" if exchange["response"] is None else json.dumps(exchange["response"]).encode(), exchange["status"]
        )

    def send(exchange):
        url = urlsplit(exchange["url"])._replace(scheme="http", netloc=server.origin.removeprefix("http://")).geturl()
        reply = http.request(exchange["method"], url, json=exchange["request"])
        return reply.status_code, parsed(reply.text) if exchange["sse"] is None else events_in(reply.text)

    with serving(respond) as server, httpx.Client() as http:
        for number, conversation in enumerate(conversations()[part::4]):
            pending, runs = list(conversation["exchanges"]), []
            for mode in ("record", "replay"):
                with use_cassette(tmp_path / f"{number}.json", mode, allow=list(RULES)):
                    runs.append([send(exchange) for exchange in conversation["exchanges"]])
            changed = differences(*runs)
            unexpected = [path for path, value in changed if not (is_private(path) and "<redacted>" in value)]
            assert (unexpected, pending) == ([], []), conversation["path"]
