"""HAR files, from browsers, proxies and Polly.JS."""

from base64 import b64decode
from dataclasses import replace
from datetime import datetime
from functools import partial
from urllib.parse import urlencode

from callsheet._importers.common import (
    Imported,
    Interaction,
    Unusable,
    collect,
    headers_from,
    moment,
    required_object,
    status_from,
)
from callsheet._importers.compression import Inflater
from callsheet._json import Json, JsonObject, list_at, parse_or, text_at, to_bytes


def is_one(document: Json) -> bool:
    return isinstance(document, dict) and isinstance(document.get("log"), dict) and "entries" in document["log"]


def read(document: JsonObject, modified: datetime) -> Imported:
    entries = document["log"]["entries"]
    imported = collect("HAR", "entry", entries, partial(_interaction, Inflater()), modified)
    # The format promises no order, and Polly.JS sorts by a hash.
    starts = []
    for entry in entries:
        start = moment(entry.get("startedDateTime"))
        if start is None:
            return imported
        starts.append(start)
    order = sorted(range(len(starts)), key=lambda index: starts[index])
    exchanges = tuple(imported.exchanges[index] for index in order)
    earliest = min(starts, default=imported.recorded_at)
    return replace(imported, exchanges=exchanges, recorded_at=earliest.replace(microsecond=0))


def _interaction(inflater: Inflater, entry: Json) -> Interaction:
    request = required_object(entry, "request")
    response = required_object(entry, "response")
    request_headers = headers_from(_pairs(request, "headers"))
    response_headers = headers_from(_pairs(response, "headers"))
    media_type = text_at(response.get("content"), "mimeType")
    if media_type:
        response_headers.setdefault("content-type", media_type)
    return Interaction(
        method=request.get("method"),
        url=request.get("url"),
        request=inflater.message(request_headers, _content(request.get("postData"))),
        status=status_from(response.get("status")),
        response=inflater.message(response_headers, _content(response.get("content"))),
        time=entry.get("startedDateTime"),
    )


def _pairs(holder: Json, key: str) -> list[tuple[str, str]]:
    """A list of `{"name": ..., "value": ...}`, which is how HAR spells headers and forms."""
    pairs = []
    for pair in list_at(holder, key):
        name = text_at(pair, "name")
        if name:
            pairs.append((name, text_at(pair, "value") or ""))
    return pairs


def _content(body: Json) -> bytes:
    text = text_at(body, "text")
    if not text:
        return urlencode(_pairs(body, "params"), errors="replace").encode()
    if body.get("encoding") != "base64":
        return to_bytes(text)
    chunks = parse_or(text) if text.startswith("[") else [text]  # Polly.JS keeps a JSON list of chunks.
    try:
        return b"".join(b64decode("".join(chunk.split()), validate=True) for chunk in chunks)
    except (ValueError, TypeError, AttributeError):
        raise Unusable("has a body that is not valid base64") from None
