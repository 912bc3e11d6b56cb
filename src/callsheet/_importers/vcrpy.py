"""vcrpy's cassettes, and the layouts that grew from them: `parsed_body`, the older httpx one, and cassetter's."""

from datetime import datetime
from functools import partial
from urllib.parse import urlencode

from callsheet._importers.common import (
    Imported,
    Interaction,
    Message,
    Unusable,
    collect,
    headers_from,
    part,
    status_from,
)
from callsheet._importers.compression import Inflater
from callsheet._json import Json, JsonObject, compact, to_bytes


def is_one(document: Json) -> bool:
    return isinstance(document, dict) and "interactions" in document


def read(document: JsonObject, modified: datetime) -> Imported:
    return collect("vcrpy", "interaction", document["interactions"], partial(_interaction, Inflater()), modified)


def _interaction(inflater: Inflater, record: Json) -> Interaction:
    request, response = part(record, "request"), part(record, "response")
    status = response.get("status", response.get("status_code"))
    return Interaction(
        request.get("method"),
        request.get("uri", request.get("url")),
        _message(request, inflater),
        status_from(status.get("code") if isinstance(status, dict) else status),
        _message(response, inflater),
        record.get("recorded_at"),
    )


def _message(message: JsonObject, inflater: Inflater) -> Message:
    headers = _headers(message.get("headers"))
    parsed = message.get("parsed_body")
    if parsed is None:
        return inflater.message(headers, _content(message.get("body", message.get("content"))))
    if isinstance(parsed, dict) and "x-www-form-urlencoded" in headers.get("content-type", ""):
        return Message(headers, urlencode(parsed, doseq=True, errors="replace").encode())
    return Message(headers, _json(parsed))


def _headers(headers: Json) -> dict[str, str]:
    if isinstance(headers, dict):
        pairs = headers.items()
        return headers_from((name, one) for name, many in pairs for one in (many if isinstance(many, list) else [many]))
    listed = headers if isinstance(headers, list) else []
    return headers_from((pair[0], pair[1]) for pair in listed if isinstance(pair, list) and len(pair) == 2)


def _content(body: Json) -> bytes:
    if body is None or isinstance(body, bytes):
        return body or b""
    if isinstance(body, str):
        return to_bytes(body)
    if isinstance(body, list) and all(isinstance(chunk, str | bytes) for chunk in body):
        return b"".join(map(_content, body))
    if isinstance(body, dict):
        if "string" in body:
            return _content(body["string"])
        if body.keys() <= {"type", "content"} and body.get("type") in ("json", "text", "binary", "none"):
            return _cassetter_content(body["type"], body.get("content"))
    return _json(body)  # aiohttp's `json=` is recorded as it was passed.


def _cassetter_content(kind: str, content: Json) -> bytes:
    if kind == "binary" and isinstance(content, str):
        try:
            return bytes.fromhex(content)
        except ValueError:
            raise Unusable("has a binary body that is not hexadecimal") from None
    return _json(content) if kind == "json" else _content(content)


def _json(value: Json) -> bytes:
    try:
        return to_bytes(compact(value))
    except TypeError:
        raise Unusable("has bytes inside a parsed body") from None
