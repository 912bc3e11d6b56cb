"""A command-line app. It answers only the first call with `--first-only`, and `--quiet` swallows any error."""

import json
import os
import sys

from openai import OpenAI

TOOLS = [{"type": "function", "name": "lookup", "parameters": {"type": "object", "properties": {}}, "strict": False}]


def over_http(client, **request):
    if "--stream" in sys.argv:
        return list(client.responses.create(**request, stream=True))[-1].response
    return client.responses.create(**request)


def over_a_socket(client, **request):
    with client.responses.connect() as socket:
        socket.send({"type": "response.create", **request})
        return next(event for event in socket if event.type in ("response.completed", "error")).response


def ask(question):
    client = OpenAI(base_url=os.environ["OPENAI_BASE_URL"])
    respond = over_a_socket if "--socket" in sys.argv else over_http
    items = [{"role": "user", "content": question}]
    for _ in range(20):
        response = respond(client, model="gpt-5.5", input=items, tools=TOOLS)
        calls = [item for item in response.output if item.type == "function_call"]
        if not calls:
            return response.output_text
        items += [item.to_dict() for item in response.output]
        for call in calls[:1] if "--first-only" in sys.argv else calls:
            items.append({"type": "function_call_output", "call_id": call.call_id, "output": json.dumps("shipped")})
    raise RuntimeError("too many rounds")


try:
    print(ask(sys.argv[1]))
except Exception:
    if "--quiet" not in sys.argv:
        raise
