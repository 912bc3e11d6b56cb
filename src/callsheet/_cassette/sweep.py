"""Where secrets lie in an exchange, and copying it without them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from urllib.parse import quote_plus

from callsheet._cassette.deltas import clean_deltas, clean_other_stream
from callsheet._cassette.secrets import Secrets, is_secret_field, looks_secret
from callsheet._cassette.selectors import JSON_IN_TEXT, QUERY, Cursor, Selectors, Wild, enter, selects
from callsheet._exchange import Exchange, Items, Pool, Reply, Request
from callsheet._json import Json, JsonObject, compact, parse_or, to_bytes
from callsheet._wire.endpoints import endpoint_of, is_turn, other_api_path
from callsheet._wire.events import Frame, event_of
from callsheet._wire.items import REDACTED

IDENTITY_FIELDS = ("user", "safety_identifier", "prompt_cache_key", "metadata")
URL_FIELDS = ("image_url", "file_url")

FORM = re.compile(r"[\w.%\[\]-]+=\S*")
_ORIGIN = re.compile(r"\w+://[^/?#]*")


class Sweep:
    """One pass over some exchanges, which visits each shared value once."""

    def __init__(
        self,
        text: Callable[[str], str],
        secrets: Secrets,
        selectors: Selectors,
        kept_headers: frozenset[str],
        tools: Mapping[str, str],
    ) -> None:
        self._text, self._secrets, self._selectors, self._kept_headers = text, secrets, selectors, kept_headers
        self._tools = tools
        self._pool = Pool()
        self._done: dict[tuple[int, Cursor, str], tuple[Json, Json]] = {}
        # The app sends back the items that it receives, so a path into either list holds for both.
        self._root = self._selectors.root + tuple(
            (other, *steps[1:])
            for steps in self._selectors.root
            for one, other in (("input", "output"), ("output", "input"))
            if steps[:2] == (one, Wild.ANY) and len(steps) > 2
        )

    def exchange(self, exchange: Exchange) -> Exchange:
        return replace(
            exchange, _sent=self._request(exchange._sent), _reply=self._reply(exchange._reply, exchange.method)
        )

    def _request(self, sent: Request) -> Request:
        fields = sent.fields
        if isinstance(fields, dict):
            if endpoint_of(sent.url) or (other_api_path(sent.url) and "model" in fields):
                fields = _without_identity(fields)
            if not is_turn(sent):
                fields = self._without_numbers(self._without_named(fields, always=True))
            fields = self._pool.fields(self._fields(fields))
        else:
            fields = self._value(self._without_named(fields, always=True), self._root)
        items = sent.items and self._pool.adopt(sent.items, self._item)
        return Request(sent.method, self._url(sent.url), fields, items, self._raw(sent.raw))

    def _reply(self, reply: Reply, method: str) -> Reply:
        kept = self._kept_headers | {"content-length"} if method == "HEAD" else self._kept_headers - {"content-length"}
        return replace(
            reply,
            headers={name: self._url(value) for name, value in reply.headers.items() if name in kept},
            body=None if reply.body is None else self._response(reply.body),
            events=None if reply.events is None else self._frames(reply.events),
            raw=self._raw(reply.raw),
            error_text=reply.error_text and self._url(reply.error_text),
        )

    def _response(self, body: JsonObject) -> JsonObject:
        is_ours = body.get("object") in ("response", "conversation") or "output" in body
        return self._fields(_without_identity(body) if is_ours else self._without_named(body, always=False))

    def _url(self, url: str) -> str:
        for name in (steps[0] for steps in enter(self._selectors.root, QUERY) if len(steps) == 1):
            url = re.sub(rf"(?<=[?&]{re.escape(quote_plus(str(name)))}=)[^&#]+", REDACTED, url)
        return self._text(self._secrets.from_url(url))

    def _raw(self, content: bytes | None) -> bytes | None:
        if content is None:
            return None
        if isinstance(value := parse_or(content), dict | list):
            cleaned = self._value(self._without_numbers(self._without_named(value, always=False)), self._root)
            content = content if cleaned == value else to_bytes(compact(cleaned))
        text = content.decode(errors="surrogateescape")
        if FORM.fullmatch(text):
            text = self._form(text)
        elif text.startswith("--"):
            text = self._secrets.from_multipart(text)
        elif text.startswith(("data:", "event:", ":")):
            text = clean_other_stream(text, self._text)
        return self._text(text).encode(errors="surrogateescape")

    def _form(self, text: str) -> str:
        pairs = [pair.partition("=") for pair in self._secrets.from_url(text).split("&")]
        return "&".join(name + sign + (REDACTED if selects(enter(self._root, name)) else v) for name, sign, v in pairs)

    def _fields(self, body: JsonObject) -> JsonObject:
        return {self._text(key): self._once(value, enter(self._root, key), key) for key, value in body.items()}

    def _item(self, node: Items) -> Json:
        cursor = self._selectors.at_item(enter(self._root, "input"), node.length - 1, node.item, self._tools)
        return self._once(node.item, cursor, "")

    def _once(self, value: Json, cursor: Cursor, key: str) -> Json:
        mark = (id(value), cursor, key)
        if mark not in self._done:
            self._done[mark] = value, self._value(value, cursor, key)  # Holding `value` keeps its id its own.
        return self._done[mark][1]

    def _value(self, value: Json, cursor: Cursor, key: str = "") -> Json:
        if value is None:
            return None
        if selects(cursor):
            self._learn(value)
            return REDACTED
        if isinstance(value, str):
            return value if key == "encrypted_content" else self._string(value, cursor, key)
        if isinstance(value, list):
            return [self._value(child, enter(cursor, index)) for index, child in enumerate(value)]
        if isinstance(value, dict):
            value = self._without_tool_secrets(value)
            return {self._text(key): self._value(child, enter(cursor, key), key) for key, child in value.items()}
        return value

    def _learn(self, value: Json, *, inside: bool = False) -> None:
        """A selected value's echoes go too. Inside a selected object, words such as "shipped" are left out."""
        if isinstance(value, str):
            if not inside or "@" in value or looks_secret(value):
                self._secrets.add(value)
            value = parse_or(value) if value.startswith(("{", "[")) else None
        for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            self._learn(child, inside=True)

    def _without_numbers(self, value: Json) -> Json:
        """Those that a pattern or a secret matches. Replacing them as text would leave no JSON."""
        if isinstance(value, dict):
            return {key: self._without_numbers(child) for key, child in value.items()}
        if isinstance(value, list):
            return list(map(self._without_numbers, value))
        return REDACTED if type(value) in (int, float) and self._text(str(value)) != str(value) else value

    def _string(self, text: str, cursor: Cursor, key: str) -> str:
        if key in URL_FIELDS and text.startswith("http"):
            text = self._secrets.from_url(text)
        if (cursor or key in JSON_IN_TEXT) and isinstance(value := parse_or(text), dict | list):
            cleaned = self._value(self._without_numbers(value), cursor)
            text = text if cleaned == value else compact(cleaned)
        return self._text(text)

    def _without_tool_secrets(self, value: JsonObject) -> JsonObject:
        """MCP tools and container network policies carry credentials, wherever they are declared."""
        if value.get("type") == "mcp":
            value = value | {key: self._hidden(value[key]) for key in ("authorization", "headers") if key in value}
            if isinstance(url := value.get("server_url"), str) and (origin := _ORIGIN.match(url)):
                rest = url[origin.end() :]
                for part in re.split("[/?&=]", rest):
                    self._secrets.consider(part)
                value["server_url"] = self._secrets.from_url(origin[0]) + (f"/{REDACTED}" if rest[1:] else rest)
        if isinstance(entries := value.get("domain_secrets"), list):
            hidden = [e | {"value": self._hidden(e.get("value"))} if isinstance(e, dict) else e for e in entries]
            value = value | {"domain_secrets": hidden}
        return value

    def _hidden(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {key: self._hidden(child) for key, child in value.items()}
        if isinstance(value, str):
            self._secrets.consider(value)
        return value and REDACTED

    def _without_named(self, value: Json, *, always: bool) -> Json:
        """Another service's body, without fields such as `api_key`. A reply keeps those too plain to be secrets."""
        if isinstance(value, list):
            return [self._without_named(child, always=always) for child in value]
        if not isinstance(value, dict):
            return value
        return {
            key: self._hidden(child)
            if isinstance(child, str) and is_secret_field(key) and (always or looks_secret(child))
            else self._without_named(child, always=always)
            for key, child in value.items()
        }

    def _frames(self, frames: Sequence[Frame]) -> tuple[Frame, ...]:
        cleaned = [self._frame(frame) for frame in frames]

        def clean(text: str, event: JsonObject) -> str:
            key = "arguments" if "arguments" in str(event.get("type")) else "text"
            return str(self._value(text, enter(self._at_output(event), key), key))

        clean_deltas(frames, cleaned, clean)
        return tuple(cleaned)

    def _frame(self, frame: Frame) -> Frame:
        if isinstance(frame, str):
            event = event_of(frame)
            if event and (cleaned := self._frame(event)) != event:
                return f"data: {compact(cleaned)}\n\n"
            return self._text(frame)
        at_item = self._at_output(frame)
        event = type(frame)()
        for key, value in frame.items():
            if key == "response" and isinstance(value, dict):
                event[key] = self._response(value)
            else:
                cursor = at_item if key == "item" else () if key in ("type", "delta") else enter(at_item, key)
                event[key] = value if key == "type" else self._value(value, cursor if value else (), key)
        return event

    def _at_output(self, event: JsonObject) -> Cursor:
        """The cursor at the item, or the part of it, that an event is about."""
        index = event.get("output_index")
        cursor = enter(enter(self._root, "output"), index if isinstance(index, int) else 0)
        for key in ("content", "summary"):
            if isinstance(index := event.get(f"{key}_index"), int):
                part = enter(enter(cursor, key), index)
                return part + tuple(("part", *steps) for steps in part)
        return cursor


def _without_identity(body: JsonObject) -> JsonObject:
    def hidden(value: Json) -> Json:
        return dict.fromkeys(value, REDACTED) if isinstance(value, dict) else value and REDACTED

    return body | {key: hidden(body[key]) for key in IDENTITY_FIELDS if key in body}
