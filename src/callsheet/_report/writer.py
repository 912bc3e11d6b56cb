"""The walk through a history that the transcript and the diff share: each item once, each call beside its output."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from callsheet._exchange import RawExchange, Reply
from callsheet._json import Json, JsonObject, list_at, text_at
from callsheet._ledger import Entry, Issued, RawHistory, Response, Turn
from callsheet._text import brief, host_of
from callsheet._wire.items import input_list, name_of, payload_of, text_of

_LABEL_WIDTH = 12
_URL_WIDTH = 400


class Row(NamedTuple):
    kind: str
    """`heading`, `user`, `model`, `call`, `output`, `note`, `error`, or a finding's level."""
    label: str
    text: str

    def __str__(self) -> str:
        if self.kind == "heading":
            return f"{self.label}  {self.text}".rstrip()
        if not self.text:
            return f"  {self.label}".rstrip()
        first, *rest = self.text.split("\n")
        lines = [f"  {self.label:<{_LABEL_WIDTH}} {first}"]
        indent = " " * (_LABEL_WIDTH + 3)
        for line in rest:
            lines.append(indent + line if line else "")
        return "\n".join(lines)


class Writer(ABC):
    """Turns the exchanges of a history into rows. Give them in order, since it remembers what it has shown.

    This class decides what is shown, and in which order. A subclass decides how it is spelt: it implements the abstract
    methods, and may extend `item_rows`, `rows_of_handler`, `ending_rows` and `other_request_rows`.
    """

    def __init__(self, history: RawHistory) -> None:
        self.turns = {turn.exchange: turn for turn in history.ledger.turns}
        """By the index of their exchange."""
        self._shown_turn_numbers: set[int] = set()
        self._shown_items: set[tuple[int, int]] = set()  # Each is a thread, and the `id` of an item.
        self._shown_model_texts: set[str] = set()

    def rows_of(self, index: int, exchange: RawExchange) -> Iterator[Row]:
        turn = self.turns.get(index)
        if not turn:
            is_http = exchange.sent.connection is None
            yield from self.other_request_rows(exchange) if is_http else self._message_rows(exchange)
            yield from _closing_rows(exchange.reply)
            yield from _staleness_rows(exchange)
            return
        is_retry = turn.number in self._shown_turn_numbers
        self._shown_turn_numbers.add(turn.number)
        yield from self.heading_rows(turn, is_retry=is_retry)
        yield from _staleness_rows(exchange)
        if not is_retry:  # A retry sends nothing new.
            yield from self.setup_rows(turn)
            yield from self._sent_rows(turn)
        if turn.response:
            yield from self._received_rows(turn.response)
        yield from self.ending_rows(turn, exchange.reply)
        yield from _closing_rows(exchange.reply)

    @abstractmethod
    def heading_rows(self, turn: Turn, *, is_retry: bool) -> Iterator[Row]:
        """What opens a turn."""

    @abstractmethod
    def setup_rows(self, turn: Turn) -> Iterator[Row]:
        """The request's fields besides its input, such as its instructions and tools."""

    @abstractmethod
    def spell(self, value: Json) -> str:
        """A recorded value, safe to print."""

    @abstractmethod
    def spell_result(self, output: JsonObject) -> str:
        """What an output item says."""

    @abstractmethod
    def spell_key(self, key: str | None) -> str:
        """What follows a call or an output, to name its `call_id`."""

    def item_rows(self, entry: Entry) -> Iterator[Row]:
        """An item that the app sent."""
        if entry.role == "output":
            yield Row("output", "output", self.spell_result(entry.item) + self.spell_key(entry.key))
        elif entry.role == "message":
            speaker = brief(entry.item.get("role"), _LABEL_WIDTH)
            kind = "user" if speaker == "user" else "note"
            yield Row(kind, speaker, self.spell(text_of(entry.item.get("content"))))
        elif entry.role == "call":
            yield Row("call", "earlier call", self._spell_call(entry.item, entry.key))
        else:
            yield Row("note", "item", brief(entry.type or entry.item))

    def rows_of_handler(self, call: Issued) -> Iterator[Row]:
        """What came between a call and its output."""
        yield from ()

    def ending_rows(self, turn: Turn, reply: Reply) -> Iterator[Row]:
        """Why a turn didn't complete, if it didn't."""
        response = turn.response
        if not response:
            why = _error_message(reply.body) or reply.error or ""
            yield Row("error", str(reply.status or "no reply"), self.spell(why))
            return
        if response.status == "completed":
            return
        details = response.body.get("incomplete_details")
        why = _error_message(response.body) or text_at(details, "reason") or reply.error or ""
        if response.is_final:
            yield Row("error", brief(response.status, _LABEL_WIDTH), self.spell(why))
        elif reply.closed_early:
            yield Row("error", "cut", self.spell("the app closed the stream"))
        else:
            yield Row("error", "cut", self.spell(why or "the response was never seen to end"))

    def other_request_rows(self, exchange: RawExchange) -> Iterator[Row]:
        """An exchange that is no turn."""
        path = urlsplit(exchange.url).path  # The query is left out, since it may hold secrets.
        target = brief(f"{exchange.method} {host_of(exchange.url)}{path}", _URL_WIDTH)
        yield Row("heading", "http", f"{target}  {exchange.status or 'no reply'}")

    def _message_rows(self, exchange: RawExchange) -> Iterator[Row]:
        """A message on a WebSocket that is no turn, such as one that steers."""
        sent, reply = exchange.sent, exchange.reply
        kinds = (text_at(frame, "type") or "" for frame in reply.events or ())
        own_kind = text_at(sent.fields, "type") or "message"
        answers = [brief(kind.removeprefix(f"{own_kind}.")) for kind in kinds if kind.startswith((own_kind, "error"))]
        yield Row("note", "socket", f"{brief(own_kind)}  {', '.join(answers)}".rstrip())
        for item in input_list(sent.body.get("input") if isinstance(sent.body, dict) else None):
            if text_at(item, "role") == "user":
                yield Row("user", "user", self.spell(text_of(item.get("content"))))
        for item in list_at(reply.body, "output"):
            if text_at(item, "type") == "message":
                yield Row("model", "assistant", self.spell(text_of(item.get("content"))))
            elif isinstance(item, dict) and "call_id" in item:
                yield Row("call", "call", self._spell_call(item, text_at(item, "call_id")))

    def _sent_rows(self, turn: Turn) -> Iterator[Row]:
        for entry in turn.new:
            if not self._came_with_response(entry, turn) and not self._has_only_moved(entry, turn):
                yield from self.item_rows(entry)
        is_same_request_again = not turn.new and not turn.follows
        if is_same_request_again and turn.context.item:
            yield from self.item_rows(turn.context)

    def _came_with_response(self, entry: Entry, turn: Turn) -> bool:
        """Whether an item was shown under the response that it belongs to."""
        if entry.role == "output":
            shown = entry.origin.output if entry.origin else None
            if entry.call and entry.surplus >= 0 and shown and shown.item is entry.item:
                return True
        elif entry.issued or entry.origin or (entry.role == "reasoning" and turn.follows):
            return True
        is_assistants = entry.item.get("role") == "assistant"
        return is_assistants and text_of(entry.item.get("content")) in self._shown_model_texts

    def _has_only_moved(self, entry: Entry, turn: Turn) -> bool:
        """Whether an item was shown at another place, as when older ones are trimmed. This notes it as shown."""
        key = (turn.thread, id(entry.item))
        if key not in self._shown_items:
            self._shown_items.add(key)
            return False
        # A message at the very end is the user saying the same thing again, which is news.
        is_last_word = entry is turn.context and entry.role == "message"
        return not is_last_word

    def _received_rows(self, response: Response) -> Iterator[Row]:
        calls = set(response.calls)
        for issued in response.output:
            item = issued.item
            if issued in calls:
                yield Row("call", "call", self._spell_call(item, issued.key))
                yield from self.rows_of_handler(issued)
                yield self._output_row(issued)
            elif issued.role == "message":
                text = text_of(item.get("content"))
                self._shown_model_texts.add(text)
                yield Row("model", "assistant", self.spell(text))
            elif issued.role == "reasoning":
                summary = text_of(list_at(item, "summary") or list_at(item, "content"))
                yield Row("note", "reasoning", self.spell(summary) or "(not shown by the API)")
            else:
                payload = payload_of(item) or item.get("queries") or item.get("code") or ""
                words = [brief(item.get("type")), brief(text_at(item, "name") or ""), self.spell(payload)]
                yield Row("note", "server", " ".join(word for word in words if word))
                if result := item.get("error") or item.get("output"):
                    yield Row("note", "output", self.spell(result))

    def _spell_call(self, item: JsonObject, key: str | None) -> str:
        arguments = self.spell(payload_of(item) or "")
        name = brief(name_of(item))
        if text_at(item, "namespace") not in (None, "", name_of(item)):
            name = f"{brief(item['namespace'])}.{name}"
        return f"{name}({arguments}){self.spell_key(key)}"

    def _output_row(self, call: Issued) -> Row:
        if call.output:
            return Row("output", "output", self.spell_result(call.output.item))
        return Row("error", "output", "(none)")


def _staleness_rows(exchange: RawExchange) -> Iterator[Row]:
    if exchange.reply.is_stale:
        yield Row("note", "stale", "the reply was recorded for another request")


def _closing_rows(reply: Reply) -> Iterator[Row]:
    if reply.close_code is not None:
        yield Row("note", "socket", f"closed by the server, with code {reply.close_code}")


def _error_message(body: Json) -> str | None:
    return text_at(body.get("error"), "message") if isinstance(body, dict) else None
