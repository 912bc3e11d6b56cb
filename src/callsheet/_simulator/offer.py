"""What one request lets the model do."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from callsheet._json import Json, JsonObject, compact, list_at, object_at, parse_or, text_at
from callsheet._ledger import Entry
from callsheet._schema.generator import Generator
from callsheet._simulator import models
from callsheet._simulator.declarations import Declarations
from callsheet._simulator.failures import ContextOverflow, Expired, Failure, SocketLimit
from callsheet._simulator.parts import Call, HangUp, Item, OddStream, Part, Running
from callsheet._simulator.tools import PlayableTool, generator_of
from callsheet._wire.items import name_of, text_of_output
from callsheet._wire.tools import Tool
from callsheet._wire.websocket import CREATE, is_streamed

COMPACTION = Item({"type": "compaction"})


@dataclass(frozen=True)
class Offer:
    fields: JsonObject
    declarations: Declarations
    context: Entry
    is_served: bool = False
    """Whether the request came to our loopback server, and so perhaps from another process."""
    is_aside: bool = False
    """Whether a handler is asking something of its own: a call is open, and this request has no tools or history."""

    # The tools

    @property
    def declared(self) -> Sequence[PlayableTool]:
        return self.declarations.playable

    @property
    def _mode(self) -> str | None:
        """What `tool_choice` asks for: "auto", "none", "required", or the type of the one tool that it forces."""
        choice = self.fields.get("tool_choice")
        if isinstance(choice, str):
            return choice
        return text_at(choice, "mode") or text_at(choice, "type")

    @property
    def _chosen(self) -> list[Json] | None:
        """The references to which `tool_choice` keeps the model, if it names any tool or "none"."""
        choice = self.fields.get("tool_choice")
        if choice == "none":
            return []
        if not isinstance(choice, dict):
            return None
        return list_at(choice, "tools") if choice.get("type") == "allowed_tools" else [choice]

    @property
    def forces_one(self) -> bool:
        return self._mode not in (None, "auto", "none", "required", "allowed_tools")

    @property
    def forces_a_program(self) -> bool:
        return self._mode == "programmatic_tool_calling"

    @cached_property
    def tools(self) -> Sequence[PlayableTool]:
        """Those that `tool_choice` lets the model call."""
        if self.forces_a_program:
            return [tool for tool in self.declared if tool.serves_programs]
        chosen = self._chosen
        if chosen is None:
            return self.declared
        return [tool for tool in self.declared if any(map(tool.is_meant_by, chosen))]

    @cached_property
    def ready_tools(self) -> Sequence[PlayableTool]:
        """Those of `tools` that a real model could call now."""
        return [tool for tool in self.tools if self.why_not_ready(tool) is None]

    def why_not_ready(self, tool: PlayableTool) -> str | None:
        declarations = self.declarations
        if tool in declarations.unloaded and not declarations.searches_on_server:
            return "no tool search loaded it"
        if tool.serves_only_programs and not declarations.runs_programs:
            return "only a program may call it, and programmatic_tool_calling is not declared"
        return None

    @cached_property
    def hosted(self) -> list[Item]:
        """The items that the server's own tools may leave in this response."""
        chosen = self._chosen
        tools = self.declarations.hosted
        allowed = [tool for tool in tools if chosen is None or any(map(tool.is_meant_by, chosen))]
        return hosted_items(allowed, may_reason=self.may_reason) if allowed else []

    @property
    def must_call(self) -> bool:
        return self._demands_a_tool and bool(self.tools)

    @property
    def must_use_a_hosted_tool(self) -> bool:
        return self._demands_a_tool and not self.tools and bool(self.hosted)

    @property
    def _demands_a_tool(self) -> bool:
        return self.forces_one or self._mode == "required"

    @property
    def allows_several(self) -> bool:
        return self.fields.get("parallel_tool_calls") is not False and not self.forces_one

    def tool_for(self, call: Call) -> PlayableTool | None:
        """A call that names no namespace may mean a tool in any, but one in none comes first."""
        named = [tool for tool in self.tools if tool.name == call.name]
        for tool in named:
            if tool.namespace == call.namespace:
                return tool
        if call.namespace is None:
            return named[0] if named else None
        for tool in self.tools:
            if tool.namespace == call.namespace and tool.kind.takes_any_name:
                return tool
        return None

    @cached_property
    def history(self) -> list[JsonObject]:
        """The items that the model can see."""
        return self.context.items()

    @cached_property
    def output_count(self) -> int:
        return sum(entry.call is not None for entry in self.context.entries())

    def outputs_of(self, tool: str) -> Iterator[str]:
        """The text of each output of a tool that the model can see, the latest first."""
        for entry in reversed(self.context.entries()):
            if entry.call is not None and name_of(entry.call.item) == tool:
                yield text_of_output(entry.item)

    # The model

    @property
    def _model(self) -> str:
        return text_at(self.fields, "model") or ""

    @property
    def may_reason(self) -> bool:
        effort = self.declarations.effort or text_at(self.fields.get("reasoning"), "effort")
        return models.may_reason(self._model, effort)

    @property
    def has_phases(self) -> bool:
        return models.has_phases(self._model)

    # The answer

    @property
    def _format(self) -> JsonObject:
        return self.declarations.text_format or object_at(self.fields.get("text"), "format")

    @property
    def wants_json(self) -> bool:
        return self._format.get("type") in ("json_object", "json_schema")

    @cached_property
    def answers(self) -> Generator | None:
        """It generates the structured answers, where the request gives their schema."""
        if self._format.get("type") != "json_schema":
            return None
        return generator_of(compact(self._format.get("schema", {})))

    def conformed(self, text: str) -> str:
        """`text` if it conforms to the request's `text.format`, or else a plain answer that does."""
        if not self.wants_json:
            return text
        value = parse_or(text)
        if self.answers is None:
            return text if isinstance(value, dict) else "{}"
        if value is not None and self.answers.accepts(value):
            return text
        return compact(self.answers.typical())

    # The server

    @property
    def streams(self) -> bool:
        return is_streamed(self.fields)

    @property
    def is_on_a_socket(self) -> bool:
        return self.fields.get("type") == CREATE

    @property
    def is_polled(self) -> bool:
        return bool(self.fields.get("background")) and not self.streams

    @property
    def compaction(self) -> JsonObject | None:
        """The entry of `context_management` that has the server compact a long context by itself."""
        entries = list_at(self.fields, "context_management")
        return next((entry for entry in entries if text_at(entry, "type") == "compaction"), None)

    @cached_property
    def _leaves(self) -> list[tuple[str, Json]]:
        return list(_leaves_of("", [self.context.items()[::-1], self.fields]))

    @cached_property
    def texts(self) -> list[str]:
        """All that the request says, its newest items first."""
        return [value for key, value in self._leaves if _is_said(key, value)]

    @cached_property
    def settings(self) -> list[str]:
        """All its other values, each spelt as `temperature=0.2`."""
        return [f"{key}={value}" for key, value in self._leaves if not _is_said(key, value)]

    def holds(self, text: str) -> bool:
        """A setting counts only whole, or the word "user" would be in every request."""
        return any(text in each for each in self.texts) or text in self.settings

    def what_it_lacks(self, piece: Part | Failure) -> str | None:
        """What a request must have for this to befall it, if this one doesn't."""
        if isinstance(piece, Expired) and not self.fields.get("previous_response_id"):
            return "a previous_response_id"
        if isinstance(piece, ContextOverflow) and self.fields.get("truncation") == "auto":
            return 'a truncation other than "auto"'
        if isinstance(piece, Running) and not self.is_polled:
            return "background=True and no stream"
        if isinstance(piece, OddStream) and not self.streams:
            return "stream=True"
        if isinstance(piece, HangUp | SocketLimit) and not self.is_on_a_socket:
            return "a WebSocket"
        return None


def _is_said(key: str, value: Json) -> bool:
    return isinstance(value, str) and key not in ("type", "role")


def _leaves_of(key: str, value: Json) -> Iterator[tuple[str, Json]]:
    """Ids are left out, since they depend on the order in which requests arrive."""
    if isinstance(value, list):
        for member in value:
            yield from _leaves_of(key, member)
    elif isinstance(value, dict):
        for name, member in value.items():
            if name not in ("id", "encrypted_content", "conversation") and not name.endswith("_id"):
                yield from _leaves_of(name, member)
    else:
        yield key, value


def hosted_items(tools: Iterable[Tool], *, may_reason: bool = True) -> list[Item]:
    items = []
    for tool in tools:
        kind = tool.hosted_kind
        if kind is not None:
            examples = kind.examples(tool.definition)
            items += [Item(example) for example in examples if may_reason or not kind.needs_reasoning(example)]
    return items
