"""What one request lets the model do."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from callsheet._json import JsonObject, compact, parse_or
from callsheet._simulator.script import Call
from callsheet._simulator.tools import PlayableTool, generator_of
from callsheet._wire.items import list_at, text_at

_KNOWN_NOT_TO_REASON = re.compile(r"(^|[:/])(gpt-3|gpt-4|chatgpt-|gpt-[\d.]+-chat)")


@dataclass(frozen=True)
class Offer:
    fields: JsonObject
    declared: Sequence[PlayableTool]
    is_aside: bool = False
    """It has no tools and stands apart, while a call waits: a handler is asking the model something of its own."""

    @property
    def _mode(self) -> str | None:
        choice = self.fields.get("tool_choice")
        return choice if isinstance(choice, str) else text_at(choice, "mode") or text_at(choice, "type")

    @property
    def forces_one(self) -> bool:
        return self._mode in ("function", "custom")

    @property
    def tools(self) -> Sequence[PlayableTool]:
        """Those that `tool_choice` lets the model call."""
        choice = self.fields.get("tool_choice")
        if isinstance(choice, dict):
            chosen = list_at(choice, "tools") if choice.get("type") == "allowed_tools" else [choice]
            names = {text_at(tool, "name") for tool in chosen}
            return [tool for tool in self.declared if tool.name in names or (tool.namespace or "") in names]
        return () if choice == "none" else self.declared

    @property
    def must_call(self) -> bool:
        return (self.forces_one or self._mode == "required") and bool(self.tools)

    @property
    def allows_several(self) -> bool:
        return self.fields.get("parallel_tool_calls") is not False and not self.forces_one

    @property
    def may_reason(self) -> bool:
        effort = text_at(self.fields.get("reasoning"), "effort")
        return effort != "none" and not _KNOWN_NOT_TO_REASON.search(text_at(self.fields, "model") or "")

    def tool_for(self, call: Call) -> PlayableTool | None:
        named = [tool for tool in self.tools if tool.name == call.name and call.namespace in (None, tool.namespace)]
        return min(named, key=lambda tool: tool.namespace != call.namespace, default=None)

    def conformed(self, text: str) -> str:
        """`text`, or else a plain answer that does conform to `text.format`."""
        wanted = self.fields["text"].get("format") if isinstance(self.fields.get("text"), dict) else None
        if text_at(wanted, "type") == "json_object":
            return text if isinstance(parse_or(text), dict) else "{}"
        if isinstance(wanted, dict) and wanted.get("type") == "json_schema":
            generator, value = generator_of(compact(wanted.get("schema", {}))), parse_or(text)
            return text if value is not None and generator.accepts(value) else compact(generator.typical())
        return text
