"""A scriptable WebSocket server on loopback, and tool loops in WebSocket mode."""

import json
import threading
from contextlib import contextmanager, suppress
from itertools import count

import openai
import pytest
import websockets.sync.server
from loopback import DEAD_URL, KEY, TOOL, call, events, message, outputs_for, response
from openai.resources.responses import Responses
from websockets.exceptions import ConnectionClosed

needs_socket_mode = pytest.mark.skipif(not hasattr(Responses, "connect"), reason="this openai has no WebSocket mode")

ENDINGS = ("response.completed", "response.incomplete", "response.failed", "error")


@contextmanager
def serving_sockets(talk, **options):
    """`talk(peer)` holds each conversation. Yields a server with `.url`, `.handshakes` and a `.talk` to replace."""

    def handle(peer):
        server.handshakes.append(peer.request)
        with suppress(ConnectionClosed):
            server.talk(peer)

    with websockets.sync.server.serve(handle, "127.0.0.1", 0, close_timeout=0.2, **options) as server:
        server.talk, server.handshakes = talk, []
        server.url = f"http://127.0.0.1:{server.socket.getsockname()[1]}/v1"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server


def send_all(peer, rows, lane=None):
    for row in rows:
        peer.send(json.dumps(row | {"stream_id": lane} if lane else row))


def socket_model():
    """Calls `lookup` with the question, and then answers with the output."""
    numbers = count(1)

    def talk(peer):
        for text in peer:
            request, number = json.loads(text), next(numbers)
            last = request["input"][-1]
            if "output" in last:
                output = [message(f"Answer: {last['output']}", f"msg_{number}")]
            else:
                output = [call(number, last["content"])]
            send_all(peer, events(response(number, output)), request.get("stream_id"))

    return talk


def sdk(url=DEAD_URL):
    return openai.OpenAI(base_url=url, api_key=KEY)


def create(items, **fields):
    return {"type": "response.create", "model": "gpt-5.5", "tools": [TOOL], "input": items, **fields}


def question(text="A"):
    return [{"role": "user", "content": text}]


def ending_on(socket):
    while (event := socket.recv()).type not in ENDINGS:
        pass
    return event


def respond(socket, items, **fields):
    socket.send(create(items, **fields))
    event = ending_on(socket)
    if event.type != "response.completed":
        raise RuntimeError(f"the model failed: {event.type}")
    return event.response


def chained_loop(client, text="A", answered=slice(None), **fields):
    """Sound, unless `answered` leaves some calls out. It stores nothing."""
    with client.responses.connect() as socket:
        reply = respond(socket, question(text), store=False, **fields)
        for _ in range(20):
            if not (outputs := outputs_for(reply.output)):
                return reply.output_text
            reply = respond(socket, outputs[answered], store=False, previous_response_id=reply.id, **fields)
    raise RuntimeError("too many rounds")


async def async_chained_loop(url=DEAD_URL, text="A"):
    items, fields = question(text), {}
    async with openai.AsyncOpenAI(base_url=url, api_key=KEY).responses.connect() as socket:
        while True:
            await socket.send(create(items, store=False, **fields))
            async for event in socket:
                if event.type in ENDINGS:
                    break
            if not (items := outputs_for(event.response.output)):
                return event.response.output_text
            fields = {"previous_response_id": event.response.id}
