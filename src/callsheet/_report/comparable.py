"""A history as lines to compare: nothing clipped, one fact to a line, and no ids, times or encrypted content."""

import json
import re
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

from callsheet._exchange import RawExchange, Reply
from callsheet._json import Json, JsonObject, fingerprint, parse_or, text_at, to_bytes
from callsheet._ledger import Entry, RawHistory, Turn
from callsheet._report.transcript import totals
from callsheet._report.writer import Row, Writer
from callsheet._rules.wording import label_of
from callsheet._text import plain
from callsheet._wire.endpoints import endpoint_of
from callsheet._wire.items import result_of
from callsheet._wire.kinds import KINDS

_SHOWN_ELSEWHERE = frozenset(
    {"type", "model", "instructions", "tools", "input", "previous_response_id", "conversation"}
)
_VOLATILE = frozenset(
    {"id", "encrypted_content", "call_id", "approval_request_id", "container_id", "obfuscation", "fingerprint"}
)
_ID_PREFIXES = sorted({"resp", "conv", "call", "cntr", *(kind.id_prefix for kind in KINDS.values())} - {"item"})
# The lookahead asks for a digit or a capital, so that a long name in the app's own code is not taken for an id.
_ID = re.compile(rf"\b({'|'.join(_ID_PREFIXES)})_(?=[A-Za-z]*\d|[a-z]*[A-Z])[A-Za-z0-9]{{16,}}\b")
_LONGEST_LINE = 2000


class Fact(NamedTuple):
    place: str
    """Such as `turn 2`. It is not compared, so that an added turn doesn't change every later one."""
    text: str


def facts_of(history: RawHistory) -> Iterator[Fact]:
    if not history.exchanges:
        return
    writer = _ComparableWriter(history)
    for index, exchange in enumerate(history.exchanges):
        turn = writer.turns.get(index)
        place = f"turn {turn.number}" if turn else "other requests"
        for row in writer.rows_of(index, exchange):
            for line in str(row).split("\n"):
                without_ids = _ID.sub(r"\1_...", line)
                yield Fact(place, _shortened(without_ids))
    yield Fact("total", str(totals(history)._replace(kind="note")))


def _shortened(line: str) -> str:
    """A very long line, such as an image, cut in a way that still tells it from any other."""
    if len(line) <= _LONGEST_LINE:
        return line
    return f"{line[:_LONGEST_LINE]}... {_digest(to_bytes(line))}"


def _digest(content: bytes) -> str:
    return f"({len(content):,} bytes, sha256 {sha256(content).hexdigest()[:10]})"


def _canonical(value: Json) -> str:
    """One spelling for equal JSON, whether or not it came as text."""
    if isinstance(value, str):
        parsed = parse_or(value)
        if not isinstance(parsed, dict | list):
            return "\n".join(plain(line) for line in value.split("\n"))
        value = parsed
    return plain(json.dumps(value, ensure_ascii=False, sort_keys=True))


class _ComparableWriter(Writer):
    def __init__(self, history: RawHistory) -> None:
        super().__init__(history)
        self._last_values: dict[str, Json] = {}  # By label.
        self._last_tools: dict[tuple[str, str], str] = {}  # By the tool's name, and the name of its field.

    def heading_rows(self, turn: Turn, *, is_retry: bool) -> Iterator[Row]:
        yield from self._if_changed("model", turn.fields.get("model"))
        if turn.response and "model" in turn.response.body:
            yield from self._if_changed("answered by", turn.response.body["model"])
        state = None
        if turn.fields.get("previous_response_id"):
            state = "previous_response_id"
        elif turn.conversation:
            state = "conversation"
        yield from self._if_changed("state", state)
        yield from self._if_changed("socket", turn.request.connection)

    def setup_rows(self, turn: Turn) -> Iterator[Row]:
        yield from self._if_changed("instructions", turn.fields.get("instructions"))
        # The fields of earlier requests are looked at too, since to drop one is a change.
        earlier_fields = self._last_values.keys() - {"answered by", "state", "socket"}
        for name in sorted((turn.fields.keys() | earlier_fields) - _SHOWN_ELSEWHERE):
            yield from self._if_changed(name, turn.fields.get(name))
        yield from self._changed_tools(turn)

    def spell(self, value: Json) -> str:
        return _canonical(value)

    def spell_result(self, output: JsonObject) -> str:
        return _canonical(result_of(output))

    def spell_key(self, key: str | None) -> str:
        return ""

    def item_rows(self, entry: Entry) -> Iterator[Row]:
        if entry.role == "message":
            speaker = plain(str(entry.item.get("role")))
            content = entry.item.get("content")
            parts = content if isinstance(content, list) else [content]
            for part in parts:
                text = text_at(part, "text")
                yield Row("note", speaker, _canonical(part if text is None else text))
        elif entry.role in ("call", "output"):
            yield from super().item_rows(entry)
        elif entry.role != "reasoning":
            kept = {key: value for key, value in entry.item.items() if key not in _VOLATILE}
            yield Row("note", "item", _canonical(kept))

    def ending_rows(self, turn: Turn, reply: Reply) -> Iterator[Row]:
        yield from super().ending_rows(turn, reply)
        usage = turn.response.usage if turn.response else None
        if usage is not None:
            tokens_in = _canonical(usage.get("input_tokens"))
            tokens_out = _canonical(usage.get("output_tokens"))
            yield Row("note", "tokens", f"{tokens_in} in, {tokens_out} out")

    def other_request_rows(self, exchange: RawExchange) -> Iterator[Row]:
        endpoint = endpoint_of(exchange.url)
        if endpoint and endpoint.kind == "response" and exchange.method == "GET":
            return  # The number of polls depends only on timing.
        for row in super().other_request_rows(exchange):
            yield row._replace(kind="note")
        if not endpoint:  # The bodies of the API's own endpoints are full of ids and times.
            yield from _body_rows("sent", exchange.sent.raw or exchange.sent.body)
            yield from _body_rows("received", exchange.reply.raw or exchange.reply.body)

    def _if_changed(self, label: str, value: Json) -> Iterator[Row]:
        last = self._last_values.get(label)
        self._last_values[label] = value
        if last is not value and fingerprint(last) != fingerprint(value):
            yield Row("note", plain(label), "(none)" if value is None else _canonical(value))

    def _changed_tools(self, turn: Turn) -> Iterator[Row]:
        tools = {}
        for tool in turn.tools():
            name = f"{tool.namespace}.{label_of(tool)}" if tool.namespace else label_of(tool)
            for field, value in sorted(tool.definition.items()):
                if field not in ("name", "tools") and value is not None:
                    tools[name, field] = _canonical(value)
        for (name, field), text in tools.items():
            if self._last_tools.get((name, field)) != text:
                yield Row("note", "tool", f"{plain(name)} {plain(field)}: {text}")
        withdrawn = {name for name, _ in self._last_tools} - {name for name, _ in tools}
        for name in sorted(withdrawn):
            yield Row("note", "tool", f"{plain(name)} is no longer offered")
        for name, field in sorted(self._last_tools.keys() - tools.keys()):
            if name not in withdrawn:
                yield Row("note", "tool", f"{plain(name)} {plain(field)}: (none)")
        self._last_tools = tools


def _body_rows(label: str, body: Json) -> Iterator[Row]:
    if isinstance(body, bytes):
        body = parse_or(body) or _digest(body)
    if body is not None:
        yield Row("note", label, _canonical(body))
