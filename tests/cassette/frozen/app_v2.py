"""The app whose run is in `v2.json`, a recording of llama.cpp with SmolLM2. Neither file may ever change."""

import asyncio
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import openai


def run(origin):
    """Uses all that format 2 adds, and gives what the app saw."""
    return [*asyncio.run(side_by_side(origin)), through_own_app(origin), refused()]


async def side_by_side(origin):
    """The model is slower than its server's health check, and slower than a tenth of a second."""
    async with httpx.AsyncClient(base_url=origin, timeout=300) as client:
        request = {"model": "smollm2", "input": "Name one river.", "temperature": 0, "max_output_tokens": 16}
        tasks = [
            asyncio.create_task(each) for each in (client.post("/v1/responses", json=request), client.get("/health"))
        ]
        finished = [(await task).url.path for task in asyncio.as_completed(tasks)]
        try:
            await asyncio.wait_for(client.post("/v1/responses", json=request | {"input": "Name one lake."}), 0.1)
        except TimeoutError:
            finished.append("gave up")
        return finished


def through_own_app(origin):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = client.responses.create(model="smollm2", input="What is the capital of Korea?", temperature=0)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(reply.output_text.encode())

        def log_message(self, *args):
            pass

    client = openai.OpenAI(base_url=f"{origin}/v1", api_key="unused", max_retries=0)
    with HTTPServer(("127.0.0.1", 0), Handler) as site:
        threading.Thread(target=site.handle_request, daemon=True).start()
        return httpx.get(f"http://127.0.0.1:{site.server_port}/ask", timeout=300).text


def refused():
    try:
        urllib.request.urlopen("http://127.0.0.1:9/")
    except urllib.error.URLError as error:
        return repr(error)
