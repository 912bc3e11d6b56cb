"""The kinds of item, and how calls pair with their outputs. Any JSON may stand where an item should."""

from typing import Literal

from callsheet._json import Json, JsonObject, clone, compact, parse_or, text_at
from callsheet._wire.kinds import CALL_KINDS
from callsheet._wire.kinds.client import is_local

Role = Literal["call", "output", "reasoning", "message", "reference", "compaction", "other"]

ANSWERED_BY = {kind.item_type: kind.answer_type for kind in CALL_KINDS}
"""The calls that a client answers, each with the type of its answer."""

TEXT_OUTPUTS = frozenset({"function_call_output", "custom_tool_call_output"})
"""The answers whose `output` is a string or a list of content parts."""

REDACTED = "<redacted>"

_ROLES: dict[str, Role] = {
    **dict.fromkeys(ANSWERED_BY, "call"),
    **dict.fromkeys(ANSWERED_BY.values(), "output"),
    "reasoning": "reasoning",
    "message": "message",
    "item_reference": "reference",
    "compaction": "compaction",
}
_RUN_BY_EITHER_SIDE = ("tool_search_", "video_")
_ENVELOPE = frozenset({"type", "id", "call_id", "approval_request_id"})


def classify(item: JsonObject) -> tuple[str, Role, str | None]:
    """An item's type, its role in the loop, and the key that pairs a call with its output."""
    kind = item.get("type")
    if kind is None:
        kind = _implied_type(item)
    elif not isinstance(kind, str):
        kind = ""
    role = _ROLES.get(kind, "other")
    key = item.get("call_id")
    if kind == "message":
        if item.get("role") == "tool":
            # A Chat Completions tool message is refused, but it is plainly meant as the answer.
            role = "output"
            key = item.get("tool_call_id", key)
        else:
            key = None
    elif kind == "mcp_approval_request":
        key = item.get("id")
    elif kind == "mcp_approval_response":
        key = item.get("approval_request_id")
    elif kind == "local_shell_call_output" and key is None:
        key = item.get("id")
    elif kind.startswith(_RUN_BY_EITHER_SIDE) and _is_run_by_server(item, role, key):
        role = "other"
    if not isinstance(key, str):
        key = None
    return kind, role, key


def _implied_type(item: JsonObject) -> str:
    """The API lets a message and a reference go without their `type`."""
    if "role" in item:
        return "message"
    if item.keys() - {"type"} == {"id"}:
        return "item_reference"
    return ""


def answered_call(item: Json) -> str | None:
    """The key of the call that an item answers, if it is an output."""
    if not isinstance(item, dict):
        return None
    _, role, key = classify(item)
    return key if role == "output" else None


def _is_run_by_server(item: JsonObject, role: Role, key: Json) -> bool:
    if key is None:
        return True
    if role == "call":
        return item.get("execution") != "client"
    # The client's answer may leave `execution` out.
    return item.get("execution") == "server"


def must_be_answered(call: JsonObject) -> bool:
    """Whether the conversation waits for the client to answer this call."""
    return is_local(call) and call.get("async") is not True


def awaits_an_output(item: JsonObject) -> bool:
    """The same, for an item that need not be a call."""
    return classify(item)[1] == "call" and must_be_answered(item)


def name_of(call: JsonObject) -> str:
    """The tool that a call names; for a built-in tool, its type."""
    name = text_at(call, "name")
    if name:
        return name
    kind = text_at(call, "type") or ""
    return kind.removesuffix("_call")


def payload_of(call: JsonObject) -> Json:
    """What a call asks for, as it was sent."""
    for key in ("arguments", "input", "action", "actions", "operation"):
        if key in call:
            return call[key]
    return None


def arguments_of(call: JsonObject) -> Json:
    """A call's parsed arguments. Free text, and text that is not JSON, stay as they are."""
    payload = payload_of(call)
    if isinstance(payload, str) and "arguments" in call:
        return parse_or(payload, default=payload)
    return clone(payload)


def result_of(output: JsonObject) -> Json:
    """What an answer says: its `output` or, for the kinds that have none, its other fields."""
    if "output" in output:
        return output["output"]
    if "content" in output:
        return output["content"]
    return {key: value for key, value in output.items() if key not in _ENVELOPE}


def text_of_output(output: JsonObject) -> str:
    """What the model reads of an answer. That of a built-in tool is no text, so it is given as JSON."""
    result = result_of(output)
    if isinstance(result, str):
        return result
    return text_of(result) if output.get("type") in TEXT_OUTPUTS else compact(result)


def text_of(content: Json) -> str:
    """The text of a message's content. Any other part is named in brackets."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return " ".join(map(_part_text, content))
    return ""


def _part_text(part: Json) -> str:
    text = text_at(part, "text")
    if text is not None:
        return text
    refusal = text_at(part, "refusal")
    if refusal:
        return f"[refusal] {refusal}"
    kind = text_at(part, "type") or "part"
    return f"[{kind}]"


def input_list(value: Json) -> list[Json]:
    """`input` as items: a string is one user message."""
    if isinstance(value, str):
        return [{"role": "user", "content": value}]
    return value if isinstance(value, list) else []
