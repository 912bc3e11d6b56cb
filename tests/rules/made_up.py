"""Made-up items and histories."""

import json

from callsheet import History, check
from callsheet._history import raw_history
from callsheet._report.transcript import rows
from callsheet._rules.judging import rulings_on
from callsheet._rules.policy import Policy

BASE = "http://127.0.0.1/v1"
USER = {"role": "user", "content": "Weather in Tokyo?"}
NEXT = {"role": "user", "content": "And tomorrow?"}


def tool(name="get_weather", properties=None, **changes):
    if properties is None:
        properties = {"city": {"type": "string", "description": "In English, such as Tokyo."}}
    parameters = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
    description = "The forecast for one place. Not for past dates."
    return {
        "type": "function",
        "name": name,
        "description": description,
        "strict": True,
        "parameters": parameters,
    } | changes


def call(n=1, name="get_weather", **changes):
    item = {"type": "function_call", "id": f"fc_{n}", "call_id": f"call_{n}", "name": name}
    return item | {"arguments": json.dumps({"city": f"city {n}"})} | changes


def output(n=1, **changes):
    return {"type": "function_call_output", "call_id": f"call_{n}", "output": json.dumps({"celsius": n})} | changes


def reasoning(n=1, **changes):
    return {"type": "reasoning", "id": f"rs_{n}", "summary": [], "encrypted_content": f"gAAAA-secret-{n}-end"} | changes


def message(n=1, text="Sunny."):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": f"msg_{n}", "role": "assistant", "status": "completed", "content": content}


def without(item, *keys):
    return {key: value for key, value in item.items() if key not in keys}


def response(items, id="resp_x", status="completed", **fields):
    usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
    return {"id": id, "object": "response", "status": status, "output": items, "usage": usage} | fields


def turn(input, items=(), *, id="resp_x", state="completed", status=200, **fields):
    body = response(list(items), id, state) if status == 200 else status and {"error": {"message": "No."}}
    return http("POST", "/responses", {"model": "gpt-5.5", "input": input} | fields, body, status)


def http(method, path, request=None, reply=None, status=200):
    return {"method": method, "url": BASE + path, "request": request, "status": status, "response": reply}


def streamed(exchange, *, cut=False):
    final = exchange["response"]
    events = [{"type": "response.created", "response": final | {"status": "in_progress", "output": [], "usage": None}}]
    events += [{"type": "response.output_item.done", "item": item} for item in final["output"]]
    events += [] if cut else [{"type": "response.completed", "response": final}]
    sse = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return exchange | {"request": exchange["request"] | {"stream": True}, "response": None, "sse": sse}


def sound_loop(**fields):
    return [
        turn([USER], [reasoning(), call()], id="resp_1", **fields),
        turn([USER, reasoning(), call(), output()], [message()], id="resp_2", **fields),
    ]


def findings(*exchanges, **options):
    return check(History.from_exchanges(exchanges), **options)


def api_errors(history):
    """What the API would answer, for each finding that says it would refuse."""
    rulings = rulings_on(raw_history(history), Policy.of())
    return [ruling.api_error for ruling in rulings if ruling.finding.level == "rejected"]


def found(*exchanges, **options):
    return [(finding.rule, finding.turn) for finding in findings(*exchanges, **options)]


def transcript(history, found=()):
    return "\n".join(map(str, rows(history, found)))
