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
    part,
    status_from,
)
from callsheet._importers.compression import Inflater
from callsheet._json import Json, JsonObject, parse_or, to_bytes
from callsheet._wire.items import list_at, text_at


def is_one(document: Json) -> bool:
    return isinstance(document, dict) and isinstance(document.get("log"), dict) and "entries" in document["log"]


def read(document: JsonObject, modified: datetime) -> Imported:
    entries = document["log"]["entries"]
    imported = collect("HAR", "entry", entries, partial(_interaction, Inflater()), modified)
    # The format promises no order, and Polly.JS sorts by a hash.
    starts = [start for entry in entries if (start := moment(entry.get("startedDateTime")))]
    if len(starts) != len(entries):
        return imported
    order = sorted(range(len(starts)), key=starts.__getitem__)
    return replace(imported, exchanges=tuple(imported.exchanges[index] for index in order))


def _interaction(inflater: Inflater, entry: Json) -> Interaction:
    request, response = part(entry, "request"), part(entry, "response")
    headers = headers_from(_pairs(response, "headers"))
    if media_type := text_at(response.get("content"), "mimeType"):
        headers.setdefault("content-type", media_type)
    return Interaction(
        request.get("method"),
        request.get("url"),
        inflater.message(headers_from(_pairs(request, "headers")), _content(request.get("postData"))),
        status_from(response.get("status")),
        inflater.message(headers, _content(response.get("content"))),
        entry.get("startedDateTime"),
    )


def _pairs(holder: Json, key: str) -> list[tuple[str, str]]:
    return [(name, text_at(pair, "value") or "") for pair in list_at(holder, key) if (name := text_at(pair, "name"))]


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
