"""The items of tools that the server runs."""

from collections.abc import Iterator

from callsheet._json import Json, JsonObject, list_at, text_at
from callsheet._wire.kinds import mcp
from callsheet._wire.kinds.base import Event, HostedKind, ItemKind, encrypted, spelt_out
from callsheet._wire.kinds.client import is_local

_CONTAINER = "cntr_sim"
_PAGE = "https://example.com/tides"
_FILE = {"file_id": "file-sim", "filename": "tides.txt"}
_ONE_PIXEL = {
    "png": "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==",
    "jpeg": "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAP"
    + "/" * 86
    + "wAALCAABAAEBAREA/8QAFAABAAAAAAAAAAAAAAAAAAAAA//EABQQAQAAAA"
    "AAAAAAAAAAAAAAAAD/2gAIAQEAAD8AN//Z",
    "webp": "UklGRhoAAABXRUJQVlA4TA4AAAAvAAAAAAcQEf0PRET/Aw==",
}


def _stages(kind: ItemKind, *names: str) -> Iterator[Event]:
    for name in names:
        yield f"{kind.item_type}.{name}", {}


class WebSearch(HostedKind):
    item_type = "web_search_call"
    id_prefix = "ws"
    tool_types = ("web_search", "web_search_2025_08_26", "web_search_preview", "web_search_preview_2025_03_11")

    def examples(self, definition: JsonObject) -> list[JsonObject]:
        actions = [
            {"type": "search", "queries": ["tides"], "query": "tides"},
            {"type": "open_page", "url": _PAGE},
            {"type": "find_in_page", "url": _PAGE, "pattern": "high tide"},
        ]
        return [{"type": self.item_type, "action": action} for action in actions]

    def needs_reasoning(self, item: JsonObject) -> bool:
        return text_at(item["action"], "type") != "search"

    def included_fields(self, item: JsonObject, include: list[Json]) -> JsonObject:
        if "web_search_call.action.sources" in include and text_at(item.get("action"), "type") == "search":
            return {"action": {"sources": [{"type": "url", "url": _PAGE}], **item["action"]}}
        return {}

    def citation(self, item: JsonObject, text: str) -> JsonObject | None:
        return {"type": "url_citation", "start_index": 0, "end_index": len(text), "title": "Tides", "url": _PAGE}

    def blank_fields(self, item: JsonObject) -> JsonObject:
        if text_at(item.get("action"), "type") == "search":
            return {"action": {"type": "search"}}
        return {}

    def events(self, item: JsonObject) -> Iterator[Event]:
        return _stages(self, "in_progress", "searching", "completed")


class FileSearch(HostedKind):
    item_type = "file_search_call"
    id_prefix = "fs"
    tool_types = ("file_search",)

    def examples(self, definition: JsonObject) -> list[JsonObject]:
        return [{"type": self.item_type, "queries": ["tides"], "results": None}]

    def included_fields(self, item: JsonObject, include: list[Json]) -> JsonObject:
        if "file_search_call.results" in include and item.get("results") is None:
            return {"results": [{**_FILE, "attributes": {}, "score": 0.9, "text": "High tide is at noon."}]}
        return {}

    def citation(self, item: JsonObject, text: str) -> JsonObject | None:
        return {"type": "file_citation", **_FILE, "index": len(text)}

    def blank_fields(self, item: JsonObject) -> JsonObject:
        return {"queries": [], "results": None}

    def events(self, item: JsonObject) -> Iterator[Event]:
        return _stages(self, "in_progress", "searching", "completed")


class CodeInterpreter(HostedKind):
    item_type = "code_interpreter_call"
    id_prefix = "ci"
    tool_types = ("code_interpreter",)

    def examples(self, definition: JsonObject) -> list[JsonObject]:
        container = text_at(definition, "container") or _CONTAINER
        return [{"type": self.item_type, "code": "1 + 1", "container_id": container, "outputs": None}]

    def included_fields(self, item: JsonObject, include: list[Json]) -> JsonObject:
        if "code_interpreter_call.outputs" in include and item.get("outputs") is None:
            return {"outputs": [{"type": "logs", "logs": "2"}]}
        return {}

    def blank_fields(self, item: JsonObject) -> JsonObject:
        return {"code": "", "outputs": None}

    def events(self, item: JsonObject) -> Iterator[Event]:
        yield from _stages(self, "in_progress")
        yield from spelt_out("code_interpreter_call_code", item, "code")
        yield from _stages(self, "interpreting", "completed")


class ImageGeneration(HostedKind):
    item_type = "image_generation_call"
    id_prefix = "ig"
    tool_types = ("image_generation",)

    def examples(self, definition: JsonObject) -> list[JsonObject]:
        asked = text_at(definition, "output_format") or ""
        image_format = asked if asked in _ONE_PIXEL else "png"
        looks = {"background": "opaque", "output_format": image_format, "quality": "low", "size": "1024x1024"}
        return [
            {"type": self.item_type, **looks, "revised_prompt": "A black square.", "result": _ONE_PIXEL[image_format]}
        ]

    def blank_fields(self, item: JsonObject) -> JsonObject:
        return {"result": None}

    def events(self, item: JsonObject) -> Iterator[Event]:
        return _stages(self, "in_progress", "generating", "completed")


class McpCall(HostedKind):
    item_type = "mcp_call"
    id_prefix = "mcp"
    tool_types = ("mcp",)

    def is_run_by_server(self, definition: JsonObject) -> bool:
        return bool(mcp.tools_run_unasked(definition))

    def examples(self, definition: JsonObject) -> list[JsonObject]:
        request = {"server_label": mcp.label_of(definition), "name": mcp.tools_run_unasked(definition)[0]}
        call = self.carried_out(request | {"arguments": "{}"})
        error = {"type": "http_error", "code": 424, "message": "The server did not answer."}
        return [call, call | {"status": "failed", "output": None, "error": error}]

    def carried_out(self, request: JsonObject) -> JsonObject:
        """The item for a request, which has an `id` if it was one for approval."""
        asked = {key: request.get(key) for key in ("server_label", "name", "arguments")}
        outcome = {"output": "{}", "error": None}
        return {"type": self.item_type, "approval_request_id": request.get("id"), **asked, **outcome}

    def blank_fields(self, item: JsonObject) -> JsonObject:
        return {"arguments": "", "output": None, "error": None}

    def events(self, item: JsonObject) -> Iterator[Event]:
        yield from _stages(self, "in_progress")
        yield from spelt_out("mcp_call_arguments", item, "arguments")
        yield from _stages(self, "failed" if item.get("error") else "completed")


class ContainerShell(HostedKind):
    item_type = "shell_call_output"
    id_prefix = "sho"
    tool_types = ("shell",)

    def is_run_by_server(self, definition: JsonObject) -> bool:
        return not is_local(definition)

    def examples(self, definition: JsonObject) -> list[JsonObject]:
        """This kind's own item is the sequel of these."""
        container = text_at(definition.get("environment"), "container_id") or _CONTAINER
        environment = {"type": "container_reference", "container_id": container}
        action = {"commands": ["echo hello"], "timeout_ms": None, "max_output_length": None}
        return [{"type": "shell_call", "environment": environment, "action": action}]

    def blank_fields(self, item: JsonObject) -> JsonObject:
        return {"output": []}

    def events(self, item: JsonObject) -> Iterator[Event]:
        for index, result in enumerate(list_at(item, "output")):
            place: JsonObject = {"command_index": index}
            yield "shell_call_output_content.delta", place | {"delta": {"stdout": text_at(result, "stdout")}}
            yield "shell_call_output_content.done", place | {"output": [result]}


# The server adds the rest by itself, around the calls that need them.


class McpListTools(ItemKind):
    item_type = "mcp_list_tools"
    id_prefix = "mcpl"
    has_status = False

    def blank_fields(self, item: JsonObject) -> JsonObject:
        return {"tools": []}

    def events(self, item: JsonObject) -> Iterator[Event]:
        return _stages(self, "in_progress", "failed" if item.get("error") else "completed")


class ToolSearchOutput(ItemKind):
    item_type = "tool_search_output"
    id_prefix = "tso"


class Program(ItemKind):
    item_type = "program"
    id_prefix = "cm"
    has_status = False
    has_call_id = True

    def sealed_fields(self, item_id: str, moment: str) -> JsonObject:
        return {"fingerprint": encrypted(item_id, moment)}

    def blank_fields(self, item: JsonObject) -> JsonObject:
        return {"code": ""}


class ProgramOutput(ItemKind):
    item_type = "program_output"
    id_prefix = "cmo"

    def blank_fields(self, item: JsonObject) -> JsonObject:
        return {"result": "", "status": "completed"}  # Its type has no status for work in progress.
