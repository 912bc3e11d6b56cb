"""The tool loop that the benchmarks run, and the made-up replies that drive it."""

import json
import random
import statistics
import string
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import httpx2
from openai import OpenAI

TOOLS = [
    {
        "type": "function",
        "name": f"search_{topic}",
        "description": f"Search the company's {topic} and list the best matches, each with an id and a title.",
        "strict": True,
        "parameters": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "A few keywords."},
                "limit": {"type": "integer", "description": "How many matches to list."},
            },
            "required": ["query", "limit"],
            "additionalProperties": False,
        },
    }
    for topic in ("orders", "invoices", "tickets", "contacts", "files", "events", "products", "notes")
]


def tool_loop(client, stream, tools=TOOLS):
    """Carries plain dicts forward."""
    items = [{"role": "user", "content": "Find everything about the late delivery."}]
    while True:
        response = client.responses.create(model="gpt-5.5", input=items, tools=tools, store=False, stream=stream)
        if stream:
            *_, last = response
            response = last.response
        items += [item.to_dict() for item in response.output]
        if (call := response.output[-1]).type != "function_call":
            return len(items)
        items.append(output_for(call.call_id))


def plain_loop(http_client, url, stream):
    """The same requests without the SDK, whose own cost grows with the square of the turns."""
    items = [{"role": "user", "content": "Find everything about the late delivery."}]
    while True:
        request = {"model": "gpt-5.5", "input": items, "tools": TOOLS, "store": False, "stream": stream}
        reply = http_client.post(f"{url}/responses", json=request)
        response = json.loads(reply.text.rpartition("\ndata: ")[2])["response"] if stream else reply.json()
        items += response["output"]
        if (call := response["output"][-1])["type"] != "function_call":
            return len(items)
        items.append(output_for(call["call_id"]))


def output_for(call_id):
    output = json.dumps({"call": call_id, "matches": ""})
    output = output[:-2] + "x" * (300 - len(output)) + output[-2:]
    return {"type": "function_call_output", "call_id": call_id, "output": output}


def client_for(url="http://127.0.0.1:9/v1", **options):
    return OpenAI(base_url=url, api_key="unused", **options)


class Floor:
    """The SDK over a bare mock transport, which hands out ready bytes."""

    def __init__(self, replies, stream, tools=TOOLS):
        self._replies, self._stream, self._tools = replies, stream, tools
        self._client = client_for(http_client=httpx2.Client(transport=httpx2.MockTransport(self._answer)))

    def _answer(self, request):
        return httpx2.Response(200, headers={"content-type": content_type(self._stream)}, content=next(self._pending))

    def __call__(self):
        self._pending = iter(self._replies)
        return tool_loop(self._client, self._stream, self._tools)


def content_type(stream):
    return "text/event-stream; charset=utf-8" if stream else "application/json"


def cpu_seconds(run):
    started = time.process_time()
    run()
    return time.process_time() - started


class Paired(NamedTuple):
    """A run's CPU time over its floor's: the quartiles of that ratio, and the floor's own median."""

    low: float
    median: float
    high: float
    floor_seconds: float

    def __str__(self):
        return f"{self.median:.2f} ({self.low:.2f}, {self.high:.2f})"


def paired(run, floor, pairs, timed=cpu_seconds):
    """Times the two side by side, again and again, so that a drift in the machine's speed hits both.

    Each goes first equally often. In a fixed rhythm, the garbage collector can fall into step and always hit one.
    """
    orders = [(floor, run) if number % 2 else (run, floor) for number in range(pairs)]
    random.Random(0).shuffle(orders)
    times = []
    for order in orders:
        seconds = {each: timed(each) for each in order}
        times.append((seconds[run], seconds[floor]))
    ratios = [own / least for own, least in times]
    return Paired(*statistics.quantiles(ratios, method="inclusive"), statistics.median(least for _, least in times))


def replies(turns, stream, change=lambda number, body: body):
    """The bodies of `turns` responses, with the fields and the lengths of id that the API gives."""
    rng = random.Random(turns)
    bodies = [change(number, _response(rng, number, last=number == turns - 1)) for number in range(turns)]
    return [sse(_events(rng, body)) if stream else json.dumps(body, indent=2).encode() for body in bodies]


def sse(events):
    frames = (f"event: {event['type']}\ndata: {json.dumps(event, separators=(',', ':'))}\n\n" for event in events)
    return "".join(frames).encode()


def _noise(rng, length, alphabet=string.ascii_letters + string.digits):
    return "".join(rng.choices(alphabet, k=length))


def _response(rng, number, last):
    def new_id(prefix):
        return f"{prefix}_{_noise(rng, 50, '0123456789abcdef')}"

    reasoning = {"id": new_id("rs"), "type": "reasoning", "encrypted_content": _noise(rng, 1200), "summary": []}
    if last:
        content = [{"type": "output_text", "annotations": [], "logprobs": [], "text": "It was held at customs."}]
        item = {"id": new_id("msg"), "type": "message", "status": "completed", "content": content, "role": "assistant"}
    else:
        item = {"id": new_id("fc"), "type": "function_call", "status": "completed"}
        item["arguments"] = json.dumps({"query": f"late delivery {number}", "limit": 5}, separators=(",", ":"))
        item |= {"call_id": f"call_{_noise(rng, 24)}", "name": TOOLS[number % len(TOOLS)]["name"]}
    unset = "error incomplete_details instructions max_output_tokens max_tool_calls previous_response_id user"
    return {
        "id": new_id("resp"),
        "object": "response",
        "created_at": 1_790_000_000 + 3 * number,
        "status": "completed",
        "background": False,
        "completed_at": 1_790_000_002 + 3 * number,
        **dict.fromkeys(unset.split()),
        "model": "gpt-5.5-2026-04-23",
        "output": [reasoning, item],
        "parallel_tool_calls": True,
        "reasoning": {"effort": "medium", "summary": None},
        "store": False,
        "temperature": 1.0,
        "text": {"format": {"type": "text"}, "verbosity": "medium"},
        "tool_choice": "auto",
        "tools": TOOLS,
        "top_p": 1.0,
        "truncation": "disabled",
        "usage": {
            "input_tokens": 500 + 200 * number,
            "input_tokens_details": {"cached_tokens": 200 * number},
            "output_tokens": 90,
            "output_tokens_details": {"reasoning_tokens": 64},
            "total_tokens": 590 + 200 * number,
        },
        "metadata": {},
    }


def _events(rng, body):
    reasoning, item = body["output"]
    begun = body | {"status": "in_progress", "completed_at": None, "output": [], "usage": None}
    rows = [(kind, {"response": begun}) for kind in ("created", "in_progress")]
    for kind in ("added", "done"):  # The API encrypts afresh for each event.
        afresh = reasoning | {"encrypted_content": _noise(rng, 1200)}
        rows.append((f"output_item.{kind}", {"output_index": 0, "item": afresh}))
    place = {"item_id": item["id"], "output_index": 1}
    if item["type"] == "message":
        kind, key, text, blank = "output_text", "text", item["content"][0]["text"], {"content": []}
        place |= {"content_index": 0, "logprobs": []}
    else:
        kind, key, text, blank = "function_call_arguments", "arguments", item["arguments"], {"arguments": ""}
    rows.append(("output_item.added", {"output_index": 1, "item": item | blank | {"status": "in_progress"}}))
    for start in range(0, len(text), 4):
        rows.append((f"{kind}.delta", place | {"delta": text[start : start + 4], "obfuscation": _noise(rng, 12)}))
    rows += [(f"{kind}.done", place | {key: text}), ("output_item.done", {"output_index": 1, "item": item})]
    rows.append(("completed", {"response": body}))
    return [{"type": f"response.{kind}", "sequence_number": n, **fields} for n, (kind, fields) in enumerate(rows)]


@contextmanager
def serving(bodies, stream):
    """A server on loopback that gives `bodies` in order, again and again. Yields its base URL."""
    served = 0

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            nonlocal served
            self.rfile.read(int(self.headers["content-length"]))
            body, served = bodies[served % len(bodies)], served + 1
            self.send_response(200)
            self.send_header("content-type", content_type(stream))
            self.send_header("content-length", str(len(body)))
            self.send_header("x-request-id", f"req_{served:032x}")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
