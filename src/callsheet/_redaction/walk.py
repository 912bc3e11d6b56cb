"""Where secrets lie in an exchange, and copying it without them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit

from callsheet._exchange import Items, Pool, RawExchange, Reply, Request
from callsheet._json import Json, JsonObject, object_at, to_bytes
from callsheet._redaction import framing
from callsheet._redaction.cleaner import Cleaner
from callsheet._redaction.deltas import KeyPath, rejoin
from callsheet._redaction.fields import FoundIn, NamedFields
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
from callsheet._redaction.values import ValueCleaner
from callsheet._wire.endpoints import is_turn
from callsheet._wire.events import Frame
from callsheet._wire.items import REDACTED

_T = TypeVar("_T")

_BYTE_ORDER_MARK = "\ufeff"
_STREAMED_TEXT = ("text", "content", "response", "completion", "answer", "thinking")
"""What streams call their pieces of text, where not `delta`."""


class Walk:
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
        is_api_object = reply.body is not None and reply.body.get("object") in ("response", "conversation")
        if is_api_object or reply.events is not None:
            service = self._api
        if sent.connection is not None:
            events = _if_present(reply.events, lambda frames: tuple(map(self._with_kept_headers, frames)))
            reply = reply._replace(body=self._with_kept_headers(reply.body), events=events)
        return reply._replace(
            headers=self._headers(reply.headers, sent.method, service),
            body=_if_present(reply.body, service.response),
            events=_if_present(reply.events, service.frames),
            raw=service.raw(reply.raw, FoundIn.REPLY),
            error_text=_if_present(reply.error_text, service.message),
            reason=_if_present(reply.reason, service.message),
            exception=changed_scalars(reply.exception, service.message_or_value),
        )

    def _with_kept_headers(self, event: Json) -> Json:
        """On a WebSocket, an error carries the headers that HTTP would have."""
        headers = object_at(object_at(event, "error"), "headers")
        if not headers:
            return event
        kept = {name: value for name, value in headers.items() if name.lower() in self._kept_headers}
        return type(event)(event, error=event["error"] | {"headers": kept})

    def _headers(self, headers: Mapping[str, str], method: str, service: "_Service") -> dict[str, str]:
        kept = self._kept_headers - {"content-length"}
        if method == "HEAD":
            kept |= {"content-length"}  # Only here does the body not tell it.
        return {name: service.header(name, value) for name, value in headers.items() if name in kept}


def _if_present(value: _T | None, clean: Callable[[_T], _T]) -> _T | None:
    if value is None:
        return None
    return clean(value)


class _BodyKind(NamedTuple):
    found_in: FoundIn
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
        self._values = ValueCleaner(cleaner, with_numbers=not is_api)
        self._done: dict[tuple[int, Cursor, str, _BodyKind, bool], tuple[Json, Json]] = {}

    def request(self, sent: Request) -> Request:
        if isinstance(sent.fields, dict):
            kind = _BodyKind(FoundIn.REQUEST, in_turn=is_turn(sent))
            fields = self._pool.fields(self._fields(sent.fields, kind))
        else:
            fields = self._document(sent.fields, FoundIn.REQUEST)
        items = None
        if sent.input_list is not None:
            items = self._pool.adopt(sent.input_list, self._item)
        raw = self.raw(sent.raw, FoundIn.REQUEST)
        return replace(sent, url=self._url(sent.url), fields=fields, input_list=items, raw=raw)

    def response(self, body: JsonObject) -> JsonObject:
        return self._fields(body, _BodyKind(FoundIn.REPLY, in_turn=self._is_api))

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
        """Whether `redact` has `?name` or `$..name`."""
        root = self._selectors.root
        return (name,) in enter(root, QUERY) or (Wild.DESCEND, name) in root

    def _is_private_parameter(self, name: str) -> bool:
        return self._is_selected_parameter(name) or (self._is_api and is_identity_parameter(name))

    def _is_private_field(self, name: str) -> bool:
        return selects(enter(self._root, name)) or (self._is_api and is_identity_parameter(name))

    # JSON bodies

    def _fields(self, body: JsonObject, kind: _BodyKind) -> JsonObject:
        return {
            self._cleaner.text(key): self._field(value, enter(self._root, key), key, kind)
            for key, value in body.items()
        }

    def _field(self, value: Json, cursor: Cursor, key: str, kind: _BodyKind) -> Json:
        if not isinstance(value, list) or selects(cursor):
            return self._once(value, cursor, key, kind)

        # A chat sends its messages again in each request, in a new list.
        def element(index: int, child: Json) -> Json:
            return self._once(child, enter(cursor, index), key, kind, is_element=True)

        return changed_list(value, element)

    def _item(self, node: Items) -> Json:
        cursor = self._selectors.at_item(enter(self._root, "input"), node.length - 1, node.item, self._tools)
        return self._once(node.item, cursor, "input", _BodyKind(FoundIn.REQUEST, in_turn=self._is_api))

    def _once(self, value: Json, cursor: Cursor, key: str, kind: _BodyKind, *, is_element: bool = False) -> Json:
        """Clean the field `key` of a body, or an element of that field, unless an earlier request shared it."""
        mark = (id(value), cursor, key, kind, is_element)
        if mark in self._done:
            return self._done[mark][1]
        safe = value
        if self._is_api:
            safe = field_without_identity(key, safe)
        # Deeper inside a turn, a `password` is part of a schema or of what the model wrote.
        if not kind.in_turn or isinstance(safe, str):
            named = self._named(kind.found_in)
            if is_element:
                safe = named.in_list(safe, key)
            else:
                safe = named.at_top_of_body(safe, key)
        safe = self._values.clean(safe, cursor, key)
        self._done[mark] = value, safe  # Holding `value` keeps its id its own.
        return safe

    def _document(self, value: Json, found_in: FoundIn) -> Json:
        """A whole body, or a whole event, that shares nothing with others."""
        if self._is_api:
            value = without_identity(value)
        return self._values.clean(self._named(found_in).without_secrets(value), self._root)

    def _named(self, found_in: FoundIn) -> NamedFields:
        return NamedFields(self._cleaner.secrets, found_in, reads_text=not self._is_api)

    # Other bodies

    def raw(self, content: bytes | None, found_in: FoundIn) -> bytes | None:
        if content is None:
            return None
        body = content.decode(errors="surrogateescape")
        cleaned = self._body(body, found_in)
        if cleaned == body:
            return content
        try:
            return cleaned.encode(errors="surrogateescape")
        except UnicodeEncodeError:  # A JSON string that was spelt anew holds half of a surrogate pair.
            return to_bytes(cleaned)

    def _body(self, body: str, found_in: FoundIn) -> str:
        if is_multipart(body):
            return clean_multipart(body, self._cleaner, self._is_private_field)
        if is_binary(body):
            return self._cleaner.secrets.without_echoes(body)
        content = body.removeprefix(_BYTE_ORDER_MARK)
        value = self._cleaner.parse(content)
        if value is not None:
            text = self._cleaner.around_json(respell(content, value, self._document(value, found_in)))
            return body.removesuffix(content) + text
        if FORM.fullmatch(body.rstrip()):
            return clean_form(body, self._cleaner, self._is_private_field)
        frames = framing.split_events(body)
        if frames:
            events = self._other_events([framing.read_data(frame) for frame in frames], found_in)
            return "".join(map(self._frame_with, frames, events))
        lines = framing.split_json_lines(body)
        if lines:
            events = self._other_events([framing.read_line(line) for line in lines], found_in)
            written = map(framing.write_line, lines, events)
            return "".join(self._cleaner.around_json(line) for line in written)
        if is_bare_token(body):
            self._cleaner.secrets.add(body.strip())
            return REDACTED
        return self._cleaner.text(self._named(found_in).in_text(body))

    # Streams

    def _other_events(self, events: list[Json], found_in: FoundIn) -> list[Json]:
        def clean(text: str, event: Json, path: KeyPath) -> str:
            if not path or "delta" in path or path[-1] in _STREAMED_TEXT:
                return self._cleaner.text(text)
            # These may be ids that only happen to follow each other, so nothing but a known secret counts.
            return self._cleaner.secrets.without_echoes(text)

        return [self._document(event, found_in) for event in rejoin(events, clean)]

    def _frame_with(self, frame: str, event: Json) -> str:
        return framing.change_other_lines(framing.write_data(frame, event), self._cleaner.text)

    def frames(self, frames: Sequence[Frame]) -> tuple[Frame, ...]:
        """A Responses stream."""

        def clean(text: str, event: Json, path: KeyPath) -> str:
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
            is_cleaned_delta = key == "delta" and isinstance(value, str)  # `rejoin` has cleaned its whole text.
            if key == "type" or is_cleaned_delta:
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
        if not isinstance(index, int):
            index = 0
        cursor = enter(enter(self._root, "output"), index)
        for key in ("content", "summary"):
            index = event.get(f"{key}_index")
            if isinstance(index, int):
                part = enter(enter(cursor, key), index)
                # An event has a part's text either at its top, or under `part`.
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
