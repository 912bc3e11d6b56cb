"""Made-up exchanges, laid out as other tools record them."""

import json
from base64 import b64encode

import yaml

KEY = "hunter2-0123456789-abcdef"
DATE = "Fri, 02 Jan 2026 03:04:05 GMT"


def body_of(exchange):
    text = exchange.get("sse") or json.dumps(exchange["response"])
    return text, "text/event-stream" if exchange.get("sse") else "application/json"


def interaction(exchange, encode=lambda text: text, **headers):
    text, media_type = body_of(exchange)
    sent = None if exchange["request"] is None else json.dumps(exchange["request"])
    headers = {"Content-Type": media_type, "Date": DATE, "Set-Cookie": f"session={KEY}x"} | headers
    return {
        "request": {
            "method": exchange["method"],
            "uri": exchange["url"],
            "headers": {"Authorization": [f"Bearer {KEY}"]},
            "body": sent,
        },
        "response": {
            "status": {"code": exchange["status"], "message": "OK"},
            "headers": {name.replace("_", "-"): [value] for name, value in headers.items()},
            "body": {"string": encode(text)},
        },
    }


def entry(exchange, second=0):
    text, media_type = body_of(exchange)
    return {
        "startedDateTime": f"2026-01-02T03:04:{second:02}.000Z",
        "request": {
            "method": exchange["method"],
            "url": exchange["url"],
            "headers": [{"name": "api-key", "value": KEY}],
            "postData": {"text": json.dumps(exchange["request"])},
        },
        "response": {
            "status": exchange["status"] or 0,
            "headers": [],
            "content": {"mimeType": media_type, "encoding": "base64", "text": b64encode(text.encode()).decode()},
        },
    }


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def save_interactions(path, interactions):
    return save(path, yaml.dump({"interactions": interactions, "version": 1}))


def save_vcrpy(path, exchanges):
    return save_interactions(path, [interaction(exchange) for exchange in exchanges])


def save_har(path, entries):
    return save(path, json.dumps({"log": {"version": "1.2", "entries": entries}}))
