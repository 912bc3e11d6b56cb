"""A history as a conversation to read, with its findings in place."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from callsheet._exchange import CANCELLED, Reply
from callsheet._finding import Finding
from callsheet._json import Json, JsonObject, compact, count_at, text_at
from callsheet._ledger import Issued, RawHistory, Turn
from callsheet._report.grouping import grouped, one_line
from callsheet._report.story import Story
from callsheet._report.writer import Row, Writer
from callsheet._rules.wording import name_or_type
from callsheet._text import brief, clip, counted, listed, plain
from callsheet._wire.items import result_of, text_of
from callsheet._wire.websocket import lane_of

WIDTH = 400

# The size of a short transcript.
_SHORT_WIDTH = 100
_SHORT_TURNS = 5
_SHORT_ROWS = 10
_ROWS_BEFORE_CUT = 3


def short_transcript(history: RawHistory, findings: Sequence[Finding] = ()) -> str:
    """The few turns around the first finding."""
    return "\n".join(map(str, _short_rows(history, findings)))


def rows(history: RawHistory, findings: Sequence[Finding] = (), *, width: int | None = WIDTH) -> Iterator[Row]:
    """The rows of a whole transcript. Each piece of recorded text is plain, and at most `width` characters."""
    findings_at = _by_exchange(findings)
    writer = _ReadableWriter(history, width=width, short=False)
    for index, exchange in enumerate(history.exchanges):
        yield from writer.story.rows_before(index)
        yield from writer.rows_of(index, exchange)
        for alike, details in grouped(findings_at[index]):
            for finding in alike:
                yield Row(finding.level, f"! {finding.level}", one_line(finding))
            if alike[0].level != "advice":
                yield from (Row("note", "", line) for line in details)
    yield from writer.story.last_rows()
    yield totals(history)


def totals(history: RawHistory) -> Row:
    turns = counted(history.turn_count, "turn")
    calls = counted(history.call_count, "call")
    tokens = history.tokens
    used = f"{counted(tokens.total, 'token')} ({tokens.input:,} in, {tokens.output:,} out)"
    return Row("heading", "total", f"{turns}, {calls}, {used}")


def _by_exchange(findings: Sequence[Finding]) -> defaultdict[int | None, list[Finding]]:
    findings_at = defaultdict(list)
    for finding in findings:
        findings_at[finding.exchange].append(finding)
    return findings_at


def _short_rows(history: RawHistory, findings: Sequence[Finding]) -> Iterator[Row]:
    findings_at = _by_exchange(findings)
    writer = _ReadableWriter(history, width=_SHORT_WIDTH, short=True)
    # A request that is no turn is worth its row only if something is wrong with it.
    indexes = [index for index in range(len(history.exchanges)) if index in writer.turns or index in findings_at]
    shown = _exchanges_to_show(indexes, focus=findings[0].exchange if findings else None)
    shown |= writer.story.exchanges_with_faults()
    skipped = 0
    for index in indexes:
        # A skipped turn is written too, so that the writer doesn't take its items for new ones later.
        turn_rows = list(writer.rows_of(index, history.exchanges[index]))
        opening = list(writer.story.rows_before(index))
        if skipped and (opening or index in shown):
            yield Row("heading", "...", counted(skipped, "request"))
            skipped = 0
        yield from opening
        if index not in shown:
            skipped += 1
            continue
        found_here = findings_at[index]
        if found_here:
            rule_names = dict.fromkeys(finding.rule for finding in found_here)
            turn_rows.append(Row(found_here[0].level, "!", ", ".join(rule_names)))
        yield from _with_middle_cut(turn_rows)
    if skipped:
        yield Row("heading", "...", counted(skipped, "request"))
    yield from writer.story.last_rows()


def _exchanges_to_show(indexes: list[int], focus: int | None) -> set[int]:
    """The first of `indexes`, and a few that end just after `focus`. With no focus, they end at the last."""
    end = len(indexes)
    if focus is not None and focus in indexes:
        one_after_focus = indexes.index(focus) + 2
        end = min(max(one_after_focus, _SHORT_TURNS), end)
    start = max(end - (_SHORT_TURNS - 1), 0)
    return {*indexes[:1], *indexes[start:end]}


def _with_middle_cut(turn_rows: list[Row]) -> list[Row]:
    hidden = len(turn_rows) - _SHORT_ROWS
    if hidden <= 1:
        return turn_rows  # The row that marks a cut would take the one row that it saves.
    mark = Row("note", "...", counted(hidden, "line"))
    return [*turn_rows[:_ROWS_BEFORE_CUT], mark, *turn_rows[_ROWS_BEFORE_CUT + hidden :]]


class _ReadableWriter(Writer):
    def __init__(self, history: RawHistory, *, width: int | None, short: bool) -> None:
        """A `short` one puts each value on one line, and leaves out instructions, tools and tokens."""
        super().__init__(history)
        self.story = Story(history)
        self._width = width
        self._short = short
        self._last_setup: dict[str, Json] = {}

    def heading_rows(self, turn: Turn, *, is_retry: bool) -> Iterator[Row]:
        notes = [brief(text_at(turn.fields, "model") or "")]
        if turn.request.connection is not None:
            notes.append(f"socket {turn.request.connection}")
            notes += [f"lane {brief(lane)}"] if (lane := lane_of(turn.fields)) else []
        notes.append("retry" if is_retry else _what_it_builds_on(turn))
        usage = turn.response.usage if turn.response else None
        tokens = count_at(usage or {}, "total_tokens")
        if not self._short and tokens is not None:
            notes.append(counted(tokens, "token"))
        yield Row("heading", f"turn {turn.number}", ", ".join(note for note in notes if note))

    def setup_rows(self, turn: Turn) -> Iterator[Row]:
        if self._short:
            return
        tool_names = [brief(name_or_type(tool), 64) for tool in turn.tools()]
        setup = {"instructions": turn.fields.get("instructions"), "tools": listed(tool_names, 20)}
        for label, value in setup.items():
            if value and value != self._last_setup.get(label):
                yield Row("note", label, self.spell(value))
        self._last_setup = setup

    def rows_of_handler(self, call: Issued) -> Iterator[Row]:
        return self.story.rows_of_handler(call)

    def ending_rows(self, turn: Turn, reply: Reply) -> Iterator[Row]:
        faults = self.story.rows_of_faults(turn)
        yield from faults
        if not faults or reply.error != CANCELLED:
            yield from super().ending_rows(turn, reply)

    def spell(self, value: Json) -> str:
        if self._short:
            return brief(value, _SHORT_WIDTH)
        text = value.replace("\r\n", "\n").strip("\n") if isinstance(value, str) else compact(value)
        if self._width:
            text = clip(text, self._width)
        return "\n".join(plain(line) for line in text.split("\n"))

    def spell_result(self, output: JsonObject) -> str:
        result = result_of(output)
        is_content_parts = isinstance(result, list) and all(text_at(part, "type") for part in result)
        if is_content_parts:
            result = text_of(result)
        return self.spell(result) or "(empty)"

    def spell_key(self, key: str | None) -> str:
        return f"  [{brief(key or 'no call_id')}]"


def _what_it_builds_on(turn: Turn) -> str:
    """Empty where a turn starts afresh, or sends back the items of the turn before it."""
    if turn.previous and turn.previous.turn:
        return f"chained to turn {turn.previous.turn.number}"
    previous_id = text_at(turn.fields, "previous_response_id")
    if previous_id:
        return f"chained to {brief(previous_id)}"
    if turn.conversation:
        return f"in {brief(turn.conversation)}"
    if turn.follows and turn.follows.turn and turn.follows.turn.number != turn.number - 1:
        return f"goes on from turn {turn.follows.turn.number}"
    return ""
