"""What changed between two histories, less what changes in every recording: ids, times and encrypted content."""

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from hashlib import sha256
from typing import NamedTuple

from callsheet._exchange import RawExchange
from callsheet._json import Json, JsonObject, fingerprint, parse_or, to_bytes
from callsheet._ledger import Entry, RawHistory, Turn
from callsheet._report.transcript import Row, Writer, totals
from callsheet._text import plain
from callsheet._wire.endpoints import endpoint_of
from callsheet._wire.items import result_of, text_at

_SHOWN_ELSEWHERE = frozenset({"model", "instructions", "tools", "input", "previous_response_id", "conversation"})
_VOLATILE = frozenset({"encrypted_content", "call_id", "approval_request_id", "container_id", "obfuscation"})
_ID = re.compile(
    r"\b(resp|conv|msg|rs|fc|call|cntr|ws|fs|ci|mcp|mcpr|cmp)_(?=[A-Za-z]*\d|[a-z]*[A-Z])[A-Za-z0-9]{16,}\b"
)
_LONGEST_LINE = 2000
_CONTEXT = 2


class Line(NamedTuple):
    sign: str
    """`-`, `+`, a space for context, or `@` for the turn that the next lines are in."""
    text: str


class _Fact(NamedTuple):
    place: str
    text: str


def difference(old: RawHistory, new: RawHistory) -> list[Line]:
    """A unified diff of two histories' transcripts; empty where they are alike."""
    before, after = list(_facts(old)), list(_facts(new))
    texts = [fact.text for fact in before], [fact.text for fact in after]
    if texts[0] == texts[1]:
        return []
    lines, place = [], None
    for group in SequenceMatcher(None, *texts).get_grouped_opcodes(_CONTEXT):
        if place:
            lines.append(Line(" ", "  ..."))
        for action, old_start, old_end, new_start, new_end in group:
            gone = [] if action == "equal" else [("-", fact) for fact in before[old_start:old_end]]
            here = [(" " if action == "equal" else "+", fact) for fact in after[new_start:new_end]]
            for sign, fact in _by_place(gone + here):
                if fact.place != place:
                    lines.append(Line("@", place := fact.place))
                lines.append(Line(sign, fact.text))
    return lines


def _by_place(changes: list[tuple[str, _Fact]]) -> list[tuple[str, _Fact]]:
    """Where a change spans turns, each turn's old lines go beside its new ones."""
    order = {place: index for index, place in enumerate(dict.fromkeys(fact.place for _, fact in changes))}
    return sorted(changes, key=lambda change: (change[1].place == "total", order[change[1].place]))


def _facts(history: RawHistory) -> Iterator[_Fact]:
    if not history.exchanges:
        return
    writer = _ComparableWriter(history)
    for index, exchange in enumerate(history.exchanges):
        turn = writer.turns.get(index)
        for row in writer.block(index, exchange):
            for line in str(row).split("\n"):
                yield _Fact(f"turn {turn.number}" if turn else "other requests", _shortened(_ID.sub(r"\1_...", line)))
    yield _Fact("total", str(totals(history)._replace(kind="note")))


def _shortened(line: str) -> str:
    """A very long line, such as an image, cut in a way that still tells it from any other."""
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}... {_digest(to_bytes(line))}"


def _digest(content: bytes) -> str:
    return f"({len(content):,} bytes, sha256 {sha256(content).hexdigest()[:10]})"


def _canonical(value: Json) -> str:
    """One spelling for equal JSON, whether or not it came as text."""
    if isinstance(value, str):
        parsed = parse_or(value)
        if not isinstance(parsed, dict | list):
            return "\n".join(map(plain, value.split("\n")))
        value = parsed
    return plain(json.dumps(value, ensure_ascii=False, sort_keys=True))


class _ComparableWriter(Writer):
    """A transcript with nothing clipped, nothing volatile, and one fact to a line."""

    def __init__(self, history: RawHistory) -> None:
        super().__init__(history, None, short=False)
        self._last: dict[str, Json] = {}
        self._last_tools: dict[tuple[str, str], str] = {}

    def _heading(self, turn: Turn) -> Iterator[Row]:
        body = turn.response.body if turn.response else {}
        state = (
            "previous_response_id" if turn.fields.get("previous_response_id") else turn.conversation and "conversation"
        )
        yield from self._if_changed("model", turn.fields.get("model"))
        yield from self._if_changed("answered by", body.get("model", self._last.get("answered by")))
        yield from self._if_changed("state", state)

    def _if_changed(self, label: str, value: Json) -> Iterator[Row]:
        last, self._last[label] = self._last.get(label), value
        if last is not value and fingerprint(last) != fingerprint(value):
            yield Row("note", plain(label), "(none)" if value is None else _canonical(value))

    def _setup(self, turn: Turn) -> Iterator[Row]:
        yield from self._if_changed("instructions", turn.fields.get("instructions"))
        earlier = self._last.keys() - {"answered by", "state"}
        for name in sorted((turn.fields.keys() | earlier) - _SHOWN_ELSEWHERE):
            yield from self._if_changed(name, turn.fields.get(name))
        tools = {
            (tool.name or tool.type or "?", key): _canonical(value)
            for tool in turn.tools()
            for key, value in sorted(tool.definition.items())
            if key not in ("name", "tools") and value is not None
        }
        for (name, key), text in tools.items():
            if self._last_tools.get((name, key)) != text:
                yield Row("note", "tool", f"{plain(name)} {plain(key)}: {text}")
        for name in sorted({name for name, _ in self._last_tools} - {name for name, _ in tools}):
            yield Row("note", "tool", f"{plain(name)} is no longer offered")
        self._last_tools = tools

    def _item(self, entry: Entry) -> Iterator[Row]:
        content = entry.item.get("content")
        if entry.role == "message":
            parts = content if isinstance(content, list) else [content]
            for part in parts:
                text = text_at(part, "text")
                yield Row("note", plain(str(entry.item.get("role"))), _canonical(part if text is None else text))
        elif entry.role in ("call", "output"):
            yield from super()._item(entry)
        elif entry.role != "reasoning":
            kept = {key: value for key, value in entry.item.items() if key not in _VOLATILE and key != "id"}
            yield Row("note", "item", _canonical(kept))

    def _brief(self, value: Json) -> str:
        return _canonical(value)

    def _tag(self, key: str | None) -> str:
        return ""

    def _result(self, output: JsonObject) -> str:
        return _canonical(result_of(output))

    def _ending(self, turn: Turn, exchange: RawExchange) -> Iterator[Row]:
        yield from super()._ending(turn, exchange)
        if turn.response and isinstance(usage := turn.response.body.get("usage"), dict):
            counts = (_canonical(usage.get(name)) for name in ("input_tokens", "output_tokens"))
            yield Row("note", "tokens", "{} in, {} out".format(*counts))

    def _http(self, exchange: RawExchange) -> Iterator[Row]:
        endpoint = endpoint_of(exchange.url)
        if endpoint and endpoint.kind == "response" and exchange.method == "GET":
            return  # The number of polls is luck.
        yield from (row._replace(kind="note") for row in super()._http(exchange))
        sent, reply = exchange.sent, exchange.reply
        for label, content in (
            () if endpoint else (("sent", sent.raw or sent.body), ("received", reply.raw or reply.body))
        ):
            if isinstance(content, bytes):
                content = parse_or(content) or _digest(content)
            if content is not None:
                yield Row("note", label, _canonical(content))
