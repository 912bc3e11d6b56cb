"""A secret goes however a stream cuts and frames it, and the rest of the stream stays."""

import json
import random
from itertools import pairwise

import httpx
import pytest
from loopback import Send, events, message, response
from redacting import SECRET, record_and_replay

from callsheet._exchange import RawExchange, Reply, Request
from callsheet._redaction.redactor import Redactor

PIECES = ["Use ", f"key {SECRET[:7]}", SECRET[7:15], f"{SECRET[15:]} now", ", please."]
CLEANED = ["Use ", "key <redacted>", "", " now", ", please."]


def data_lines(event):
    return "".join(f"data: {line}\n" for line in json.dumps(event, indent=1).split("\n"))


FRAMINGS = {
    "id and retry": lambda event: f"id: 7\ndata: {json.dumps(event)}\nretry: 50\n\n",
    "comment": lambda event: f": ping\n\n: ping\ndata:{json.dumps(event)}\n\n",
    "many lines": lambda event: f"id: 7\n{data_lines(event)}\n",
    "CRLF": lambda event: f"id: 7\n{data_lines(event)}\n".replace("\n", "\r\n"),
    "CR": lambda event: f"id: 7\rdata: {json.dumps(event)}\r\r",
}


@pytest.fixture(autouse=True)
def known_secret(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)


def streaming(text):
    return lambda received: Send(iter([text.encode()]))


@pytest.mark.slow
@pytest.mark.parametrize("framing", FRAMINGS)
def test_responses(cassette, server, client, framing):
    server.respond = streaming("".join(map(FRAMINGS[framing], events(response(1, [message("".join(PIECES))])))))

    def app():
        with client.responses.with_streaming_response.create(model="m", input="Hi", stream=True) as reply:
            wire = reply.read().decode()
        stream = client.responses.create(model="m", input="Hi", stream=True)
        return wire.count("id: 7"), "".join(event.delta for event in stream if event.type.endswith(".delta"))

    live, replayed = record_and_replay(cassette, app)
    assert replayed == (live[0], "".join(CLEANED))
    assert SECRET[:7] not in cassette.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("framing", FRAMINGS)
def test_the_interleaved_calls_of_a_chat(cassette, server, client, framing):
    chunks = []
    for number, piece in enumerate(PIECES[1:]):
        kind = {} if number else {"type": "function"}
        for index, text in enumerate([piece, "other"]):
            part = {"index": index, **kind, "function": {"arguments": text}}
            chunks.append({"choices": [{"index": 0, "delta": {"tool_calls": [part]}}]})
    server.respond = streaming("".join(map(FRAMINGS[framing], chunks)) + "data: [DONE]\n\n")

    def app():
        stream = client.chat.completions.create(model="m", messages=[], stream=True)
        return [chunk.choices[0].delta.tool_calls[0].function.arguments for chunk in stream]

    _, replayed = record_and_replay(cassette, app)
    assert (replayed[::2], replayed[1::2]) == (CLEANED[1:], ["other"] * 4)


OTHER_STREAMS = {
    "completions": lambda piece: f"data: {json.dumps({'choices': [{'text': piece}]})}\n\n",
    "any field": lambda piece: f"event: more\r\ndata: {json.dumps({'chunk': piece})}\r\n\r\n",
    "plain data": lambda piece: f"data: {piece}\n\n",
    "quoted data": lambda piece: f"data: {json.dumps(piece)}\n\n",
    "JSON lines": lambda piece: json.dumps({"message": {"content": piece}}) + "\n",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OTHER_STREAMS)
def test_other_streams(cassette, server, name):
    server.respond = streaming("".join(map(OTHER_STREAMS[name], PIECES)))
    _, replayed = record_and_replay(cassette, lambda: httpx.get(server.origin).text)
    assert replayed == "".join(map(OTHER_STREAMS[name], CLEANED))


@pytest.mark.parametrize("stream", [False, True])
def test_log_probabilities_spell_no_secret(cassette, server, client, stream):
    def choice(field, pieces):
        tokens = [{"token": piece, "logprob": -1, "top_logprobs": []} for piece in pieces]
        return {"choices": [{"index": 0, field: {"content": "".join(pieces)}, "logprobs": {"content": tokens}}]}

    chunks = "".join(f"data: {json.dumps(choice('delta', [piece]))}\n\n" for piece in PIECES)
    server.respond = streaming(chunks) if stream else lambda received: choice("message", PIECES)
    record_and_replay(cassette, lambda: list(client.chat.completions.create(model="m", messages=[], stream=stream)))
    assert SECRET[7:15] not in cassette.read_text()


@pytest.mark.parametrize("seed", range(3))
def test_any_cut_gives_the_text_that_the_whole_would(seed):
    rng = random.Random(seed)
    words = [SECRET, "é\n", " and ", "<redacted>", " ftp://kim:hunter@a.invalid ", '"', "집"]
    for _ in range(100):
        text = "".join(rng.choices(words, k=6))
        cuts = [0, *sorted(rng.choices(range(len(text)), k=rng.randrange(12))), len(text)]
        body = "".join(f"data: {json.dumps({'delta': text[start:end]})}\n\n" for start, end in pairwise(cuts))
        exchange = RawExchange(Request("GET", "http://a.invalid"), Reply(200, raw=body.encode()))
        [cleaned] = Redactor().exchanges([exchange])
        frames = cleaned.reply.raw.decode().split("\n\n")[:-1]
        joined = "".join(json.loads(frame.removeprefix("data: "))["delta"] for frame in frames)
        assert joined == text.replace(SECRET, "<redacted>").replace("hunter", "<redacted>")
