"""A weather assistant that streams its answer."""

import json
import os
from functools import cache

from openai import OpenAI

MODEL = "gpt-5.4-mini"  # One lookup and one sentence, many times a day: cost and speed matter most.
MAX_ROUNDS = 8

CELSIUS = {"tokyo": 18, "seoul": 12}

GET_WEATHER = {
    "type": "function",
    "name": "get_weather",
    "description": "Get the current temperature in a city.",
    "strict": True,
    "parameters": {
        "type": "object",
        "properties": {
            "location": {"type": "string", "description": "The city, such as Tokyo."},
            # Strict mode requires every property. An optional one allows null, in its enum too.
            "units": {
                "type": ["string", "null"],
                "enum": ["celsius", "fahrenheit", None],
                "description": "The scale that the user asked for, or null for Celsius.",
            },
        },
        "required": ["location", "units"],
        "additionalProperties": False,
    },
}


@cache
def client():
    return OpenAI(base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8080/v1"))


def get_weather(location, units):
    celsius = CELSIUS.get(location.partition(",")[0].strip().lower())
    if celsius is None:
        return {"error": "unknown city"}
    temperature = celsius * 9 / 5 + 32 if units == "fahrenheit" else celsius
    return {"location": location, "temperature": temperature, "units": units or "celsius"}


def ask(question, on_text=print):
    """Keeps the conversation here, and sends all of it in each request."""
    items = [{"role": "user", "content": question}]
    for round_number in range(1, MAX_ROUNDS + 1):
        response = stream_turn(round_number, on_text, input=items)
        if not (outputs := run_tools(response)):
            break
        items += [*response.output, *outputs]
    return response.output_text


def ask_chained(question, on_text=print):
    """Leaves the conversation on the server, and sends only the outputs."""
    request = {"input": question}
    for round_number in range(1, MAX_ROUNDS + 1):
        response = stream_turn(round_number, on_text, **request)
        if not (outputs := run_tools(response)):
            break
        request = {"input": outputs, "previous_response_id": response.id}
    return response.output_text


def stream_turn(round_number, on_text, **request):
    tool_choice = "auto" if round_number < MAX_ROUNDS else "none"
    events = client().responses.create(
        model=MODEL, tools=[GET_WEATHER], tool_choice=tool_choice, stream=True, **request
    )
    with events:
        for event in events:
            if event.type == "response.output_text.delta":
                on_text(event.delta)
            elif event.type == "response.completed":
                return event.response
    raise RuntimeError("the model did not finish its response")


def run_tools(response):
    return [
        {
            "type": "function_call_output",
            "call_id": item.call_id,
            "output": json.dumps(get_weather(**json.loads(item.arguments))),
        }
        for item in response.output
        if item.type == "function_call"
    ]
