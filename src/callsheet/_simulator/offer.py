"""What one request lets the model do."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from callsheet._json import JsonObject, compact, parse_or
from callsheet._ledger import Entry
from callsheet._simulator.script import Call
from callsheet._simulator.tools import PlayableTool, generator_of
from callsheet._wire.items import list_at, name_of, result_of, text_at, text_of

_KNOWN_NOT_TO_REASON = re.compile(r"(^|[:/])(gpt-3|gpt-4|chatgpt-|gpt-[\d.]+-chat)")


@dataclass(frozen=True)
class Offer:
    fields: JsonObject
    declared: Sequence[PlayableTool]
    context: Entry
    is_aside: bool = False
    """Whether a handler is asking something of its own: a call is open, and this request has no tools or history."""

    @property
    def _mode(self) -> str | None:
        """What `tool_choice` asks for: "auto", "none", "required", or the type of the one tool that it forces."""
        choice = self.fields.get("tool_choice")
        if isinstance(choice, str):
            return choice
        return text_at(choice, "mode") or text_at(choice, "type")

    @property
    def forces_one(self) -> bool:
        return self._mode in ("function", "custom")

    @property
    def tools(self) -> Sequence[PlayableTool]:
        """Those that `tool_choice` lets the model call."""
        choice = self.fields.get("tool_choice")
        if choice == "none":
            return ()
        if not isinstance(choice, dict):
            return self.declared
        chosen = list_at(choice, "tools") if choice.get("type") == "allowed_tools" else [choice]
        names = {text_at(tool, "name") for tool in chosen} - {None}
        return [tool for tool in self.declared if tool.name in names or tool.namespace in names]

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

    @property
    def _format(self) -> JsonObject:
        """The request's `text.format`, or an empty object."""
        text = self.fields.get("text")
        if isinstance(text, dict) and isinstance(text.get("format"), dict):
            wanted: JsonObject = text["format"]
            return wanted
        return {}

    @property
    def wants_json(self) -> bool:
        return self._format.get("type") in ("json_object", "json_schema")

    def tool_for(self, call: Call) -> PlayableTool | None:
        """A call that names no namespace may mean a tool in any, but one in none comes first."""
        named = [tool for tool in self.tools if tool.name == call.name]
        for tool in named:
            if tool.namespace == call.namespace:
                return tool
        if named and call.namespace is None:
            return named[0]
        return None

    def outputs_of(self, tool: str) -> Iterator[str]:
        """The text of each output of a tool that the model can see, the latest first."""
        for entry in reversed(self.context.entries()):
            if entry.call is not None and name_of(entry.call.item) == tool:
                yield text_of(result_of(entry.item))

    def conformed(self, text: str) -> str:
        """`text` if it conforms to the request's `text.format`, or else a plain answer that does."""
        if not self.wants_json:
            return text
        value = parse_or(text)
        if self._format["type"] == "json_object":
            return text if isinstance(value, dict) else "{}"
        generator = generator_of(compact(self._format.get("schema", {})))
        if value is not None and generator.accepts(value):
            return text
        return compact(generator.typical())
