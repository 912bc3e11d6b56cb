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

REPEATS = 5
PLAIN_RUNS = 300


def plain_client(tool, arguments, echoed_tools):
    """Its model makes one call, and then answers. The API lists the request's tools in each response."""
    call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": tool}
    call["arguments"] = json.dumps(arguments)
    text = {"type": "output_text", "text": "Done.", "annotations": []}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [text]}
    response = {"id": "resp_1", "object": "response", "status": "completed", "tools": echoed_tools}
    calling, answering = (json.dumps(response | {"output": [item]}) for item in (call, message))

    def answer(request):
        body = answering if b"function_call_output" in request.content else calling
        return httpx2.Response(200, headers={"content-type": "application/json"}, content=body)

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


def report(name, app, tools, arguments):
    """The plain runs are timed before and after each search, so that a drift in the machine's speed hits both."""
    mocks = {
        "replies as the API's": plain_client(tools[0]["name"], arguments, tools),
        "bare replies": plain_client(tools[0]["name"], arguments, []),
    }
    simulated = client_for()

    def run_plainly(mock):
        for _ in range(PLAIN_RUNS):
            app(mocks[mock])

    ratios = {mock: [] for mock in mocks}
    for _ in range(REPEATS):
        before = {mock: cpu_seconds(partial(run_plainly, mock)) for mock in mocks}
        fuzzing = cpu_seconds(lambda: fuzz_loop(lambda: app(simulated)))
        for mock in mocks:
            after = cpu_seconds(partial(run_plainly, mock))
            one_run = (before[mock] + after) / (2 * PLAIN_RUNS)
            ratios[mock].append(fuzzing / one_run)
    for mock, own in ratios.items():
        print(f"{name}, {mock}: {statistics.median(own):.0f} plain runs ({min(own):.0f} to {max(own):.0f})")


if __name__ == "__main__":
    settings.register_profile("benchmark", settings.get_profile("default"), database=None)
    settings.load_profile("benchmark")
    report("the README's example", ask_for_an_order, [orders.LOOKUP_ORDER], {"order_id": "ORD-1042"})
    many = ManyTools(128)
    report("128 tools", many.run, many.tools, {"text": "a"})
    print(f"{len(many.called)} of the 128 tools were called")
