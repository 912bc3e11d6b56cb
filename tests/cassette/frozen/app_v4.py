"""The app behind v4.json: a tool loop on one lane of a WebSocket, which the server then closes. Never change it."""

import json

import websockets.sync.client

TOOL = {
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
REQUEST = {"type": "response.create", "stream_id": "main", "model": "smollm2", "temperature": 0, "tools": [TOOL]}


def run(origin):
    """Gives the text of all the deltas, and the code with which the socket was closed."""
    items = [{"role": "user", "content": "Where is ORD-1042?"}]
    text = ""
    with websockets.sync.client.connect(f"{origin}/v1/responses", ping_interval=None) as socket:
        socket.send(json.dumps(REQUEST | {"input": items}))
        for event in map(json.loads, socket):
            text += event.get("delta", "")
            for item in event["response"]["output"] if event["type"] == "response.completed" else ():
                if item["type"] == "function_call":
                    output = {"type": "function_call_output", "call_id": item["call_id"], "output": '"shipped"'}
                    socket.send(json.dumps(REQUEST | {"input": [*items, item, output]}))
        return text, socket.close_code
