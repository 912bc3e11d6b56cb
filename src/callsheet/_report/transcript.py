"""A history as a conversation to read: each item once, and each call beside its output."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from callsheet._exchange import RawExchange
from callsheet._finding import Finding
from callsheet._json import Json, JsonObject, compact
from callsheet._ledger import Entry, Issued, RawHistory, Turn
from callsheet._report.grouping import grouped, one_line
from callsheet._text import brief, clip, counted, listed, plain
from callsheet._wire.items import list_at, name_of, payload_of, result_of, text_at, text_of

WIDTH = 400

_SHORT_WIDTH = 100
_SHORT_BLOCKS = 5
_SHORT_ROWS = 10
_LABEL_WIDTH = 12


class Row(NamedTuple):
    kind: str
    """`heading`, `user`, `model`, `call`, `output`, `note`, `error`, or a finding's level."""
    label: str
    text: str

    def __str__(self) -> str:
        if self.kind == "heading":
            return f"{self.label}  {self.text}".rstrip()
        first, *rest = self.text.split("\n")
        lines = [
            f"  {self.label:<{_LABEL_WIDTH}} {first}",
            *(line and " " * (_LABEL_WIDTH + 3) + line for line in rest),
        ]
        return "\n".join(lines) if self.text else lines[0].rstrip()


def transcript(history: RawHistory, findings: Sequence[Finding] = (), *, short: bool = False) -> str:
    """The whole conversation or, if `short`, the few turns around the first finding."""
    return "\n".join(map(str, rows(history, findings, short=short)))


def rows(
    history: RawHistory, findings: Sequence[Finding] = (), *, short: bool = False, width: int | None = WIDTH
) -> list[Row]:
    """The lines of a transcript. Each piece of recorded text is plain, and at most `width` characters."""
    by_exchange = defaultdict(list)
    for finding in findings:
        by_exchange[finding.exchange].append(finding)
    writer = Writer(history, width, short)
    blocks = {
        index: [*writer.block(index, exchange), *_finding_rows(by_exchange[index], short)]
        for index, exchange in enumerate(history.exchanges)
        if not short or index in writer.turns
    }
    if short:
        return list(_shortened(blocks, next((finding.exchange for finding in findings), None)))
    return [*(row for block in blocks.values() for row in block), totals(history)]


def _finding_rows(findings: list[Finding], short: bool) -> Iterator[Row]:
    if short and findings:
        yield Row(findings[0].level, "!", ", ".join(dict.fromkeys(finding.rule for finding in findings)))
    for alike, details in () if short else grouped(findings):
        yield from (Row(finding.level, f"! {finding.level}", one_line(finding)) for finding in alike)
        yield from (Row("note", "", line) for line in details if alike[0].level != "advice")


def _shortened(blocks: dict[int, list[Row]], focus: int | None) -> Iterator[Row]:
    order = list(blocks)
    end = order.index(focus) + 2 if focus in blocks and focus is not None else len(order)
    end = min(max(end, _SHORT_BLOCKS), len(order))
    shown = sorted({*order[:1], *order[max(end - _SHORT_BLOCKS + 1, 0) : end]})
    skipped = 0
    for index, block in blocks.items():
        if index not in shown:
            skipped += 1
            continue
        if skipped:
            yield Row("heading", "...", counted(skipped, "request"))
        skipped, hidden = 0, len(block) - _SHORT_ROWS
        yield from (
            block if hidden <= 1 else [*block[:3], Row("note", "...", counted(hidden, "line")), *block[hidden + 3 :]]
        )
    if skipped:
        yield Row("heading", "...", counted(skipped, "request"))


def totals(history: RawHistory) -> Row:
    tokens = history.tokens
    used = f"{counted(tokens.total, 'token')} ({tokens.input:,} in, {tokens.output:,} out)"
    turns, calls = counted(history.turn_count, "turn"), counted(history.call_count, "call")
    return Row("heading", "total", f"{turns}, {calls}, {used}")


class Writer:
    """Writes the exchanges of a history in order, and remembers what it has shown."""

    def __init__(self, history: RawHistory, width: int | None, short: bool) -> None:
        self.turns = {turn.exchange: turn for turn in history.ledger.turns}
        self._width, self._short = width, short
        self._numbers: set[int] = set()
        self._shown_items: set[tuple[int, int]] = set()
        self._model_texts: set[str] = set()
        self._settings: dict[str, Json] = {}

    def block(self, index: int, exchange: RawExchange) -> Iterator[Row]:
        if turn := self.turns.get(index):
            yield from self._heading(turn)
            if turn.number not in self._numbers:  # A retry sends nothing new.
                yield from () if self._short else self._setup(turn)
                yield from self._sent(turn)
            self._numbers.add(turn.number)
            yield from self._received(turn)
            yield from self._ending(turn, exchange)
        else:
            yield from self._http(exchange)

    def _http(self, exchange: RawExchange) -> Iterator[Row]:
        url = urlsplit(exchange.url)  # The query and the user part may hold secrets.
        target = f"{exchange.method} {url.netloc.rpartition('@')[2]}{url.path}"
        yield Row("heading", "http", f"{brief(target, WIDTH)}  {exchange.status or 'no reply'}")

    def _brief(self, value: Json) -> str:
        if self._short:
            return brief(value, _SHORT_WIDTH)
        text = value.replace("\r\n", "\n").strip("\n") if isinstance(value, str) else compact(value)
        return "\n".join(map(plain, (clip(text, self._width) if self._width else text).split("\n")))

    def _tag(self, key: str | None) -> str:
        return f"  [{brief(key or 'no call_id')}]"

    def _heading(self, turn: Turn) -> Iterator[Row]:
        notes = [brief(text_at(turn.fields, "model") or "")]
        if turn.number in self._numbers:
            notes.append("retry")
        elif turn.previous and turn.previous.turn:
            notes.append(f"chained to turn {turn.previous.turn.number}")
        elif previous := text_at(turn.fields, "previous_response_id"):
            notes.append(f"chained to {brief(previous)}")
        elif turn.conversation:
            notes.append(f"in {brief(turn.conversation)}")
        elif turn.follows and turn.follows.turn and turn.follows.turn.number != turn.number - 1:
            notes.append(f"goes on from turn {turn.follows.turn.number}")
        usage = turn.response.body.get("usage") if turn.response else None
        if not self._short and isinstance(usage, dict) and type(tokens := usage.get("total_tokens")) is int:
            notes.append(counted(tokens, "token"))
        yield Row("heading", f"turn {turn.number}", ", ".join(filter(None, notes)))

    def _setup(self, turn: Turn) -> Iterator[Row]:
        names = [brief(tool.name or tool.type or "?", 64) for tool in turn.tools()]
        for label, value in (("instructions", turn.fields.get("instructions")), ("tools", listed(names, 20))):
            if value and value != self._settings.get(label):
                yield Row("note", label, self._brief(value))
            self._settings[label] = value

    def _sent(self, turn: Turn) -> Iterator[Row]:
        shown = [row for entry in turn.new if not self._was_shown(entry, turn) for row in self._item(entry)]
        yield from shown
        if not shown and not turn.follows and not turn.new and turn.context.item:
            yield from self._item(turn.context)  # The same request again.

    def _was_shown(self, entry: Entry, turn: Turn) -> bool:
        if entry.role == "output" and entry.call and entry.surplus >= 0:
            if entry.origin and entry.origin.output and entry.origin.output.item is entry.item:
                return True
        elif entry.role != "output" and (entry.issued or entry.origin or (entry.role == "reasoning" and turn.follows)):
            return True
        if entry.item.get("role") == "assistant" and text_of(entry.item.get("content")) in self._model_texts:
            return True
        # An item that only moved, as when older ones are trimmed, is not news. A user's repeated last word is.
        key = (turn.thread, id(entry.item))
        moved = key in self._shown_items and (entry is not turn.context or entry.role != "message")
        self._shown_items.add(key)
        return moved

    def _item(self, entry: Entry) -> Iterator[Row]:
        if entry.role == "output":
            yield Row("output", "output", self._result(entry.item) + self._tag(entry.key))
        elif entry.role == "message":
            role = brief(entry.item.get("role"), _LABEL_WIDTH)
            yield Row("user" if role == "user" else "note", role, self._brief(text_of(entry.item.get("content"))))
        elif entry.role == "call":
            yield Row("call", "earlier call", self._call(entry.item, entry.key))
        else:
            yield Row("note", "item", brief(entry.type or entry.item))

    def _received(self, turn: Turn) -> Iterator[Row]:
        calls = set(turn.response.calls) if turn.response else set()
        for issued in turn.response.output if turn.response else ():
            item = issued.item
            if issued in calls:
                yield Row("call", "call", self._call(item, issued.key))
                yield self._answer(issued)
            elif issued.role == "message":
                self._model_texts.add(text := text_of(item.get("content")))
                yield Row("model", "assistant", self._brief(text))
            elif issued.role == "reasoning":
                summary = text_of(list_at(item, "summary") or list_at(item, "content"))
                yield Row("note", "reasoning", self._brief(summary) or "(not shown by the API)")
            else:
                payload = payload_of(item) or item.get("queries") or item.get("code") or ""
                words = [brief(item.get("type")), brief(text_at(item, "name") or ""), self._brief(payload)]
                yield Row("note", "server", " ".join(filter(None, words)))

    def _call(self, item: JsonObject, key: str | None) -> str:
        return f"{brief(name_of(item))}({self._brief(payload_of(item) or '')}){self._tag(key)}"

    def _answer(self, call: Issued) -> Row:
        if call.output:
            return Row("output", "output", self._result(call.output.item))
        return Row("error", "output", "(none)")

    def _result(self, output: JsonObject) -> str:
        result = result_of(output)
        is_content = isinstance(result, list) and all(text_at(part, "type") for part in result)
        return self._brief(text_of(result) if is_content else result) or "(empty)"

    def _ending(self, turn: Turn, exchange: RawExchange) -> Iterator[Row]:
        reply, response = exchange.reply, turn.response
        body = response.body if response else reply.body
        error = text_at(body.get("error"), "message") if isinstance(body, dict) else None
        if not response:
            yield Row("error", str(reply.status or "no reply"), self._brief(error or reply.error or ""))
        elif response.status != "completed":
            why = error or text_at(body.get("incomplete_details"), "reason") or reply.error
            if not response.is_final:
                why = "the app closed the stream" if reply.closed_early else why or "the response was never seen to end"
            yield Row(
                "error", brief(response.status, _LABEL_WIDTH) if response.is_final else "cut", self._brief(why or "")
            )
