"""How a sent request differs in meaning from a recorded one."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from callsheet._cassette.redact import Redactor
from callsheet._cassette.selectors import JSON_IN_TEXT, QUERY, Cursor, Key, Selectors, answered_tool, enter, selects
from callsheet._cassette.sweep import FORM, IDENTITY_FIELDS, URL_FIELDS
from callsheet._exchange import Items, Request
from callsheet._json import Json, JsonObject, parse_or
from callsheet._wire.endpoints import endpoint_of, other_api_path
from callsheet._wire.items import REDACTED

ABSENT = object()
ADDRESS = "URL"

_LOOPBACK = re.compile(r"localhost|127\.\d+\.\d+\.\d+|::1")
_SERVER_PARAMETERS = ("api-version", "beta")
_BOUNDARY = re.compile(rb"--([^\r\n]+)\r\n")


class Difference(NamedTuple):
    path: tuple[Key, ...]
    recorded: Json
    """Or `ABSENT`, as `sent` may be."""
    sent: Json
    tool: str | None = None
    """The tool whose output the path leads into."""


@lru_cache(maxsize=1024)
def address(url: str, *, any_host: bool) -> tuple[str, Mapping[str, list[str]]]:
    """The place that a URL names, and its query. `any_host` is for requests to the model server."""
    parts = urlsplit(url)
    query = parse_qs(parts.query, keep_blank_values=True)
    endpoint = endpoint_of(url)
    if path := any_host and (endpoint.path if endpoint else other_api_path(url)):
        return path, {name: values for name, values in query.items() if name not in _SERVER_PARAMETERS}
    # A local server gets another port in each run.
    local = _LOOPBACK.fullmatch(parts.hostname or "")
    host = "localhost" if local else re.sub(r"^.*@|:(80|443)$", "", parts.netloc.lower())
    return f"{host}{parts.path or '/'}", query


class Comparison:
    def __init__(
        self,
        ignore: Selectors,
        redactor: Redactor,
        tools: Mapping[str, str],
        on_gap: Callable[[str], None] = lambda text: None,
    ) -> None:
        """`on_gap` is told what was sent wherever the recording has lost a secret."""
        self._ignore, self._redactor, self._tools, self._on_gap = ignore, redactor, tools, on_gap
        self._same_inputs: dict[tuple[Items, Items], bool] = {}

    def same(self, recorded: Request, sent: Request, *, any_host: bool) -> bool:
        """Like having no `differences`, but goes over only the items that an earlier call did not."""
        if any(self._outside_input(recorded, sent, any_host)):
            return False
        if recorded.items and sent.items and recorded.items.length == sent.items.length:
            return self._same_input(recorded.items, sent.items)
        return not any(self._in_input(recorded, sent))

    def differences(self, recorded: Request, sent: Request, *, any_host: bool) -> Iterator[Difference]:
        yield from self._outside_input(recorded, sent, any_host)
        yield from self._in_input(recorded, sent)

    def _same_input(self, recorded: Items, sent: Items) -> bool:
        pending = []
        while recorded is not sent and (recorded, sent) not in self._same_inputs and recorded.parent and sent.parent:
            pending.append((recorded, sent))
            recorded, sent = recorded.parent, sent.parent
        same = self._same_inputs.get((recorded, sent), True)
        for recorded, sent in reversed(pending):
            same = same and not any(self._item(recorded.length - 1, recorded.item, sent.item))
            self._same_inputs[recorded, sent] = same
        return same

    def _outside_input(self, recorded: Request, sent: Request, any_host: bool) -> Iterator[Difference]:
        (was, old_query), (now, new_query) = (address(r.url, any_host=any_host) for r in (recorded, sent))
        if recorded.method != sent.method or not self._same_text(was, now, ends_gap="/"):
            yield Difference((ADDRESS,), f"{recorded.method} {was}", f"{sent.method} {now}")
        root = self._ignore.root
        if old_query or new_query:
            yield from self._values(_flat(old_query), _flat(new_query), enter(root, QUERY), (QUERY,))
        yield from self._values(_outline(recorded), _outline(sent), root, ())

    def _in_input(self, recorded: Request, sent: Request) -> Iterator[Difference]:
        cursor = enter(self._ignore.root, "input")
        if recorded.items and sent.items and not selects(cursor):
            for index, pair in enumerate(zip_longest(recorded.items.to_list(), sent.items.to_list(), fillvalue=ABSENT)):
                yield from self._item(index, *pair)
        elif recorded.items or sent.items or _text_input(recorded) is not ABSENT or _text_input(sent) is not ABSENT:
            was, now = (r.items.to_list() if r.items else _text_input(r) for r in (recorded, sent))
            yield from self._values(was, now, cursor, ("input",))

    def _item(self, index: int, recorded: Json, sent: Json) -> Iterator[Difference]:
        cursor = self._ignore.at_item(enter(self._ignore.root, "input"), index, recorded, self._tools)
        for difference in self._values(recorded, sent, cursor, ("input", index)):
            in_output = difference.path[2:3] == ("output",)
            yield difference._replace(tool=answered_tool(recorded, self._tools)) if in_output else difference

    def _values(self, recorded: Json, sent: Json, cursor: Cursor, path: tuple[Key, ...]) -> Iterator[Difference]:
        if recorded is sent or selects(cursor):
            return
        if recorded is ABSENT or sent is ABSENT:
            yield Difference(path, recorded, sent)
        elif isinstance(recorded, dict) and isinstance(sent, dict):
            sent = self._with_recorded_keys(recorded, sent)
            for key in recorded | sent:
                if key != "encrypted_content" or (key in recorded) != (key in sent):  # It differs between events.
                    was, now = recorded.get(key, ABSENT), sent.get(key, ABSENT)
                    yield from self._values(was, now, enter(cursor, key), (*path, key))
        elif isinstance(recorded, list) and isinstance(sent, list):
            for index, (was, now) in enumerate(zip_longest(recorded, sent, fillvalue=ABSENT)):
                yield from self._values(was, now, enter(cursor, index), (*path, index))
        elif isinstance(recorded, str) and isinstance(sent, str):
            yield from self._strings(recorded, sent, cursor, path)
        elif REDACTED not in (recorded, sent) and not self._same_scalar(recorded, sent):
            yield Difference(path, recorded, sent)

    def _with_recorded_keys(self, recorded: JsonObject, sent: JsonObject) -> JsonObject:
        """Keys can vary or be redacted too, as in a map by id."""
        lost = [key for key in recorded if key not in sent]
        new = [key for key in sent if key not in recorded] if lost else []
        twins = {now: was for was, now in zip(lost, new, strict=False) if self._same_text(was, now)}
        return {twins.get(key, key): value for key, value in sent.items()} if twins else sent

    def _strings(self, recorded: str, sent: str, cursor: Cursor, path: tuple[Key, ...]) -> Iterator[Difference]:
        if recorded == REDACTED and path and path[0] not in IDENTITY_FIELDS:
            self._on_gap(sent)
        if self._same_text(recorded, sent) or (
            path and path[-1] in URL_FIELDS and self._same_text(recorded, self._redactor.url(sent))
        ):
            return
        if cursor or (path and path[-1] in JSON_IN_TEXT):
            was, now = parse_or(recorded, ABSENT), parse_or(sent, ABSENT)
            spelt_as_json = path[-1:] and path[-1] in JSON_IN_TEXT
            if was is not ABSENT and now is not ABSENT and (spelt_as_json or isinstance(was, dict | list)):
                yield from self._values(was, now, cursor, path)
                return
        yield Difference(path, recorded, sent)

    def _same_scalar(self, recorded: Json, sent: Json) -> bool:
        if type(recorded) in (int, float) and type(sent) in (int, float):
            return bool(recorded == sent) or self._same_text(str(recorded), str(sent))
        return type(recorded) is type(sent) and recorded == sent

    def _same_text(self, recorded: str, sent: str, ends_gap: str = "") -> bool:
        if recorded == sent or REDACTED in (recorded, sent):
            return True
        if REDACTED in recorded:
            sent = self._redactor.text(sent)
        recorded, sent = self._ignore.replace(recorded, "\0"), self._ignore.replace(sent, "\0")
        if recorded == sent or REDACTED not in recorded:
            return recorded == sent
        # In replay a key is a stand-in that we can't know. It must not hide a change beside it.
        ends_gap += '"\n' if self._redactor.has_paths else '"\n\t '
        gaps = _gaps(recorded, sent)
        if gaps is None or not set(ends_gap).isdisjoint("".join(gaps)):
            return False
        for gap in gaps:
            self._on_gap(gap)
        return True


def _gaps(recorded: str, sent: str) -> list[str] | None:
    """What `sent` has wherever `recorded` lost a secret, if they are otherwise the same."""
    first, *middle, last = recorded.split(REDACTED)
    if not sent.startswith(first) or not sent.endswith(last) or len(first) + len(last) > len(sent):
        return None
    rest, gaps = sent[len(first) : len(sent) - len(last)], []
    for part in filter(None, middle):
        gap, found, rest = rest.partition(part)
        if not found:
            return None
        gaps.append(gap)
    return [*gaps, rest]


def without_boundary(content: bytes) -> bytes:
    """A multipart body with a fixed boundary in place of its random one."""
    boundary = _BOUNDARY.match(content)
    return content.replace(boundary[1], b"boundary") if boundary else content


def _flat(parameters: Mapping[str, list[str]]) -> Json:
    return {name: values[0] if len(values) == 1 else values for name, values in parameters.items()}


def _text_input(request: Request) -> Json:
    return request.fields.get("input", ABSENT) if isinstance(request.fields, dict) else ABSENT


def _outline(request: Request) -> Json:
    """The body, less `input`, as a value to compare."""
    if isinstance(request.fields, dict):
        return {key: value for key, value in request.fields.items() if key != "input"}
    if request.raw is None:
        return request.fields
    text = without_boundary(request.raw).decode(errors="surrogateescape")
    return _flat(parse_qs(text, keep_blank_values=True, errors="surrogateescape")) if FORM.fullmatch(text) else text
