"""LiteLLM, which has no loop of its own: its Responses functions, and its bridge from Chat Completions."""

import json

import litellm
from battery import QUESTION, Battery

ROUNDS = 10
PARAMETERS = {
    "type": "object",
    "properties": {"order_id": {"type": "string", "description": "As printed on the receipt."}},
    "required": ["order_id"],
    "additionalProperties": False,
}


def declared(handler):
    return {"name": handler.__name__, "description": handler.__doc__, "parameters": PARAMETERS, "strict": True}


def result_of(call, handler):
    return handler(**json.loads(call.arguments)) if call.name == handler.__name__ else "There is no such tool."


def request(url, handler, items):
    tools = [{"type": "function", **declared(handler)}]
    return {"model": "openai/gpt-5.5", "api_base": url, "tools": tools, "input": items}


def next_items(response, handler):
    """What the next request adds, or nothing if the run is over."""
    calls = [item for item in response.output if item.type == "function_call"]
    if response.status != "completed" or not calls:
        return []
    outputs = [
        {"type": "function_call_output", "call_id": call.call_id, "output": result_of(call, handler)} for call in calls
    ]
    return [*response.output, *outputs]


def read_to_its_end(**options):
    for event in litellm.responses(**options, stream=True):
        if event.type in ("response.completed", "response.incomplete", "response.failed"):
            return event.response
    raise ConnectionError("The stream ended early.")


def blocking(url, handler, respond=litellm.responses):
    def app():
        items = [{"role": "user", "content": QUESTION}]
        for _ in range(ROUNDS):
            response = respond(**request(url, handler, items))
            if not (more := next_items(response, handler)):
                return response.output_text
            items += more
        return None

    return app


def awaited(url, handler):
    async def app():
        items = [{"role": "user", "content": QUESTION}]
        for _ in range(ROUNDS):
            response = await litellm.aresponses(**request(url, handler, items))
            if not (more := next_items(response, handler)):
                return response.output_text
            items += more
        return None

    return app


def streamed(url, handler):
    return blocking(url, handler, read_to_its_end)


def complete(url, handler, messages):
    tools = [{"type": "function", "function": declared(handler)}]
    for _ in range(ROUNDS):
        choice = litellm.completion(
            model="openai/responses/gpt-5.5", api_base=url, tools=tools, messages=messages
        ).choices[0]
        if choice.finish_reason not in ("stop", "tool_calls"):
            return None
        calls = choice.message.tool_calls or []
        outputs = [
            {"role": "tool", "tool_call_id": call.id, "content": result_of(call.function, handler)} for call in calls
        ]
        messages += [choice.message, *outputs]
        if not calls:
            return choice.message.content
    return None


def bridged(url, handler):
    return lambda: complete(url, handler, [{"role": "user", "content": QUESTION}])


def with_its_messages(url, handler):
    def start():
        messages = []

        def send(text):
            messages.append({"role": "user", "content": text})
            return complete(url, handler, messages)

        return send

    return start


class TestLiteLlm(Battery):
    page = "litellm.md"
    forms = {"sync": blocking, "async": awaited, "streamed": streamed, "bridge": bridged}
    chats = {"bridge": with_its_messages}
    findings = {(test, "bridge"): ["unpaired-reasoning"] for test in ("loop", "faults", "conversation")}
    hides_errors = False

    @staticmethod
    def tool(handler):
        return handler
