"""A support bot that looks up orders. Its loop carries every output item forward."""

import json
import os
from functools import cache

from openai import OpenAI

MODEL = "gpt-5.5"  # It speaks to customers, so a wrong answer costs more than the tokens do.
MAX_ROUNDS = 8

ORDERS = {
    "ORD-1042": {"status": "shipped", "carrier": "DHL"},
    "ORD-1": {"status": "delivered"},
    "ORD-2": {"status": "processing"},
}

LOOKUP_ORDER = {
    "type": "function",
    "name": "lookup_order",
    "description": "Look up the shipping status of one order.",
    "strict": True,
    "parameters": {
        "type": "object",
        "properties": {"order_id": {"type": "string", "description": "The order's id, such as ORD-1042."}},
        "required": ["order_id"],
        "additionalProperties": False,
    },
}


@cache
def client():
    return OpenAI(base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8080/v1"))


def lookup_order(order_id):
    return {"order_id": order_id, **ORDERS.get(order_id, {"error": "no such order"})}


def ask(question):
    items = [{"role": "user", "content": question}]
    for round_number in range(1, MAX_ROUNDS + 1):
        tool_choice = "auto" if round_number < MAX_ROUNDS else "none"
        response = client().responses.create(model=MODEL, input=items, tools=[LOOKUP_ORDER], tool_choice=tool_choice)
        items += response.output
        calls = [item for item in response.output if item.type == "function_call"]
        if not calls:
            break
        for call in calls:
            result = lookup_order(**json.loads(call.arguments))
            items.append({"type": "function_call_output", "call_id": call.call_id, "output": json.dumps(result)})
    return response.output_text
