"""How format 1 spelt a request through aiohttp, so that such cassettes still replay.

It stored the arguments of the call, and not the bytes: `data={...}` as JSON, a `FormData` as a URL-encoded form with
its files left blank, and a URL without the session's `base_url`.
"""

from dataclasses import replace
from urllib.parse import urlencode, urlsplit

from callsheet._cassette.matching import form_fields
from callsheet._exchange import Request
from callsheet._json import Json


def respelt(sent: Request, recorded: Request) -> Request:
    """Today's request, spelt in the way that `recorded` would be if it were the same one."""
    if not urlsplit(recorded.url).netloc:
        sent = _without_base_url(sent, urlsplit(recorded.url).path)
    fields = form_fields.fields_of(sent.raw or b"")
    if fields is None:
        return sent
    if isinstance(recorded.fields, dict):
        as_given = {name: _as_given(value, recorded.fields.get(name)) for name, value in fields.items()}
        return Request(sent.method, sent.url, as_given)
    pairs = [(name, value) for name, values in fields.items() for value in _listed(values)]
    if isinstance(recorded.fields, list):
        as_pairs = [[name, value] for name, value in pairs]
        return Request(sent.method, sent.url, _as_given(as_pairs, recorded.fields))
    recorded_fields = form_fields.fields_of(recorded.raw or b"") or {}
    pairs = [(name, _as_stored(value, recorded_fields.get(name))) for name, value in pairs]
    return replace(sent, raw=urlencode(pairs, errors="surrogateescape").encode())


def _without_base_url(sent: Request, recorded_path: str) -> Request:
    parts = urlsplit(sent.url)
    path = recorded_path if parts.path.endswith(recorded_path) else parts.path
    return replace(sent, url=parts._replace(scheme="", netloc="", path=path).geturl())


def _listed(values: Json) -> list[Json]:
    return values if isinstance(values, list) else [values]


def _as_given(value: Json, recorded: Json) -> Json:
    """A form has only text, where the app may have given a number."""
    if isinstance(value, list) and isinstance(recorded, list) and len(value) == len(recorded):
        return list(map(_as_given, value, recorded))
    return recorded if value == str(recorded) else value


def _as_stored(value: Json, recorded: Json) -> Json:
    """A file that was given as bytes was stored, and any other was left blank."""
    if not isinstance(value, dict):
        return value
    return "" if "" in _listed(recorded) else value["content"]
