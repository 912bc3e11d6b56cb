"""A recorded reply with today's values in place of those that are bound. The ids that a model's server made stay."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache, partial
from urllib.parse import quote, unquote

from callsheet._cassette.binding.bindings import Bindings
from callsheet._exchange import Pool, RawExchange, Reply, Request
from callsheet._json import Json, JsonObject, compact, parse_or, starts_as_json, text_at
from callsheet._redaction import framing
from callsheet._redaction.deltas import KeyPath, rejoin
from callsheet._redaction.json_text import parse_container, respell
from callsheet._redaction.opaque import is_binary
from callsheet._wire.endpoints import other_api_path
from callsheet._wire.events import Frame, is_terminal, with_deltas_changed, with_fields

_THE_SERVERS_OWN = frozenset(
    {"id", "type", "object", "name", "status", "role", "model", "encrypted_content", "obfuscation", "result"}
    | {"usage", "logprobs", "tools", "sequence_number", "output_index", "content_index"}
)
_PART_OF_A_URL = re.compile(r"[^/?&=]+")
_HOLD_TEXT = ("output", "instructions", "metadata", "prompt", "prompt_cache_key", "safety_identifier", "user", "error")
"""The fields of a response in which a value may stand."""
_THE_APPS_OWN = ("metadata", "arguments", "variables", "attributes")
"""Inside these, an `id` is data like any other."""


def with_todays_values(recorded: RawExchange, bindings: Bindings) -> Reply:
    reply = recorded.reply
    if not bindings.has_pairs:
        return reply
    if reply.body is not None or reply.events is not None:
        return _FromModel(bindings).reply(reply)

    as_text = partial(bindings.for_today, from_model=False)
    headers = dict(reply.headers)
    for name in headers.keys() & {"location", "link", "content-disposition"}:
        headers[name] = as_text(headers[name])
    error_text = reply.error_text and as_text(reply.error_text)
    return reply._replace(headers=headers, error_text=error_text, raw=reply.raw and _other_body(recorded, bindings))


def request_for_today(recorded: Request, bindings: Bindings) -> Request:
    """The same, for a request to another service."""

    def changed(text: str) -> str:
        return bindings.for_today(text, from_model=False, is_json=starts_as_json(text))

    def in_url(part: re.Match[str]) -> str:
        plain = unquote(part[0])
        return part[0] if changed(plain) == plain else quote(changed(plain), safe="")

    if not bindings.has_pairs:
        return recorded
    body = parse_or(changed(compact(recorded.body)), default=recorded.body)
    request = Pool().request(recorded.method, _PART_OF_A_URL.sub(in_url, recorded.url), body)
    raw = recorded.raw and changed(recorded.raw.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    return replace(request, raw=raw)


def _other_body(recorded: RawExchange, bindings: Bindings) -> bytes | None:
    text = (recorded.reply.raw or b"").decode(errors="surrogateescape")
    if is_binary(text):
        return recorded.reply.raw
    if other_api_path(recorded.url) and text_at(recorded.sent.fields, "model"):
        changed = _FromModel(bindings).text_of_body(text)
    else:
        changed = bindings.for_today(text, from_model=False, is_json=starts_as_json(text))
    return changed.encode(errors="surrogateescape")


class _FromModel:
    def __init__(self, bindings: Bindings) -> None:
        self._bindings = bindings
        self._done: dict[str, str] = {}
        """A stream repeats each text several times."""

    def reply(self, reply: Reply) -> Reply:
        body = self._body(reply.body)
        if reply.events is None:
            return reply._replace(body=body)
        last = reply.events[-1] if reply.events else ""
        body_tells_all = isinstance(last, dict) and is_terminal(last)
        if body_tells_all and body.get("output") == reply.body.get("output"):
            echoed = {key: body[key] for key in _HOLD_TEXT if key in body and key != "output"}
            return reply._replace(body=body, events=tuple(with_fields(frame, echoed) for frame in reply.events))
        frames = with_deltas_changed(reply.events, self._text)
        if body_tells_all and isinstance(last, dict) and last.get("response") is reply.body:
            events = (*map(self._frame, frames[:-1]), type(last)(last, response=body))
        else:
            events = tuple(map(self._frame, frames))
        return reply._replace(body=body, events=events)

    def text_of_body(self, text: str) -> str:
        """For an endpoint whose replies are kept as bytes, such as Chat Completions."""
        if frames := framing.split_events(text):
            events = rejoin([framing.read_data(frame) for frame in frames], self._joined_deltas)
            return "".join(map(self._frame_with, frames, events))
        value = parse_container(text)
        return text if value is None else respell(text, value, self._value(value))

    def _body(self, body: Json) -> Json:
        if text_at(body, "object") != "response":
            return self._value(body)
        return self._object(body, _HOLD_TEXT)

    def _frame(self, frame: Frame) -> Frame:
        if isinstance(frame, str):
            return self._frame_with(frame, framing.read_data(frame))
        if "delta" in frame:
            return frame
        if "response" in frame:
            return type(frame)(frame, response=self._body(frame["response"]))
        changed: JsonObject = self._value(frame)
        return changed

    def _frame_with(self, frame: str, event: Json) -> str:
        return framing.write_data(frame, self._value(event)) if isinstance(event, dict) else frame

    def _joined_deltas(self, text: str, event: Json, path: KeyPath) -> str:
        return self._text(text) if "delta" in path and not _is_the_servers(str(path[-1])) else text

    def _value(self, value: Json, *, is_data: bool = False) -> Json:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, dict):
            return self._object(value, value if is_data else _keys_to_read(tuple(value)), is_data=is_data)
        if isinstance(value, list):
            changed = [self._value(child, is_data=is_data) for child in value]
            return value if changed == value else changed
        return value

    def _object(self, value: JsonObject, keys: Iterable[str], *, is_data: bool = False) -> JsonObject:
        """It is copied only if something in it changes."""
        changes = {}
        for key in keys:
            if child := value.get(key):
                changed = self._value(child, is_data=is_data or key in _THE_APPS_OWN)
                if changed is not child:
                    changes[key] = changed
        return type(value)(value, **changes) if changes else value

    def _text(self, text: str) -> str:
        if text not in self._done:
            self._done[text] = self._bindings.for_today(text, from_model=True, is_json=starts_as_json(text))
        return self._done[text]


@lru_cache(maxsize=256)
def _keys_to_read(keys: tuple[str, ...]) -> list[str]:
    """Deltas are joined before they are read."""
    return [key for key in keys if key != "delta" and not _is_the_servers(key)]


def _is_the_servers(key: str) -> bool:
    return key in _THE_SERVERS_OWN or key.endswith("_id")
