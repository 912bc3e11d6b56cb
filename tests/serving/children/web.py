"""A web app that lasts, for uvicorn. `GET /?QUESTION` runs a tool loop, and `/first-only` answers only one call."""

import json
import os

from openai import AsyncOpenAI

TOOLS = [{"type": "function", "name": "lookup", "parameters": {"type": "object", "properties": {}}, "strict": False}]
client = AsyncOpenAI(base_url=os.environ["OPENAI_BASE_URL"])


async def ask(question, answered):
    items = [{"role": "user", "content": question}]
    for _ in range(20):
        response = await client.responses.create(model="gpt-5.5", input=items, tools=TOOLS)
        calls = [item for item in response.output if item.type == "function_call"]
        if not calls:
            return response.output_text
        items += response.output
        for call in calls[answered]:
            items.append({"type": "function_call_output", "call_id": call.call_id, "output": json.dumps("shipped")})
    raise RuntimeError("too many rounds")


async def app(scope, receive, send):
    try:
        answer = await ask(scope["query_string"].decode(), slice(1 if scope["path"] == "/first-only" else None))
    except Exception:
        answer = "Sorry."
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": answer.encode()})
