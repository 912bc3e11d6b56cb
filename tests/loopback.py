"""A scriptable HTTP server on loopback, and the made-up model that most tests put behind it."""

import json
import ssl
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

KEY = "sk-test-0123456789abcdef"
DEAD_URL = "http://127.0.0.1:9/v1"  # Nothing listens on the discard port.

TOOL = {
    "type": "function",
    "name": "lookup",
    "description": "Find the status of an order.",
    "strict": True,
    "parameters": {
        "type": "object",
        "properties": {"order": {"type": "string", "description": "As printed on the receipt."}},
        "required": ["order"],
        "additionalProperties": False,
    },
}


@dataclass
class Received:
    method: str
    path: str
    headers: dict
    content: bytes

    @property
    def body(self):
        return json.loads(self.content)


@dataclass
class Send:
    """`content` is a JSON value, bytes, or an iterator of bytes to stream. `cut` drops the connection at its end."""

    content: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: bool = False
    reason: str | None = None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _answer(self):
        content = self._read_content()
        received = Received(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, content)
        self.server.received.append(received)
        send = self.server.respond(received)
        if send is None:
            self.close_connection = True
            return
        send = send if isinstance(send, Send) else Send(send)
        content = json.dumps(send.content).encode() if isinstance(send.content, dict | list) else send.content
        if isinstance(content, bytes):
            headers = {"content-type": "application/json", "content-length": len(content)}
        else:
            headers = {"content-type": "text/event-stream; charset=utf-8", "transfer-encoding": "chunked"}
        self.send_response(send.status, send.reason)
        for name, value in (headers | send.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if isinstance(content, bytes):
            self.wfile.write(b"" if self.command == "HEAD" else content)
            self.close_connection |= send.cut
            return
        for chunk in content:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.close_connection = send.cut
        self.wfile.write(b"" if send.cut else b"0\r\n\r\n")

    def _read_content(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        content = b""
        while size := int(self.rfile.readline(), 16):
            content += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return content

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = _answer

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *args):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    daemon_threads = True
    connections = 0
    _tls = None

    def use_tls(self, authority):
        """Serve HTTPS from now on, with a certificate from a `trustme.CA`."""
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(self._tls)
        self.origin, self.url = (address.replace("http:", "https:") for address in (self.origin, self.url))

    def get_request(self):
        connection, address = super().get_request()
        self.connections += 1
        return self._tls.wrap_socket(connection, server_side=True) if self._tls else connection, address


@contextmanager
def serving(respond):
    """Yields a server with `.url`, `.origin`, `.received`, and a `.respond` that can be replaced."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.respond, server.received = respond, []
        server.origin = f"http://127.0.0.1:{server.server_port}"
        server.url = f"{server.origin}/v1"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def message(text, item_id="msg_1"):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": item_id, "role": "assistant", "status": "completed", "content": content}


def call(number, order="A"):
    item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "status": "completed"}
    return item | {"name": "lookup", "arguments": json.dumps({"order": order}, ensure_ascii=False)}


def response(number, output, request=None):
    echoed = {key: value for key, value in (request or {}).items() if key in ("tools", "metadata", "user")}
    return {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "model": "made-up-1",
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10},
        **echoed,
    }


def events(body):
    """The events of a stream that ends in `body`."""
    rows = [{"type": "response.created", "response": body | {"status": "in_progress", "output": [], "usage": None}}]
    for index, item in enumerate(body["output"]):
        place = {"item_id": item["id"], "output_index": index}
        blank = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        rows.append({"type": "response.output_item.added", "output_index": index, "item": item | blank})
        if item["type"] == "message":
            place["content_index"], part = 0, item["content"][0]
            rows.append({"type": "response.content_part.added", **place, "part": part | {"text": ""}})
            rows += [{"type": "response.output_text.delta", **place, "delta": d} for d in _pieces(part["text"])]
            rows.append({"type": "response.output_text.done", **place, "text": part["text"]})
            rows.append({"type": "response.content_part.done", **place, "part": part})
        elif item["type"] == "function_call":
            kind = "response.function_call_arguments"
            rows += [{"type": f"{kind}.delta", **place, "delta": piece} for piece in _pieces(item["arguments"])]
            rows.append({"type": f"{kind}.done", **place, "arguments": item["arguments"]})
        rows.append({"type": "response.output_item.done", "output_index": index, "item": item})
    rows.append({"type": "response.completed", "response": body})
    return [row | {"sequence_number": number} for number, row in enumerate(rows)]


def _pieces(text):
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def frames(rows):
    return (f"event: {row['type']}\ndata: {json.dumps(row)}\n\n".encode() for row in rows)


def model(rounds=1):
    """Calls `lookup` with the question, `rounds` times, and then answers with the last output."""
    numbers = count(1)

    def respond(received):
        request, number = received.body, next(numbers)
        items = request["input"] if isinstance(request["input"], list) else [{"content": request["input"]}]
        outputs = [item["output"] for item in items if item.get("type") == "function_call_output"]
        if request.get("tools") and len(outputs) < rounds:
            output = [call(number, items[0]["content"])]
        else:
            output = [message(f"Answer: {outputs[-1] if outputs else items[0]['content']}", f"msg_{number}")]
        body = response(number, output, request)
        return Send(frames(events(body)) if request.get("stream") else body, headers={"x-request-id": f"req_{number}"})

    return respond


def status_of(order):
    return json.dumps({"order": order, "status": "shipped"}, ensure_ascii=False)


def outputs_for(output, handler=status_of):
    return [
        {"type": "function_call_output", "call_id": item.call_id, "output": handler(**json.loads(item.arguments))}
        for item in output
        if item.type == "function_call"
    ]


def loop(client, question="A", handler=status_of, **request):
    """A sound tool loop."""
    request = {"model": "gpt-5.5", "tools": [TOOL], **request}
    items = [{"role": "user", "content": question}]
    while True:
        reply = client.responses.create(input=items, **request)
        reply = list(reply)[-1].response if request.get("stream") else reply
        if not (outputs := outputs_for(reply.output, handler)):
            return reply.output_text
        items += [*reply.output, *outputs]


async def async_loop(client, question="A", **request):
    items = [{"role": "user", "content": question}]
    while True:
        reply = await client.responses.create(model="gpt-5.5", tools=[TOOL], input=items, **request)
        reply = [event async for event in reply][-1].response if request.get("stream") else reply
        if not (outputs := outputs_for(reply.output)):
            return reply.output_text
        items += [*reply.output, *outputs]
