"""Whether each request extends the one before it, as the prompt cache needs."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from callsheet._json import list_at, text_at
from callsheet._ledger import Entry, Ledger, Turn
from callsheet._rules.loop.agents import instructions_of, is_another_agent, tool_names
from callsheet._rules.loop.lines import Rewrite, Succession, has_failed, rewrite_of, successions_of
from callsheet._rules.loop.prompts import as_read, differ, format_as_text, is_edit, tool_as_text
from callsheet._rules.rule import Defect, rule
from callsheet._rules.subjects import ChangedPrompt
from callsheet._rules.wording import label_of, place
from callsheet._text import brief, listed
from callsheet._wire.tools import Tool, flatten

_BEFORE_THE_INPUT = ("model", "tools", "text", "instructions")
_LEAD_IN = 24
"""How many characters are shown before the first that differs."""
_TRIMMED = 0.8
"""An item that keeps less than this share of its length was shortened on purpose."""

_APPEND = "keep what was sent as it was, and put what varies in a new message at the end of `input`."
_RESTRICT = (
    'send the same tools every time. To restrict them, use tool_choice="none" or {"type": "allowed_tools", ...}.'
)


class _Break(NamedTuple):
    """The first place where a prompt departs from the one before it."""

    kind: str
    """One mistake has one kind, whatever the turn."""
    what: str
    old: str
    new: str
    fix: str
    tool: str | None = None


@rule("advice", on="run")
def cache_break(ledger: Ledger, ended: bool) -> Iterator[Defect]:
    """A request doesn't extend the one before it, and so loses the prompt cache.

    The API bills less for the start of a prompt that it has seen before, but only up to the first difference. One
    clock in the instructions, or tools in a new order, and the whole history is paid for in full at every turn. The
    finding names the first place: the model, the tools, `text.format`, the instructions, or an item of `input`.

    A test's prompts are often too short to be cached at all. They are judged like any others, since real ones grow.

    Not reported: side requests, another agent's requests, a history that was trimmed, summarised or compacted,
    `tool_choice`, a request after a failure, and spellings that the model doesn't see, such as ids and null fields.
    """
    successions = list(successions_of(ledger))
    changed = [succession for succession in successions if _may_have_changed(succession)]
    if not changed:
        return
    last_to_follow = {succession.before: succession.turn for succession in successions}
    after_failure = _last_failures(ledger)
    for succession in changed:
        before, turn, _ = succession
        if after_failure[turn] >= before.exchange or _is_refused(turn) or _is_about_compaction(succession):
            continue
        rewrite = rewrite_of(before.context, succession.resent)
        found = _break_in_fields(before, turn) or (_break_in_input(rewrite) if rewrite else None)
        if not found or is_another_agent(before, turn, rewrite) or _is_aside(succession, found, last_to_follow):
            continue
        old, new = _from_first_difference(found.old, found.new)
        yield Defect(
            what=f"turn {turn.number} loses the prompt cache of turn {before.number}: {found.what}",
            evidence=[f"turn {before.number}  {old}", f"turn {turn.number}  {new}"],
            fix=found.fix,
            tool=found.tool,
            cause=(found.kind, found.tool),
            subject=ChangedPrompt(turn),
            turn=turn,
        )


def _may_have_changed(succession: Succession) -> bool:
    """Equal values in one history are one object, so a sound succession costs no comparison."""
    if succession.resent is not succession.before.context:
        return True
    old, new = succession.before.fields, succession.turn.fields
    return any(old.get(name) is not new.get(name) for name in _BEFORE_THE_INPUT)


def _last_failures(ledger: Ledger) -> dict[Turn, int]:
    """For each turn, the exchange of the last turn before it that failed, or -1."""
    last_failures = {}
    last = -1
    for turn in ledger.turns:
        last_failures[turn] = last
        if has_failed(turn):
            last = turn.exchange
    return last_failures


def _is_refused(turn: Turn) -> bool:
    """Whether the request has a worse fault, which another rule reports."""
    if turn.open_calls or (turn.reply and turn.reply.status in (400, 404)):
        return True
    return not turn.context.gap and any(entry.role == "output" and not entry.call for entry in turn.new)


def _is_about_compaction(succession: Succession) -> bool:
    """Whether the turn asks for compaction, or is the first after it. The cache is lost either way."""
    if succession.turn.context.type == "compaction_trigger":
        return True
    response = succession.before.response
    return response is not None and any(issued.role == "compaction" for issued in response.output)


def _is_aside(succession: Succession, found: _Break, last_to_follow: dict[Turn, Turn]) -> bool:
    """Whether a request only borrows the history, as one for a title or a summary does."""
    before, turn, _ = succession
    if turn.answers or turn in last_to_follow:
        return False
    if last_to_follow[before] is not turn:
        return True  # The conversation goes on without it.
    if found.kind == "text.format":
        return True
    is_an_edit = found.kind.startswith(("instructions", "changed"))
    return not tool_names(turn) and not is_an_edit


# What comes before the input, in the order of the prompt


def _break_in_fields(before: Turn, turn: Turn) -> _Break | None:
    for find in (_break_in_model, _break_in_tools, _break_in_format, _break_in_instructions):
        found = find(before, turn)
        # A stored prompt supplies whatever a request leaves out.
        if found and (not turn.fields.get("prompt") or (found.old and found.new)):
            return found
    return None


def _break_in_model(before: Turn, turn: Turn) -> _Break | None:
    old, new = (text_at(each.fields, "model") or "" for each in (before, turn))
    if not differ(old, new):
        return None
    if before.response and new == before.response.body.get("model"):
        return None  # It names the snapshot that the alias stood for.
    return _Break("model", "the model changes", old, new, "keep one model for a conversation. Each has its own cache.")


def _break_in_tools(before: Turn, turn: Turn) -> _Break | None:
    if before.fields.get("tools") is turn.fields.get("tools"):
        return None
    old, new = _tools_in_prompt(before), _tools_in_prompt(turn)
    old_names, new_names = [label_of(tool) for tool in old], [label_of(tool) for tool in new]
    if old_names != new_names:
        return _break_in_names(old_names, new_names)
    for was, now in zip(old, new, strict=True):
        old_text, new_text = tool_as_text(was.definition), tool_as_text(now.definition)
        if differ(old_text, new_text):
            what = f"the definition of {brief(label_of(now))} ({now.path}) changes"
            fix = "keep what varies out of a tool's description and schema. Put it in a message at the end of `input`."
            return _Break("definition", what, old_text, new_text, fix, now.name)
    return None


def _tools_in_prompt(turn: Turn) -> list[Tool]:
    """A deferred tool joins the prompt only where it is loaded."""
    return [tool for tool in flatten(list_at(turn.fields, "tools")) if not tool.definition.get("defer_loading")]


def _break_in_names(old: list[str], new: list[str]) -> _Break:
    shown = ", ".join(old), ", ".join(new)
    removed, added = Counter(old) - Counter(new), Counter(new) - Counter(old)
    if not removed and not added:
        fix = "send the tools in one order. If they come from a set or from a server, sort them by name."
        return _Break("order", "the tools are in another order", *shown, fix)
    changes = [
        f"{verb} {listed([brief(name) for name in names], 3)}"
        for verb, names in (("lose", removed), ("gain", added))
        if names
    ]
    return _Break("tools", f"the tools {' and '.join(changes)}", *shown, _RESTRICT)


def _break_in_format(before: Turn, turn: Turn) -> _Break | None:
    old, new = format_as_text(before.fields), format_as_text(turn.fields)
    if not differ(old, new):
        return None
    fix = "send the same `text.format` with every request. It stands before the instructions in the prompt."
    return _Break("text.format", "text.format changes", old, new, fix)


def _break_in_instructions(before: Turn, turn: Turn) -> _Break | None:
    old, new = instructions_of(before), instructions_of(turn)
    if not differ(old, new):
        return None
    fix = "keep `instructions` the same, and put what varies in a developer message at the end of `input`."
    return _Break("instructions", f"the instructions change {_where_they_part(old, new)}", old, new, fix)


# The input


def _break_in_input(rewrite: Rewrite) -> _Break | None:
    """None where the app has made the history shorter, which is worth the cache."""
    old, new = rewrite
    if len(new) < len(old):
        return None
    was, now = as_read(old[0]), as_read(new[0])
    old_as_read, new_as_read = Counter(map(as_read, old)), Counter(map(as_read, new))
    where = f"{place(new[0])} ({brief(now.kind)})"

    if was in new_as_read and now not in old_as_read:
        if _has_lost_items(old, new):
            return None
        what = f"{where} is put in before items that were already sent"
        return _Break(f"inserted {now.kind}", what, f"{was.kind}: {was.text}", f"{now.kind}: {now.text}", _APPEND)
    if old_as_read <= new_as_read:
        what = f"the items are in another order from {where} on"
        fix = "send the history in the same order every time."
        return _Break("moved", what, f"{was.kind}: {was.text}", f"{now.kind}: {now.text}", fix)
    if was.kind != now.kind or not is_edit(was.text, now.text) or _is_shortened(was.text, now.text):
        return None
    if old[0].role != "message" and old[0].origin is not new[0].origin:
        return None  # These are two calls, one of which has taken the other's place.
    what = f"{where} changes {_where_they_part(was.text, now.text)}"
    return _Break(f"changed {new[0].type}", what, was.text, now.text, _APPEND)


def _has_lost_items(old: list[Entry], new: list[Entry]) -> bool:
    return not Counter(entry.type for entry in old) <= Counter(entry.type for entry in new[1:])


def _is_shortened(old: str, new: str) -> bool:
    return len(new) < _TRIMMED * len(old)


def _length_in_common(old: str, new: str) -> int:
    differences = (index for index, (was, now) in enumerate(zip(old, new, strict=False)) if was != now)
    return next(differences, min(len(old), len(new)))


def _where_they_part(old: str, new: str) -> str:
    return f"at character {_length_in_common(old, new) + 1:,}"


def _from_first_difference(old: str, new: str) -> tuple[str, str]:
    start = max(_length_in_common(old, new) - _LEAD_IN, 0)
    left_out = "..." if start else ""
    return left_out + (brief(old[start:]) or "(none)"), left_out + (brief(new[start:]) or "(none)")
