"""A sound loop, and a way to give it handlers whose data can't be seen from Python."""

import json
import sqlite3
import weakref

import pytest
from gallery import calls_in, client

from callsheet import FuzzFailure, fuzz_handler, fuzz_loop, simulate

TEXT = {"type": "string"}
WHOLE = {"type": "integer"}


class Reached(Exception):
    """What a handler raises where the fuzzer should get to."""


class Hidden:
    """Keys that only a query can find, as in a real database."""

    def __init__(self, *keys):
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._database.execute("create table known (key text)")
        self._database.executemany("insert into known values (?)", [(str(key),) for key in keys])
        weakref.finalize(self, self._database.close)

    def _rows(self, query, *values):
        return [key for (key,) in self._database.execute(query, values)]

    def has(self, key):
        return bool(self._rows("select key from known where key = ?", str(key)))

    def all(self):
        return self._rows("select key from known")


def tool(about="", /, **properties):
    """Gives a function a `definition`."""

    def define(function):
        schema = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
        function.definition = {"type": "function", "name": function.__name__, "description": about}
        function.definition["parameters"] = schema
        return function

    return define


def answer_to(call, handlers):
    [handler] = [handler for handler in handlers if handler.__name__ == call.name]
    result = handler(**json.loads(call.arguments))
    text = result if isinstance(result, str) else json.dumps(result)
    return {"type": "function_call_output", "call_id": call.call_id, "output": text}


def serve(*handlers, message="Hello.", after=None, most_rounds=40, more_tools=(), **options):
    tools = [*(handler.definition for handler in handlers), *more_tools]
    request = {"input": message, "previous_response_id": after}
    for _ in range(most_rounds + 1):
        response = client.responses.create(model="gpt-5.5", tools=tools, **request, **options)
        if not calls_in(response):
            return response.output_text
        outputs = [answer_to(call, handlers) for call in calls_in(response)]
        request = {"input": outputs, "previous_response_id": response.id}
    raise RuntimeError("too many rounds")


def quick_loop(app, **options):
    return fuzz_loop(app, **{"max_examples": 5} | options)


def through_the_loop(handler, **options):
    return quick_loop(lambda: serve(handler), **options)


def directly(handler, **options):
    return fuzz_handler(handler.definition, handler, **{"max_examples": 5} | options)


each_fuzzer = pytest.mark.parametrize("fuzz", [directly, through_the_loop])


def failure_of(fuzz, *args, **options):
    with pytest.raises(FuzzFailure) as caught:
        fuzz(*args, **options)
    return caught.value


def reaching(app, **options):
    """The failure with which `fuzz_loop` gets to `Reached`, once its script is seen to get there again."""
    failure = failure_of(quick_loop, app, **options)
    assert isinstance(failure.__cause__, Reached), failure
    with pytest.raises(Reached), simulate(failure.example):
        app()
    return failure


def calls_of(script):
    """The calls of each turn that has any."""
    turns = [turn if isinstance(turn, list) else [turn] for turn in script]
    return [calls for turn in turns if (calls := [part for part in turn if hasattr(part, "arguments")])]
