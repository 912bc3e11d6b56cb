"""Where secrets lie in an exchange, and copying it without them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import urlsplit

from callsheet._exchange import Items, Pool, RawExchange, Reply, Request
from callsheet._json import Json, JsonObject, to_bytes
from callsheet._redaction import framing
from callsheet._redaction.cleaner import Cleaner
from callsheet._redaction.deltas import Path, rejoin
from callsheet._redaction.fields import NamedFields, Source
from callsheet._redaction.forms import FORM, clean_form, clean_multipart, clean_url, is_multipart, without_parameters
from callsheet._redaction.giveaways import is_bare_token
from callsheet._redaction.identity import (
    ApiRequests,
    field_without_identity,
    is_identity_parameter,
    without_identity,
)
from callsheet._redaction.json_text import changed_list, changed_scalars, respell
from callsheet._redaction.opaque import is_binary
from callsheet._redaction.selectors import QUERY, Cursor, Selectors, Wild, enter, selects
from callsheet._redaction.values import Values
from callsheet._wire.endpoints import is_turn
from callsheet._wire.events import Frame
from callsheet._wire.items import REDACTED

_BYTE_ORDER_MARK = "\ufeff"
_STREAMED_TEXT = ("text", "content", "response", "completion", "answer", "thinking")
"""What streams call their pieces of text, where not `delta`."""


class Sweep:
    """One pass over some exchanges, which visits each shared value once."""

    def __init__(
        self,
        cleaner: Cleaner,
        selectors: Selectors,
        kept_headers: frozenset[str],
        tools: Mapping[str, str],
        api_requests: ApiRequests,
    ) -> None:
        self._kept_headers = kept_headers
        self._api_requests = api_requests
        pool = Pool()
        self._api = _Service(cleaner, selectors, tools, pool, is_api=True)
        self._other = _Service(cleaner, selectors, tools, pool, is_api=False)

    def exchange(self, exchange: RawExchange) -> RawExchange:
        sent, reply = exchange.sent, exchange.reply
        service = self._api if sent in self._api_requests else self._other
        return replace(exchange, sent=service.request(sent), reply=self._reply(reply, sent, service))

    def _reply(self, reply: Reply, sent: Request, service: "_Service") -> Reply:
        if urlsplit(sent.url).path.endswith("/content"):
            service = self._other  # A file's content is the app's own data, even where OpenAI keeps it.
        if reply.events is not None or (reply.body or {}).get("object") in ("response", "conversation"):
            service = self._api
        return replace(
            reply,
            headers=self._headers(reply.headers, sent.method, service),
            body=None if reply.body is None else service.response(reply.body),
            events=None if reply.events is None else service.frames(reply.events),
            raw=service.raw(reply.raw, Source.REPLY),
            error_text=reply.error_text and service.message(reply.error_text),
            reason=reply.reason and service.message(reply.reason),
            exception=changed_scalars(reply.exception, service.message_or_value),
        )

    def _headers(self, headers: Mapping[str, str], method: str, service: "_Service") -> dict[str, str]:
        kept = self._kept_headers - {"content-length"}
        if method == "HEAD":
            kept |= {"content-length"}  # Only here does the body not tell it.
        return {name: service.header(name, value) for name, value in headers.items() if name in kept}


class _Scope(NamedTuple):
    source: Source
    in_turn: bool
    """Whether the body is a request for a model's response, or that response."""


class _Service:
    """Cleans the traffic of one kind of server: the OpenAI API, or any other."""

    def __init__(
        self, cleaner: Cleaner, selectors: Selectors, tools: Mapping[str, str], pool: Pool, *, is_api: bool
    ) -> None:
        self._cleaner = cleaner
        self._selectors = selectors
        self._tools = tools
        self._pool = pool
        self._is_api = is_api
        self._root = _for_input_and_output(selectors.root)
        self._values = Values(cleaner, with_numbers=not is_api)
        self._done: dict[tuple[int, Cursor, str, _Scope, bool], tuple[Json, Json]] = {}

    def request(self, sent: Request) -> Request:
        if isinstance(sent.fields, dict):
            fields = self._pool.fields(self._fields(sent.fields, _Scope(Source.REQUEST, in_turn=is_turn(sent))))
        else:
            fields = self._document(sent.fields, Source.REQUEST)
        items = sent.items and self._pool.adopt(sent.items, self._item)
        return Request(sent.method, self._url(sent.url), fields, items, self.raw(sent.raw, Source.REQUEST))

    def response(self, body: JsonObject) -> JsonObject:
        return self._fields(body, _Scope(Source.REPLY, in_turn=self._is_api))

    def header(self, name: str, value: str) -> str:
        if name == "location":
            return self._url(value)
        return self.message(value)

    def message(self, text: str) -> str:
        """Text that may quote a URL, and so a parameter that `redact` selects."""
        return self._cleaner.text(without_parameters(text, self._is_selected_parameter))

    def message_or_value(self, value: Json) -> Json:
        return self.message(value) if isinstance(value, str) else value

    def _url(self, url: str) -> str:
        return clean_url(url, self._cleaner, self._is_private_parameter)

    def _is_selected_parameter(self, name: str) -> bool:
        return (name,) in enter(self._selectors.root, QUERY) or (Wild.DESCEND, name) in self._selectors.root

    def _is_private_parameter(self, name: str) -> bool:
        return self._is_selected_parameter(name) or (self._is_api and is_identity_parameter(name))

    def _is_private_field(self, name: str) -> bool:
        return selects(enter(self._root, name)) or (self._is_api and is_identity_parameter(name))

    # JSON bodies

    def _fields(self, body: JsonObject, scope: _Scope) -> JsonObject:
        return {
            self._cleaner.text(key): self._field(value, enter(self._root, key), key, scope)
            for key, value in body.items()
        }

    def _field(self, value: Json, cursor: Cursor, key: str, scope: _Scope) -> Json:
        if not isinstance(value, list) or selects(cursor):
            return self._once(value, cursor, key, scope)
        # A chat sends its messages again in each request, in a new list.
        return changed_list(value, lambda index, child: self._once(child, enter(cursor, index), key, scope, True))

    def _item(self, node: Items) -> Json:
        cursor = self._selectors.at_item(enter(self._root, "input"), node.length - 1, node.item, self._tools)
        return self._once(node.item, cursor, "input", _Scope(Source.REQUEST, in_turn=self._is_api))

    def _once(self, value: Json, cursor: Cursor, key: str, scope: _Scope, is_element: bool = False) -> Json:
        """The field `key` of a body, or an element of that field."""
        mark = (id(value), cursor, key, scope, is_element)
        if mark in self._done:
            return self._done[mark][1]
        safe = value
        if self._is_api:
            safe = field_without_identity(key, safe)
        # Deeper inside a turn, a `password` is part of a schema or of what the model wrote.
        if not scope.in_turn or isinstance(safe, str):
            named = self._named(scope.source)
            safe = named.in_list(safe, key) if is_element else named.without_secrets(safe, key)
        safe = self._values.clean(safe, cursor, key)
        self._done[mark] = value, safe  # Holding `value` keeps its id its own.
        return safe

    def _document(self, value: Json, source: Source) -> Json:
        """A whole body, or a whole event, that shares nothing with others."""
        if self._is_api:
            value = without_identity(value)
        return self._values.clean(self._named(source).without_secrets(value), self._root)

    def _named(self, source: Source) -> NamedFields:
        return NamedFields(self._cleaner.secrets, source, reads_text=not self._is_api)

    # Other bodies

    def raw(self, content: bytes | None, source: Source) -> bytes | None:
        if content is None:
            return None
        body = content.decode(errors="surrogateescape")
        cleaned = self._body(body, source)
        if cleaned == body:
            return content
        try:
            return cleaned.encode(errors="surrogateescape")
        except UnicodeEncodeError:  # A JSON string that was spelt anew holds half of a surrogate pair.
            return to_bytes(cleaned)

    def _body(self, body: str, source: Source) -> str:
        if is_multipart(body):
            return clean_multipart(body, self._cleaner, self._is_private_field)
        if is_binary(body):
            return self._cleaner.secrets.without_echoes(body)
        content = body.removeprefix(_BYTE_ORDER_MARK)
        value = self._cleaner.parse(content)
        if value is not None:
            text = self._cleaner.around_json(respell(content, value, self._document(value, source)))
            return body.removesuffix(content) + text
        if FORM.fullmatch(body.rstrip()):
            return clean_form(body, self._cleaner, self._is_private_field)
        if frames := framing.split_events(body):
            events = self._other_events([framing.read_data(frame) for frame in frames], source)
            return "".join(map(self._frame_with, frames, events))
        if lines := framing.split_json_lines(body):
            events = self._other_events([framing.read_line(line) for line in lines], source)
            return "".join(map(self._cleaner.around_json, map(framing.write_line, lines, events)))
        if is_bare_token(body):
            self._cleaner.secrets.add(body.strip())
            return REDACTED
        return self._cleaner.text(self._named(source).in_text(body))

    # Streams

    def _other_events(self, events: list[Json], source: Source) -> list[Json]:
        def clean(text: str, event: Json, path: Path) -> str:
            if not path or "delta" in path or path[-1] in _STREAMED_TEXT:
                return self._cleaner.text(text)
            # These may be ids that only happen to follow each other, so nothing but a known secret counts.
            return self._cleaner.secrets.without_echoes(text)

        return [self._document(event, source) for event in rejoin(events, clean)]

    def _frame_with(self, frame: str, event: Json) -> str:
        return framing.change_other_lines(framing.write_data(frame, event), self._cleaner.text)

    def frames(self, frames: Sequence[Frame]) -> tuple[Frame, ...]:
        """A Responses stream."""

        def clean(text: str, event: Json, path: Path) -> str:
            if "delta" not in path:
                return text
            key = "arguments" if "arguments" in str(event.get("type")) else "text"
            return str(self._values.clean(text, enter(self._at_output(event), key), key))

        events = [framing.read_data(frame) if isinstance(frame, str) else frame for frame in frames]
        cleaned: list[Frame] = []
        for frame, event in zip(frames, rejoin(events, clean), strict=True):
            if isinstance(frame, str):
                cleaned.append(self._frame_with(frame, self._event(event)))
            else:
                cleaned.append(type(frame)(self._event(event)))
        return tuple(cleaned)

    def _event(self, event: Json) -> Json:
        if not isinstance(event, dict):
            return self._values.clean(event, ())
        at_item = self._at_output(event)
        cleaned = {}
        for key, value in event.items():
            if key == "type" or (key == "delta" and isinstance(value, str)):
                cleaned[key] = value
            elif key == "response" and isinstance(value, dict):
                cleaned[key] = self.response(value)
            elif not value or key == "delta":
                cleaned[key] = self._values.clean(value, (), key)
            elif key == "item":
                cleaned[key] = self._values.clean(value, at_item, key)
            else:
                cleaned[key] = self._values.clean(value, enter(at_item, key), key)
        return cleaned

    def _at_output(self, event: JsonObject) -> Cursor:
        """The cursor at the item, or the part of it, that an event is about."""
        index = event.get("output_index")
        cursor = enter(enter(self._root, "output"), index if isinstance(index, int) else 0)
        for key in ("content", "summary"):
            index = event.get(f"{key}_index")
            if isinstance(index, int):
                part = enter(enter(cursor, key), index)
                return part + tuple(("part", *steps) for steps in part)
        return cursor


def _for_input_and_output(root: Cursor) -> Cursor:
    """The app sends back the items that it receives, so a path into either list holds for both."""
    mirrored = []
    for steps in root:
        for one, other in (("input", "output"), ("output", "input")):
            if steps[:2] == (one, Wild.ANY) and len(steps) > 2:
                mirrored.append((other, *steps[1:]))
    return (*root, *mirrored)
