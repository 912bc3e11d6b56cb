"""Small apps whose handlers the fuzzers must find and trace."""

import inspect
import json
import linecache
import zlib

from loopback import DEAD_URL, KEY
from openai import AsyncOpenAI, OpenAI

from callsheet import fuzz_handler, fuzz_loop

client = OpenAI(base_url=DEAD_URL, api_key=KEY, max_retries=0)
async_client = AsyncOpenAI(base_url=DEAD_URL, api_key=KEY, max_retries=0)

_TYPES = {str: "string", int: "integer", float: "number"}


class Planted(Exception):
    """The bug behind a check."""


def hidden(prefix):
    """A value that is in no source, prompt or visible data, so that only a comparison can give it away."""
    return f"{prefix}-{zlib.crc32(prefix.encode()) % 90000 + 10000}"


def hidden_number(prefix):
    return zlib.crc32(prefix.encode()) % 90000 + 10000


def never():
    return False


def tool(name, **arguments):
    properties = {argument: {"type": _TYPES[kind]} for argument, kind in arguments.items()}
    schema = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
    return {"type": "function", "name": name, "description": "", "parameters": schema, "strict": True}


def tool_for(function):
    """Its parameters are texts, unless they are annotated."""
    parameters = inspect.signature(function).parameters
    return tool(function.__name__, **{name: function.__annotations__.get(name, str) for name in parameters})


def calls_of(response):
    return [item for item in response.output if item.type == "function_call"]


def request_after(response, results):
    outputs = [
        {"type": "function_call_output", "call_id": call.call_id, "output": json.dumps(result)}
        for call, result in zip(calls_of(response), results, strict=True)
    ]
    return {"input": outputs, "previous_response_id": response.id}


def ask(tools, dispatch, each=map, **options):
    """`dispatch` is given a tool's name and its arguments."""
    request = {"input": "Hello"}
    while True:
        response = client.responses.create(model="gpt-5.5", tools=tools, **request, **options)
        calls = calls_of(response)
        if not calls:
            return response.output_text
        results = each(dispatch, [call.name for call in calls], [json.loads(call.arguments) for call in calls])
        request = request_after(response, list(results))


async def ask_async(tools, dispatch):
    request = {"input": "Hello"}
    while True:
        response = await async_client.responses.create(model="gpt-5.5", tools=tools, **request)
        calls = calls_of(response)
        if not calls:
            return response.output_text
        request = request_after(response, [await dispatch(call.name, json.loads(call.arguments)) for call in calls])


def by_table(**handlers):
    return lambda name, arguments: handlers[name](**arguments)


def app_of(*handlers):
    tools = [tool_for(handler) for handler in handlers]
    dispatch = by_table(**{handler.__name__: handler for handler in handlers})
    return lambda: ask(tools, dispatch)


def quick_loop(app, **options):
    return fuzz_loop(app, **{"max_examples": 1, "max_rounds": 1, "recordings": []} | options)


def quick_handler(function, **options):
    return fuzz_handler(tool_for(function), function, **{"max_examples": 1, "recordings": []} | options)


def missed_lines(reach):
    """The source of each line that never ran, sorted."""
    lines = []
    for place in reach.missed:
        path, _, numbers = place.rpartition(":")
        first, last = map(int, numbers.split("-"))
        lines += linecache.getlines(path)[first - 1 : last]
    return sorted(line.strip() for line in lines)


def assert_watched(reach, *labels):
    """A handler under test has one line that can't run, `return "never <label>"`. All its others must have run."""
    assert missed_lines(reach) == sorted(f'return "never {label}"' for label in labels), reach
    assert "found no function" not in str(reach)
