"""The app whose run is in `v1.json`, a recording of llama.cpp with SmolLM2. Neither file may ever change."""

import json
from itertools import islice

import httpx
import openai
from loopback import DEAD_URL, TOOL


def run(origin):
    """Uses each kind of exchange that the format has, and gives what the app saw."""
    client = openai.OpenAI(base_url=f"{origin}/v1", api_key="unused", max_retries=0)
    request = {"model": "smollm2", "tools": [TOOL], "temperature": 0, "metadata": {"customer": "private"}}
    items = [{"role": "user", "content": "Where is order 서울-7?"}]
    first = client.responses.create(input=items, **request)
    [call] = first.output
    health = httpx.get(f"{origin}/health").text
    items += [
        {key: value for key, value in call.to_dict().items() if key != "status"},
        {"type": "function_call_output", "call_id": call.call_id, "output": json.dumps({"status": "shipped"})},
    ]
    events = [event.to_dict() for event in client.responses.create(input=items, stream=True, **request)]
    with client.responses.create(model="smollm2", input=items[:1], stream=True) as stream:
        begun = [event.type for event in islice(stream, 5)]
    refused = httpx.post(f"{origin}/upload", content=b"\xff\x00")
    failures = []
    for base_url in (f"{origin}/v1", DEAD_URL):
        try:
            client.with_options(base_url=base_url).responses.retrieve(first.id)
        except openai.APIError as error:
            failures.append(type(error).__name__)
    return [first.to_dict(), health, events, begun, refused.status_code, refused.text, failures]
