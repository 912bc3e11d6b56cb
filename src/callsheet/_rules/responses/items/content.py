"""What a message says, and what an output holds."""

from callsheet._json import Json, JsonObject, text_at
from callsheet._ledger import Entry, Turn
from callsheet._python_source import sketch
from callsheet._rules.responses.items.provenance import is_echo, path_of
from callsheet._rules.rule import Defect
from callsheet._rules.subjects import LostReasoning
from callsheet._rules.wording import noun, tool_of
from callsheet._text import brief
from callsheet._wire.api_errors import ApiError, missing_parameter, too_long, unknown_parameter
from callsheet._wire.items import REDACTED, TEXT_OUTPUTS
from callsheet._wire.limits import MAX_TEXT

_JSON_KINDS = {dict: "an object", list: "an array", bool: "a boolean", int: "an integer", float: "a decimal number"}
_CHAT_PART_TYPES = ("text", "image_url")
_INPUT_PART_TYPES = ("input_text", "input_image", "input_file")


def chat_message(entry: Entry, turn: Turn) -> Defect | None:
    if "tool_calls" in entry.item:
        return Defect(
            what="an assistant message with `tool_calls`, as in Chat Completions",
            api_error=unknown_parameter(path_of(entry, "tool_calls")),
            fix="calls and outputs are items of their own:",
            example='input += [*response.output, {"type": "function_call_output", "call_id": ..., "output": ...}]',
            cause="chat",
            explains=[LostReasoning(turn.follows)],
        )
    if entry.type == "message" and entry.role == "output":
        return Defect(
            what='a message with role "tool", as in Chat Completions',
            api_error=ApiError(
                "Invalid value: 'tool'. Supported values are: 'assistant', 'system', 'developer', and 'user'.",
                f"input[{entry.index}]",
                "invalid_value",
            ),
            fix="a tool's result is an item of its own:",
            example=sketch({"type": "function_call_output", "call_id": entry.key or ..., "output": ...}),
            cause="chat",
        )
    return None


def content_parts(entry: Entry, turn: Turn) -> Defect | None:
    field = "content" if entry.role == "message" else "output"
    content = entry.item.get(field)
    if not isinstance(content, list) or is_echo(entry, field):
        return None
    from_assistant = entry.item.get("role") == "assistant"
    for index, part in enumerate(content):
        kind = text_at(part, "type")
        if kind in _CHAT_PART_TYPES:
            return _chat_part(kind, path_of(entry, f"{field}[{index}]"), from_assistant=from_assistant)
        if from_assistant and kind in _INPUT_PART_TYPES:
            return _input_from_assistant(kind, path_of(entry, f"{field}[{index}]"))
        if kind == "input_file" and _is_nameless(part):
            return _nameless_file(path_of(entry, f"{field}[{index}]"))
    return None


def _chat_part(kind: str, path: str, *, from_assistant: bool) -> Defect:
    if kind == "image_url":
        corrected = {"type": "input_image", "image_url": ...}
    else:
        corrected = {"type": "output_text" if from_assistant else "input_text", "text": ...}
    return Defect(
        what=f'a content part of type "{kind}" at {path}, as in Chat Completions',
        api_error=ApiError(f"Invalid value: '{kind}'.", f"{path}.type", "invalid_value", quoted=False),
        fix="use this API's name for it:",
        example=sketch(corrected),
        cause="chat part",
    )


def _input_from_assistant(kind: str, path: str) -> Defect:
    is_text = kind == "input_text"
    message = f"Invalid value: '{kind}'. Supported values are: 'output_text' and 'refusal'."
    return Defect(
        what=f'an assistant message with a part of type "{kind}" at {path}',
        api_error=ApiError(message, path, "invalid_value", quoted=is_text),
        fix="what the assistant said is output:" if is_text else "put images and files in a user message.",
        example=sketch({"type": "output_text", "text": ...}) if is_text else None,
        cause="input part",
    )


def _is_nameless(file: JsonObject) -> bool:
    return bool(file.get("file_data")) and all(file.get(key) is None for key in ("filename", "file_id", "file_url"))


def _nameless_file(path: str) -> Defect:
    return Defect(
        what=f"an input_file with `file_data` and no `filename` at {path}",
        api_error=missing_parameter(f"{path}.filename", quoted=False),
        fix="name the file:",
        example=sketch({"type": "input_file", "filename": "report.pdf", "file_data": ...}),
        cause="filename",
    )


def output_type(entry: Entry, turn: Turn) -> Defect | None:
    output = entry.item.get("output")
    if isinstance(output, str) or entry.type not in TEXT_OUTPUTS:
        return None
    if isinstance(output, list) and all(_is_content_part(part) for part in output):
        return None
    path = path_of(entry, "output")
    if "output" in entry.item:
        kind = _JSON_KINDS.get(type(output), "null")
        what = f"{noun(entry)} with {kind} as its output, not a string"
        evidence = [f"{path} = {brief(output)}"]
        message = f"Invalid type for '{path}': expected one of a string or array of objects, but got {kind} instead."
        error = ApiError(message, path, "invalid_type", quoted=isinstance(output, dict))
    else:
        what = f"{noun(entry)} with no `output`"
        evidence = []
        error = missing_parameter(path, quoted=False)
    return Defect(
        what=what,
        evidence=evidence,
        api_error=error,
        fix="serialise the result:",
        example='"output": json.dumps(result)',
        cause=("output", tool_of(entry)),
    )


def _is_content_part(part: Json) -> bool:
    """The parts of Chat Completions count, since `content_parts` has a better message for them."""
    kind = text_at(part, "type") or ""
    return kind.startswith(("input_", "output_")) or kind in _CHAT_PART_TYPES or part == REDACTED


def text_length(entry: Entry, turn: Turn) -> Defect | None:
    field = "content" if entry.role == "message" else "output"
    text = entry.item.get(field)
    if not isinstance(text, str) or len(text) <= MAX_TEXT:
        return None
    return Defect(
        what=f"{noun(entry)} with {len(text):,} characters of {field}",
        api_error=too_long(path_of(entry, field), MAX_TEXT, len(text)),
        fix="send a small result, with a hint at how to ask for more.",
        cause=("length", tool_of(entry)),
    )
