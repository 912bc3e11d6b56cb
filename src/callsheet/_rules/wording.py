"""Phrases that the rules share."""

from collections.abc import Iterable

from callsheet._ledger import Entry, Issued, Response, Turn
from callsheet._python_source import sketch
from callsheet._text import brief, listed, plain
from callsheet._wire.items import name_of


def tool_of(entry: Entry) -> str | None:
    """The tool behind a call or an output."""
    call = entry if entry.role == "call" else entry.call or entry.origin
    return name_of(call.item) if call else None


def label(call: Entry | Issued) -> str:
    """A call or an output, as `get_weather (call_8Hq2)`."""
    name = tool_of(call) if isinstance(call, Entry) else name_of(call.item)
    return f"{brief(name or 'an unknown call')} ({brief(call.key or 'no call_id')})"


def noun(entry: Entry) -> str:
    """An item, as `the function_call for get_weather`."""
    tool = tool_of(entry)
    return (
        f"the {brief(entry.type)} for {brief(tool)}"
        if tool and entry.type != "message"
        else one(f"{brief(entry.type)} item")
    )


def one(kind: str) -> str:
    return f"{'an' if kind.startswith(('a', 'e', 'i', 'o', 'mcp')) else 'a'} {kind}"


def place(entry: Entry) -> str:
    return "the conversation" if entry.index is None else f"input[{entry.index}]"


def when(issued: Issued) -> str:
    return f"turn {issued.response.turn.number}" if issued.response.turn else "an earlier response"


def called(call: Issued | None) -> list[str]:
    """A line of evidence: the calls in the response that made `call`."""
    return [f"{when(call)}  model called   {labels(call.response.calls)}"] if call else []


def returned(issued: Issued) -> str:
    """A line of evidence: the items of the response that held `issued`."""
    return f"{when(issued)}  model returned  {_kinds(issued.response.output)}"


def sent(turn: Turn) -> str:
    """A line of evidence: the last items of a request."""
    entries = turn.context.entries(max(turn.inherited.length, turn.context.length - 5))
    earlier = "..., " if turn.context.length - turn.inherited.length > 5 else ""
    return f"turn {turn.number}  you sent        {earlier}{_kinds(entries)}"


def answered(turn: Turn, response: Response) -> str:
    """A line of evidence: the calls of `response` that have an output in a turn's context."""
    latest = (turn.context.latest((call.output or call).key or "") for call in response.calls)
    outputs = [entry for entry in latest if entry and entry.role == "output"]
    return f"turn {turn.number}  you answered   {labels(outputs) or 'none of them'}"


def labels(calls: "list[Entry] | list[Issued]") -> str:
    more = f" and {len(calls) - 6} more" if len(calls) > 6 else ""
    return ", ".join(map(label, calls[:6])) + more


def _kinds(items: Iterable[Entry | Issued]) -> str:
    def kind(item: Entry | Issued) -> str:
        name = f"{item.item.get('role')} message" if item.role == "message" else item.item.get("type", "item")
        return f"{brief(name, 40)} ({brief(item.id, 64)})" if item.id else brief(name, 40)

    return listed([kind(item) for item in items])


def allowance(rule: str, tool: str | None) -> str:
    """The argument that allows a rule for one tool."""
    return plain(f"allow={sketch([f'{rule}:{tool}'])}")
