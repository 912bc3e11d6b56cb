"""Whether two requests are one agent's. Another agent has a prompt of its own, and may be shown less of the history."""

import re

from callsheet._json import text_at
from callsheet._ledger import Turn
from callsheet._rules.loop.lines import Rewrite
from callsheet._rules.loop.prompts import as_read, content_as_text, differ, is_edit, is_instruction
from callsheet._wire.items import name_of

# How agent frameworks start the name of a handoff's tool, or its description.
_HANDOFF = re.compile(r"(transfer|hand[-_ ]?off)([-_ ]back)?[-_ ]to[-_ ]", re.IGNORECASE)


def calls_a_handoff(turn: Turn) -> bool:
    if not turn.response or not turn.response.calls:
        return False
    described_so = {tool.name for tool in turn.tools() if _HANDOFF.match(text_at(tool.definition, "description") or "")}
    names = [name_of(call.item) for call in turn.response.calls]
    return any(name in described_so or _HANDOFF.match(name) for name in names)


def is_another_agent(before: Turn, turn: Turn, rewrite: Rewrite | None = None) -> bool:
    """Whether `turn` looks like another agent's than `before`. One agent may edit its prompt, or change its tools."""
    if calls_a_handoff(before) or before.fields.get("prompt") != turn.fields.get("prompt"):
        return True
    old_tools, new_tools = tool_names(before), tool_names(turn)
    changed = _changed_instructions(before, turn, rewrite)
    if changed:
        return old_tools != new_tools or not is_edit(*changed)
    if instructions_of(turn):
        return False
    return bool(new_tools) and old_tools.isdisjoint(new_tools)


def tool_names(turn: Turn) -> set[str | None]:
    return {tool.name or tool.type for tool in turn.tools()}


def instructions_of(turn: Turn) -> str:
    return content_as_text(turn.fields.get("instructions"))


def _changed_instructions(before: Turn, turn: Turn, rewrite: Rewrite | None) -> tuple[str, str] | None:
    """The old and the new instructions, whether they are a field or a message, if they differ."""
    old, new = instructions_of(before), instructions_of(turn)
    if differ(old, new):
        return old, new
    if rewrite and rewrite.new and is_instruction(rewrite.old[0]) and is_instruction(rewrite.new[0]):
        return as_read(rewrite.old[0]).text, as_read(rewrite.new[0]).text
    return None
