"""Phrases that the rules share."""

from collections.abc import Sequence

from callsheet._json import text_at
from callsheet._ledger import Entry, Issued, Response, Turn
from callsheet._python_source import sketch
from callsheet._text import brief, listed, plain
from callsheet._wire.items import name_of
from callsheet._wire.tools import Tool

_MOST_SENT_SHOWN = 5
_MOST_LABELS = 6


def tool_of(entry: Entry) -> str | None:
    """The tool behind a call or an output."""
    if entry.role == "call":
        return name_of(entry.item)
    call = entry.call or entry.origin
    return name_of(call.item) if call else None


def name_or_type(tool: Tool) -> str:
    """A declared tool in one word. A hosted tool has no name."""
    return tool.name or tool.type or "?"


def label(call: Entry | Issued) -> str:
    """A call or an output, as `get_weather (call_8Hq2)`."""
    name = tool_of(call) if isinstance(call, Entry) else name_of(call.item)
    return f"{brief(name or 'an unknown call')} ({brief(call.key or 'no call_id')})"


def noun(entry: Entry) -> str:
    """An item, as `the function_call for get_weather`."""
    tool = tool_of(entry)
    if tool and entry.type != "message":
        return f"the {brief(entry.type)} for {brief(tool)}"
    return with_article(f"{brief(entry.type)} item")


def with_article(kind: str) -> str:
    if kind.startswith(("a", "e", "i", "o", "mcp")):
        return f"an {kind}"
    return f"a {kind}"


def place(entry: Entry) -> str:
    return "the conversation" if entry.index is None else f"input[{entry.index}]"


def when(issued: Issued) -> str:
    turn = issued.response.turn
    return f"turn {turn.number}" if turn else "an earlier response"


def allowance(rule: str, tool: str | None) -> str:
    """The argument that allows a rule for one tool, as `allow=["unanswered-call:finish"]`."""
    name = f"{rule}:{tool}"
    return plain(f"allow={sketch([name])}")


# Lines of evidence. Their columns are aligned with each other's.


def called(call: Issued | None) -> list[str]:
    """The calls in the response that made `call`: one line, or none if the call is not known."""
    if not call:
        return []
    return [f"{when(call)}  model called   {_labels(call.response.calls)}"]


def answered(turn: Turn, response: Response) -> str:
    """The calls of `response` that have an output in a turn's context."""
    outputs = []
    for call in response.calls:
        key = call.output.key if call.output else call.key  # The app may have answered under a key of its own.
        latest = turn.context.latest(key or "")
        if latest and latest.role == "output":
            outputs.append(latest)
    return f"turn {turn.number}  you answered   {_labels(outputs) or 'none of them'}"


def returned(issued: Issued) -> str:
    """The items of the response that held `issued`."""
    return f"{when(issued)}  model returned  {_kinds(issued.response.output)}"


def sent(turn: Turn) -> str:
    """The last items of a request."""
    start = max(turn.inherited.length, turn.context.length - _MOST_SENT_SHOWN)
    left_out = "..., " if start > turn.inherited.length else ""
    return f"turn {turn.number}  you sent        {left_out}{_kinds(turn.context.entries(start))}"


def _labels(calls: Sequence[Entry | Issued]) -> str:
    # `listed` would need a label for every call, and a response may have thousands.
    text = ", ".join(label(call) for call in calls[:_MOST_LABELS])
    if len(calls) > _MOST_LABELS:
        text += f" and {len(calls) - _MOST_LABELS} more"
    return text


def _kinds(records: Sequence[Entry | Issued]) -> str:
    return listed([_kind(record) for record in records])


def _kind(record: Entry | Issued) -> str:
    """An item, as `reasoning (rs_1)` or `user message`."""
    if record.role == "message":
        kind = brief(f"{record.item.get('role')} message", 40)
    else:
        kind = brief(record.item.get("type", "item"), 40)
    return f"{kind} ({brief(record.id, 64)})" if record.id else kind


def label_of(tool: Tool) -> str:
    """An MCP server goes by its label."""
    return text_at(tool.definition, "server_label") or name_or_type(tool)
