"""The calls that the client answers."""

from collections.abc import Iterator
from typing import ClassVar

from callsheet._json import Json, JsonObject, compact, list_at, object_at, text_at
from callsheet._wire.kinds import mcp
from callsheet._wire.kinds.base import CallKind, Event, OneOf, deltas, record, spelt_out


class Function(CallKind):
    item_type = "function_call"
    answer_type = "function_call_output"
    id_prefix = "fc"
    tool_types: tuple[str, ...] = ("function",)
    is_built_in = False
    payload_key = "arguments"

    def names(self, definition: JsonObject) -> list[str]:
        name = name_in(definition)
        return [name] if name else []

    def schema(self, definition: JsonObject) -> JsonObject:
        return definition.get("parameters") or {}

    def fields(self, name: str, arguments: Json, definition: JsonObject) -> JsonObject:
        return {self.payload_key: arguments, "name": name}

    def blank_fields(self, item: JsonObject) -> JsonObject:
        return {self.payload_key: ""}

    def events(self, item: JsonObject) -> Iterator[Event]:
        return spelt_out(f"{self.item_type}_{self.payload_key}", item, self.payload_key)


class Custom(Function):
    item_type = "custom_tool_call"
    answer_type = "custom_tool_call_output"
    id_prefix = "ctc"
    tool_types = ("custom",)
    takes_text = True
    payload_key = "input"


class Shell(CallKind):
    item_type = "shell_call"
    answer_type = "shell_call_output"
    id_prefix = "sh"
    tool_types = ("shell",)
    answer_shape: ClassVar[JsonObject] = {
        "output": [{"stdout": "", "stderr": "", "outcome": {"type": OneOf(["exit", "timeout"])}}]
    }
    events_name_the_item = False

    _HARMLESS = ("echo hello", "pwd", "exit 3", "echo failed 1>&2", "echo", 'echo "two words" && echo 안녕')

    def is_run_by_client(self, definition: JsonObject) -> bool:
        return is_local(definition)

    def schema(self, definition: JsonObject) -> JsonObject:
        return record(
            commands={"type": "array", "items": {"enum": list(self._HARMLESS)}, "minItems": 1, "maxItems": 3},
            timeout_ms={"enum": [None, 10_000]},
            max_output_length={"enum": [None, 4096]},
        )

    def fields(self, name: str, arguments: Json, definition: JsonObject) -> JsonObject:
        return {"action": {"commands": [], "timeout_ms": None, "max_output_length": None, **arguments}}

    def blank_fields(self, item: JsonObject) -> JsonObject:
        return {"action": object_at(item, "action") | {"commands": []}}

    def events(self, item: JsonObject) -> Iterator[Event]:
        for index, command in enumerate(list_at(item.get("action"), "commands")):
            place: JsonObject = {"command_index": index}
            yield "shell_call_command.added", place | {"command": ""}
            yield from deltas("shell_call_command", str(command), place)
            yield "shell_call_command.done", place | {"command": command}

    def sequel(self, item: JsonObject) -> JsonObject | None:
        if is_local(item):
            return None
        result = {"stdout": "hello\n", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}
        results = [result for _ in list_at(item.get("action"), "commands")]
        return {"type": self.answer_type, "call_id": item["call_id"], "max_output_length": None, "output": results}


class ApplyPatch(CallKind):
    item_type = "apply_patch_call"
    answer_type = "apply_patch_call_output"
    id_prefix = "apc"
    tool_types = ("apply_patch",)
    answer_shape: ClassVar[JsonObject] = {"status": OneOf(["completed", "failed"])}

    _SCRATCH_FILE = "callsheet-scratch-5c1f7e.txt"
    """No project has a file of this name, so a patch that really runs spoils nothing."""
    _NEW_FILES = ("+hello\n", "+hello\n+\n+안녕\n")
    _CHANGES = ("@@\n-hello\n+goodbye\n", "@@\n a line that the file lacks\n+goodbye\n")

    def schema(self, definition: JsonObject) -> JsonObject:
        path = {"const": self._SCRATCH_FILE}
        operations = [
            record(type={"const": "create_file"}, path=path, diff={"enum": list(self._NEW_FILES)}),
            record(type={"const": "update_file"}, path=path, diff={"enum": list(self._CHANGES)}),
            record(type={"const": "delete_file"}, path=path),
        ]
        return {"anyOf": operations}

    def story(self) -> list[JsonObject]:
        return [
            {"type": "create_file", "path": self._SCRATCH_FILE, "diff": self._NEW_FILES[0]},
            {"type": "update_file", "path": self._SCRATCH_FILE, "diff": self._CHANGES[0]},
            {"type": "delete_file", "path": self._SCRATCH_FILE},
        ]

    def fields(self, name: str, arguments: Json, definition: JsonObject) -> JsonObject:
        return {"operation": arguments}

    def blank_fields(self, item: JsonObject) -> JsonObject:
        operation = object_at(item, "operation")
        return {"operation": operation | {"diff": ""}} if "diff" in operation else {}

    def events(self, item: JsonObject) -> Iterator[Event]:
        return spelt_out("apply_patch_call_operation_diff", object_at(item, "operation"), "diff")


class Computer(CallKind):
    item_type = "computer_call"
    answer_type = "computer_call_output"
    id_prefix = "cu"
    tool_types = ("computer", "computer_use_preview")
    answer_shape: ClassVar[JsonObject] = {"output": {"type": "computer_screenshot"}}
    comes_alone = True

    def schema(self, definition: JsonObject) -> JsonObject:
        # The very corner is left out, since some drivers take a pointer there for an order to abort.
        place = {"enum": [10, 100]}
        looking = [record(type={"const": "screenshot"}), record(type={"const": "wait"})]
        action = {"anyOf": [*looking, record(type={"const": "move"}, x=place, y=place)]}
        check = {"id": "cu_sc_sim", "code": "sensitive_domain", "message": "Check this page before you go on."}
        checks = {"enum": [[], [check]]}
        if definition.get("type") == "computer":
            actions = {"type": "array", "items": action, "minItems": 1, "maxItems": 3}
            return record(actions=actions, pending_safety_checks=checks)
        return record(action=action, pending_safety_checks=checks)

    def fields(self, name: str, arguments: Json, definition: JsonObject) -> JsonObject:
        return {"pending_safety_checks": [], **arguments}


class McpApproval(CallKind):
    item_type = "mcp_approval_request"
    answer_type = "mcp_approval_response"
    id_prefix = "mcpr"
    tool_types = ("mcp",)
    answer_shape: ClassVar[JsonObject] = {"approve": True}
    has_status = False
    has_call_id = False
    takes_any_name = True
    has_handler = False

    def is_run_by_client(self, definition: JsonObject) -> bool:
        return bool(self.names(definition))

    def names(self, definition: JsonObject) -> list[str]:
        return mcp.tools_to_approve(definition)

    def namespace(self, definition: JsonObject) -> str | None:
        return mcp.label_of(definition)

    def schema(self, definition: JsonObject) -> JsonObject:
        return mcp.INPUT_SCHEMA

    def fields(self, name: str, arguments: Json, definition: JsonObject) -> JsonObject:
        return {"server_label": mcp.label_of(definition), "name": name, "arguments": compact(arguments)}


class ToolSearch(CallKind):
    item_type = "tool_search_call"
    answer_type = "tool_search_output"
    id_prefix = "tsc"
    tool_types = ("tool_search",)
    answer_shape: ClassVar[JsonObject] = {"tools": []}
    comes_alone = True

    def is_run_by_client(self, definition: JsonObject) -> bool:
        return definition.get("execution") == "client"

    def schema(self, definition: JsonObject) -> JsonObject:
        return definition.get("parameters") or record()

    def fields(self, name: str, arguments: Json, definition: JsonObject) -> JsonObject:
        return {"execution": "client", "arguments": arguments}

    def blank_fields(self, item: JsonObject) -> JsonObject:
        return {"arguments": {}}


class LocalShell(CallKind):
    """The API has withdrawn it, but recordings hold it."""

    item_type = "local_shell_call"
    answer_type = "local_shell_call_output"
    id_prefix = "lsh"
    tool_types = ("local_shell",)

    def names(self, definition: JsonObject) -> list[str]:
        return []


class VideoMetadata(CallKind):
    """Like the next, it is known only from the SDK's types, so only an `Item` plays it."""

    item_type = "video_metadata_call"
    answer_type = "video_metadata_call_output"
    id_prefix = "item"
    has_status = False


class VideoRead(CallKind):
    item_type = "video_read_call"
    answer_type = "video_read_call_output"
    id_prefix = "item"
    tool_types = ("video_read",)

    def is_run_by_client(self, definition: JsonObject) -> bool:
        return definition.get("execution") == "client"

    def names(self, definition: JsonObject) -> list[str]:
        return []


def name_in(definition: JsonObject) -> str | None:
    """A declared tool's name. Chat Completions nests it: {"type": "function", "function": {"name": ...}}."""
    nested = definition.get(text_at(definition, "type") or "")
    return text_at(definition, "name") or text_at(nested, "name")


def is_local(tool_or_call: JsonObject) -> bool:
    """Whether a shell is the client's, and not a container of the server's."""
    return text_at(tool_or_call.get("environment"), "type") in (None, "local")
