"""What a default `fuzz_loop` costs, in plain runs of the same app. Each plain run makes two requests to a mock."""

import json
import os
import statistics
import sys
from functools import partial
from pathlib import Path

import httpx2
from hypothesis import settings
from workload import client_for, cpu_seconds

from callsheet import fuzz_loop

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))
os.environ["OPENAI_BASE_URL"] = "http://127.0.0.1:9/v1"
os.environ["OPENAI_API_KEY"] = "unused"

import orders

REPEATS = 3
PLAIN_RUNS = 30


def plain_client(tool, arguments):
    """Its model makes one call, and then answers."""
    call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": tool}
    call["arguments"] = json.dumps(arguments)
    text = {"type": "output_text", "text": "Done.", "annotations": []}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [text]}

    def answer(request):
        item = message if b"function_call_output" in request.content else call
        return httpx2.Response(
            200, json={"id": "resp_1", "object": "response", "status": "completed", "output": [item]}
        )

    return client_for(http_client=httpx2.Client(transport=httpx2.MockTransport(answer)))


class ManyTools:
    def __init__(self, count):
        self.called = set()
        schema = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
        schema["additionalProperties"] = False
        self.handlers = {f"tool_{number}": self._handler(f"tool_{number}") for number in range(count)}
        self.tools = [
            {"type": "function", "name": name, "description": "Notes a text.", "strict": True, "parameters": schema}
            for name in self.handlers
        ]

    def _handler(self, name):
        def handler(text):
            self.called.add(name)
            return {"noted": len(text)}

        return handler

    def run(self, client):
        items = [{"role": "user", "content": "Please help."}]
        while True:
            response = client.responses.create(model="gpt-5.5", input=items, tools=self.tools)
            items += response.output
            calls = [item for item in response.output if item.type == "function_call"]
            if not calls:
                return response.output_text
            for call in calls:
                result = self.handlers[call.name](**json.loads(call.arguments))
                items.append({"type": "function_call_output", "call_id": call.call_id, "output": json.dumps(result)})


def ask_for_an_order(client):
    orders.client = lambda: client
    return orders.ask("Where is ORD-1042?")


def report(name, app, plain):
    """The plain run is timed before and after each search, so that a drift in the machine's speed hits both."""

    def plain_seconds():
        return [cpu_seconds(partial(app, plain)) for _ in range(PLAIN_RUNS)]

    simulated = client_for()
    ratios = []
    for _ in range(REPEATS):
        before = plain_seconds()
        fuzzing = cpu_seconds(lambda: fuzz_loop(lambda: app(simulated)))
        ratios.append(fuzzing / statistics.median(before + plain_seconds()))
    print(f"{name}: {statistics.median(ratios):.0f} plain runs ({min(ratios):.0f} to {max(ratios):.0f})")


if __name__ == "__main__":
    settings.register_profile("benchmark", settings.get_profile("default"), database=None)
    settings.load_profile("benchmark")
    report("the README's example", ask_for_an_order, plain_client("lookup_order", {"order_id": "ORD-1042"}))
    many = ManyTools(128)
    report("128 tools", many.run, plain_client("tool_0", {"text": "a"}))
    print(f"{len(many.called)} of the 128 tools were called")
