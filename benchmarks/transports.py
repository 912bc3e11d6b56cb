"""Replay over a WebSocket and through the loopback server, beside a bare loopback server that sends the same bytes.

Each floor's server runs in this process, as ours does, so both sides count a client and a server.
"""

import json
import os
import tempfile
import threading
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path

import websockets.sync.server
from workload import TOOLS, client_for, output_for, paired, replies, serving, tool_loop

import callsheet

SHAPES = ((5, 150), (50, 20))
"""Turns, and pairs of runs."""


def socket_loop(client, *, chains):
    items = [{"role": "user", "content": "Find everything about the late delivery."}]
    request = {"type": "response.create", "model": "gpt-5.5", "tools": TOOLS, "store": False}
    with client.responses.connect() as socket:
        while True:
            socket.send(request | {"input": items})
            response = next(event for event in socket if event.type == "response.completed").response
            if (call := response.output[-1]).type != "function_call":
                return
            if chains:
                items, request = [], request | {"previous_response_id": response.id}
            else:
                items += [item.to_dict() for item in response.output]
            items.append(output_for(call.call_id))


@contextmanager
def serving_sockets(bodies):
    events = [[frame.partition("\ndata: ")[2] for frame in body.decode().split("\n\n")[:-1]] for body in bodies]
    pending = cycle(events)

    def talk(peer):
        for _ in peer:
            for event in next(pending):
                peer.send(event)

    with websockets.sync.server.serve(talk, "127.0.0.1", 0, max_size=None, compression=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.socket.getsockname()[1]}/v1"


def compare(url, loop, pairs, *, serve):
    os.environ["OPENAI_BASE_URL"] = url
    client = client_for(url)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cassette.json")

        def replay():
            with callsheet.use_cassette(path, serve=serve):
                loop(client.with_options(base_url=os.environ["OPENAI_BASE_URL"]))

        with callsheet.use_cassette(path, "record"):
            loop(client)
        assert len(json.loads(path.read_bytes())["exchanges"]) > 1
        replay()
        return paired(replay, lambda: loop(client.with_options(base_url=url)), pairs)


def main():
    print("| Transport | Loop | Turns | Floor, ms | Ratio |\n" + "| --- " * 5 + "|")
    for turns, pairs in SHAPES:
        for chains in (True, False):
            for serve, name in ((False, "WebSocket"), (True, "WebSocket, through the server")):
                with serving_sockets(replies(turns, True)) as url:
                    ratio = compare(url, partial(socket_loop, chains=chains), pairs, serve=serve)
                kind = "chained" if chains else "resent"
                print(f"| {name} | {kind} | {turns} | {ratio.floor_seconds * 1e3:.0f} | {ratio} |")
        for stream in (False, True):
            with serving(replies(turns, stream), stream) as url:
                ratio = compare(url, partial(tool_loop, stream=stream), pairs, serve=True)
            kind = "streamed" if stream else "JSON"
            print(f"| HTTP, through the server | {kind} | {turns} | {ratio.floor_seconds * 1e3:.0f} | {ratio} |")


if __name__ == "__main__":
    main()
