"""From a turn's parts to a response's items, with those that the server adds around them."""

from collections.abc import Iterator

from callsheet._json import Json, JsonObject, list_at, parse_or, text_at
from callsheet._simulator.ids import Ids
from callsheet._simulator.offer import Offer
from callsheet._simulator.parts import Call, Item, Part, Parts, Reasoning, Refusal, Truncated, whole
from callsheet._simulator.responses import echoed_tool
from callsheet._simulator.tools import PlayableTool
from callsheet._wire.items import awaits_an_output
from callsheet._wire.kinds import KINDS, CallKind, mcp
from callsheet._wire.kinds.client import Function
from callsheet._wire.kinds.hosted import McpCall

_FUNCTION = Function()


class Output:
    """The items of one response."""

    def __init__(self, parts: Parts, offer: Offer, ids: Ids) -> None:
        self.items: list[JsonObject] = []
        self.call_keys: list[str] = []
        """For each `Call` that was sent, what its output will name it by."""
        self.is_cut = False
        self._offer = offer
        self._ids = ids
        self._messages: list[JsonObject] = []
        self._found: set[PlayableTool] = set()
        """The deferred tools that a search in this response has loaded."""
        self._program: str | None = None
        """The `call_id` of the program that is running."""

        if parts and offer.declarations.mcp_servers:
            self._catch_up_with_mcp(parts)
        if parts and offer.declarations.runs_programs:
            self._catch_up_with_program(parts)
        for part in parts:
            self.is_cut = isinstance(part, Truncated)
            self._add_part(whole(part))
            if self.is_cut:
                break
        if self._messages and offer.has_phases:
            self._set_phases()

    @property
    def awaits_outputs(self) -> bool:
        return any(map(awaits_an_output, self.items))

    def add_compaction(self) -> None:
        """It follows an answer. Calls follow it, since those before it would have vanished into it."""
        place = 0 if self.awaits_outputs or self.is_cut else len(self.items)
        self.items.insert(place, self._completed({"type": "compaction"}))

    def _add_part(self, part: Part) -> None:
        if isinstance(part, str | Refusal):
            self._add_message(part)
        elif isinstance(part, Call):
            self._add_call(part)
        elif isinstance(part, Reasoning):
            self._add_reasoning()
        elif isinstance(part, Item):
            item = part.copy()
            if "id" in item or item["type"] not in KINDS:
                self.items.append(item)
            else:
                self._add(item)

    def _add(self, sketch: JsonObject) -> JsonObject:
        item = self._completed(sketch)
        self.items.append(item)
        sequel = KINDS[item["type"]].sequel(item)
        if sequel is not None:
            self._add(sequel)
        return item

    def _completed(self, sketch: JsonObject) -> JsonObject:
        """An item of a known kind, with all that the server makes up."""
        kind = KINDS[sketch["type"]]
        item_id = self._ids.new(kind.id_prefix, self._offer.context)
        item: JsonObject = {"id": item_id, "type": kind.item_type}
        if kind.has_status:
            item["status"] = "completed"
        if kind.has_call_id and "call_id" not in sketch:
            item["call_id"] = self._ids.new("call", self._offer.context)
        included = kind.included_fields(sketch, list_at(self._offer.fields, "include"))
        return item | kind.sealed_fields(item_id, "last") | sketch | included

    # What the model says

    def _add_reasoning(self) -> None:
        summary = []
        if text_at(self._offer.fields.get("reasoning"), "summary") and not self.is_cut:
            summary.append({"type": "summary_text", "text": "Deciding what to do next."})
        self._add({"type": "reasoning", "content": [], "summary": summary})

    def _add_message(self, part: str | Refusal) -> None:
        content: JsonObject
        if isinstance(part, Refusal):
            content = {"type": "refusal", "refusal": self._as_sent(part.text)}
        else:
            text = self._as_sent(part)
            content = {"type": "output_text", "annotations": self._citations_in(text), "logprobs": [], "text": text}
        message = self._add({"type": "message", "content": [content], "role": "assistant"})
        if self.is_cut:
            message["status"] = "incomplete"
        self._messages.append(message)

    def _citations_in(self, text: str) -> list[JsonObject]:
        if not text or not self.items or self._offer.wants_json:
            return []
        citations = (KINDS[item["type"]].citation(item, text) for item in self.items if item["type"] in KINDS)
        return list(filter(None, citations))[:1]

    def _set_phases(self) -> None:
        for message in self._messages:
            message["phase"] = "commentary"
        if not self.awaits_outputs:
            self._messages[-1]["phase"] = "final_answer"

    def _as_sent(self, text: str) -> str:
        return text[: len(text) // 2] if self.is_cut else text

    # Calls

    def _add_call(self, call: Call) -> None:
        tool = self._offer.tool_for(call)  # A script may call a tool that doesn't exist.
        kind = tool.kind if tool else _FUNCTION
        definition = tool.definition if tool else {}
        sketch = {"type": kind.item_type, **kind.fields(call.name, self._arguments_of(call, kind), definition)}
        namespace = _namespace_of(tool) if tool else call.namespace
        if namespace:
            sketch["namespace"] = namespace
        if definition.get("async"):
            sketch["async"] = True

        if tool in self._offer.declarations.unloaded:
            self._search_for(tool)
        if self._is_by_program(call):
            # Such a call stays in progress in a completed response, and must be answered all the same.
            sketch |= {"status": "in_progress", "caller": {"type": "program", "caller_id": self._program_for(call)}}
        if self.is_cut and kind.has_status:
            sketch["status"] = "in_progress" if kind.is_built_in else "incomplete"
        item = self._add(sketch)
        self.call_keys.append(item["call_id" if kind.has_call_id else "id"])

    def _arguments_of(self, call: Call, kind: CallKind) -> Json:
        if not kind.is_built_in:
            return self._as_sent(call.text())
        arguments = parse_or(call.text())
        if not isinstance(arguments, dict):
            raise TypeError(f"{call!r:.80} is for a built-in tool, so its arguments must be a dict")
        return arguments

    def _search_for(self, tool: PlayableTool) -> None:
        """The server's search finds a deferred function, or the whole namespace that holds one."""
        declarations = self._offer.declarations
        if not declarations.searches_on_server or tool in self._found:
            return
        found = tool.definition
        self._found.add(tool)
        for declared in declarations.tools:
            if declared.type == "namespace" and declared.name == tool.namespace:
                found = declared.definition
                self._found.update(each for each in declarations.unloaded if each.namespace == tool.namespace)
        on_server: JsonObject = {"call_id": None, "execution": "server"}
        self._add({"type": "tool_search_call", **on_server, "arguments": {"paths": [tool.namespace or tool.name]}})
        self._add({"type": "tool_search_output", **on_server, "tools": [echoed_tool(found)]})

    # Programs

    def _is_by_program(self, call: Call) -> bool:
        if not self._offer.declarations.runs_programs:
            return False
        tool = self._offer.tool_for(call)
        return call.by_program or self._offer.forces_a_program or (tool is not None and tool.serves_only_programs)

    def _program_for(self, call: Call) -> str:
        if self._program is None:
            program = self._add({"type": "program", "code": f"text(await tools.{call.name}({call.text()}));"})
            self._program = program["call_id"]
        assert self._program is not None
        return self._program

    def _catch_up_with_program(self, parts: Parts) -> None:
        """A program runs on for as long as the turns hold calls of its making."""
        for item in self._offer.context.items():
            if item.get("type") == "program":
                self._program = text_at(item, "call_id")
            elif item.get("type") == "program_output":
                self._program = None
        goes_on = any(isinstance(call, Call) and self._is_by_program(call) for call in map(whole, parts))
        if self._program is not None and not goes_on:
            self._add({"type": "program_output", "call_id": self._program, "result": "{}"})
            self._program = None

    # MCP servers

    def _catch_up_with_mcp(self, parts: Parts) -> None:
        """A server's tools are listed before their first use, and an approved call is made before all else."""
        entries = self._offer.context.entries()
        listed = {text_at(entry.item, "server_label") for entry in entries if entry.type == "mcp_list_tools"}
        listed |= {text_at(item, "server_label") for item in _sketches_in(parts, "mcp_list_tools")}
        to_list = set(self._labels_used_by(parts)) - listed
        for server in self._offer.declarations.mcp_servers:
            if mcp.label_of(server.definition) in to_list:
                self._add(mcp.listing(server.definition))

        carried_out = {text_at(entry.item, "approval_request_id") for entry in entries if entry.type == "mcp_call"}
        for entry in entries:
            is_approval = entry.type == "mcp_approval_response" and entry.item.get("approve") is True
            if is_approval and entry.call and entry.key not in carried_out:
                self._add(McpCall().carried_out(entry.call.item))

    def _labels_used_by(self, parts: Parts) -> Iterator[str | None]:
        for part in map(whole, parts):
            if isinstance(part, Call):
                tool = self._offer.tool_for(part)
                yield tool.kind.namespace(tool.definition) if tool else None
        for item in _sketches_in(parts, "mcp_call"):
            yield text_at(item, "server_label")


def _sketches_in(parts: Parts, item_type: str) -> list[JsonObject]:
    """The items of this type that the server is to complete."""
    items = [dict(part.item) for part in parts if isinstance(part, Item)]
    return [item for item in items if item["type"] == item_type and "id" not in item]


def _namespace_of(tool: PlayableTool) -> str | None:
    """The API puts a deferred function that has no namespace into one of its own name."""
    if tool.declared.type == "function" and tool.definition.get("defer_loading"):
        return tool.namespace or tool.name
    return tool.declared.namespace
