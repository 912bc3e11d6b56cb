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
    required_object,
    status_from,
)
from callsheet._importers.compression import Inflater
from callsheet._json import Json, JsonObject, compact, list_at, to_bytes
from callsheet._text import counted


def is_one(document: Json) -> bool:
    return isinstance(document, dict) and ("interactions" in document or _has_parallel_lists(document))


def read(document: JsonObject, modified: datetime) -> Imported:
    records = document["interactions"] if "interactions" in document else _paired(document)
    return collect("vcrpy", "interaction", records, partial(_interaction, Inflater()), modified)


def _has_parallel_lists(document: JsonObject) -> bool:
    """As a custom serializer gets them from vcrpy. Other files have such keys too, so a request must look like one."""
    first = next(iter(list_at(document, "requests")), None)
    return isinstance(first, dict) and "method" in first and ("uri" in first or "responses" in document)


def _paired(document: JsonObject) -> list[JsonObject]:
    requests, responses = list_at(document, "requests"), list_at(document, "responses")
    if len(requests) != len(responses):
        counts = f"{counted(len(requests), 'request')} and {counted(len(responses), 'response')}"
        raise Unusable(f"this looks like a vcrpy file, but it has {counts}. Is it cut short?")
    return [{"request": request, "response": response} for request, response in zip(requests, responses, strict=True)]


def _interaction(inflater: Inflater, record: Json) -> Interaction:
    request = required_object(record, "request")
    response = required_object(record, "response")
    status = response.get("status", response.get("status_code"))
    if isinstance(status, dict):
        status = status.get("code")
    return Interaction(
        method=request.get("method"),
        url=request.get("uri", request.get("url")),
        request=_message(request, inflater),
        status=status_from(status),
        response=_message(response, inflater),
        time=record.get("recorded_at"),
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
    """Headers come as a mapping to one value or to a list of them, or as a list of pairs."""
    pairs: list[tuple[Json, Json]] = []
    if isinstance(headers, dict):
        for name, values in headers.items():
            if not isinstance(values, list):
                values = [values]
            pairs += [(name, value) for value in values]
    elif isinstance(headers, list):
        pairs = [(pair[0], pair[1]) for pair in headers if isinstance(pair, list) and len(pair) == 2]
    return headers_from(pairs)


def _content(body: Json) -> bytes:
    if body is None:
        return b""
    if isinstance(body, bytes):
        return body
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
