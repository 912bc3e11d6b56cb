"""Requests that the API can't parse, whatever the state of the loop."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from callsheet._json import Json
from callsheet._ledger import Entry, Turn
from callsheet._python_source import sketch
from callsheet._rules.rule import Defect, rule
from callsheet._rules.subjects import LostReasoning, MalformedItem, OpenCall, OrphanOutput, identity_of
from callsheet._rules.wording import noun, tool_of
from callsheet._text import brief
from callsheet._wire.api_errors import ApiError, missing_parameter, too_long, unknown_parameter
from callsheet._wire.items import REDACTED, TEXT_OUTPUTS, text_at
from callsheet._wire.limits import MAX_CALL_ID, MAX_TEXT

_ID_PREFIXES = {"function_call": "fc", "reasoning": "rs", "message": "msg"}
_JSON_KINDS = {dict: "an object", list: "an array", bool: "a boolean", int: "an integer", float: "a decimal number"}

# Each check gives a defect whose `what` goes on from "turn N sends ".
_Check = Callable[[Entry, Turn], Defect | None]

_CHAT_PART_TYPES = ("text", "image_url")
# To explain every open call for each bad call_id would be quadratic.
_MOST_EXPLAINED_CALLS = 64


@rule("rejected", on="turn")
def malformed_request(turn: Turn) -> Iterator[Defect]:
    """The request has a shape that the API refuses.

    - Chat Completions forms: `messages`, `role: "tool"`, `tool_calls`, content parts of type `text` or `image_url`.
    - Fields that only the SDK knows: `status` on reasoning, `async_`, `parsed_arguments`. `model_dump()` adds the
      first two; send the SDK's objects as they are.
    - An `output` that is no string or list of content parts, or is over 10,485,760 characters; `arguments` that are
      not a string.
    - A `call_id` that is empty or over 64 characters; an item `id` with another kind's prefix.
    - A call that has lost its `namespace`; `encrypted_content` that was cut or masked.
    - `previous_response_id` together with `conversation`.

    What a compatible server gave out, and the app only sends back, is not held against the app.
    """
    fields = turn.fields
    if "messages" in fields:
        yield Defect(
            what=f"turn {turn.number} sends `messages`, as in Chat Completions",
            api_error=ApiError(
                "Unsupported parameter: 'messages'. In the Responses API, this parameter has moved to 'input'.",
                None,
                "unsupported_parameter",
            ),
            fix="pass the conversation as input=[...].",
            cause="messages",
        )
    if fields.get("conversation") and fields.get("previous_response_id"):
        yield Defect(
            what=f"turn {turn.number} sends both previous_response_id and conversation",
            api_error=ApiError(
                "Mutually exclusive parameters. Ensure you are only providing one of: 'previous_response_id' or "
                "'conversation'.",
                None,
                "mutually_exclusive_parameters",
                quoted=False,
            ),
            fix="keep one of them.",
            cause="exclusive",
        )
    for entry in turn.new:
        if entry.index is None or entry.by_reference:
            continue  # The request doesn't spell this item out.
        for check in _CHECKS.get(entry.role, ()):
            defect = check(entry, turn)
            if defect:
                yield replace(
                    defect,
                    what=f"turn {turn.number} sends {defect.what}",
                    tool=tool_of(entry),
                    call_id=entry.key,
                    cause=defect.cause or check,
                    explains=[*defect.explains, MalformedItem(entry), OrphanOutput(entry)],
                )


def _path(entry: Entry, field: str) -> str:
    return f"input[{entry.index}].{field}"


def _is_echo(entry: Entry, field: str) -> bool:
    """Whether the server itself gave the item this value."""
    issued = entry.issued or entry.origin
    if not issued or field not in issued.item:
        return False
    return bool(issued.item[field] == entry.item[field])


def _leaked_field(entry: Entry, turn: Turn) -> Defect | None:
    if entry.role == "reasoning":
        if "status" not in entry.item or _is_echo(entry, "status"):
            return None
        field = "status"
    elif "parsed_arguments" in entry.item:
        field = "parsed_arguments"
    elif "async_" in entry.item:
        field = "async_"
    else:
        return None
    if field == "parsed_arguments":
        who_adds = ".parse() and .stream() add"
        dump = 'item.model_dump(by_alias=True, exclude_unset=True, exclude={"parsed_arguments"})'
    else:
        who_adds = "model_dump() adds"
        dump = "item.to_dict()"
    hint = " Did you mean 'async'?" if field == "async_" else ""
    return Defect(
        what=f"{noun(entry)} with `{field}`, a field that only the SDK knows",
        evidence=[f"{_path(entry, field)} = {brief(entry.item[field])}, which {who_adds}"],
        api_error=unknown_parameter(_path(entry, field), hint),
        fix="send the SDK's objects as they are, or dump only what the server sent:",
        example=f"input += response.output  # or, as dicts: {dump}",
    )


def _chat_message(entry: Entry, turn: Turn) -> Defect | None:
    if "tool_calls" in entry.item:
        return Defect(
            what="an assistant message with `tool_calls`, as in Chat Completions",
            api_error=unknown_parameter(_path(entry, "tool_calls")),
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


def _chat_content(entry: Entry, turn: Turn) -> Defect | None:
    field = "content" if entry.role == "message" else "output"
    content = entry.item.get(field)
    if not isinstance(content, list) or _is_echo(entry, field):
        return None
    for index, part in enumerate(content):
        kind = text_at(part, "type")
        if kind not in _CHAT_PART_TYPES:
            continue
        if kind == "image_url":
            corrected = {"type": "input_image", "image_url": ...}
        elif entry.item.get("role") == "assistant":
            corrected = {"type": "output_text", "text": ...}
        else:
            corrected = {"type": "input_text", "text": ...}
        path = _path(entry, f"{field}[{index}]")
        return Defect(
            what=f'a content part of type "{kind}" at {path}, as in Chat Completions',
            api_error=ApiError(f"Invalid value: '{kind}'.", f"{path}.type", "invalid_value", quoted=False),
            fix="use this API's name for it:",
            example=sketch(corrected),
        )
    return None


def _output_type(entry: Entry, turn: Turn) -> Defect | None:
    output = entry.item.get("output")
    if isinstance(output, str) or entry.type not in TEXT_OUTPUTS:
        return None
    if isinstance(output, list) and all(_is_content_part(part) for part in output):
        return None
    path = _path(entry, "output")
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
    """The parts of Chat Completions count, since `_chat_content` has a better message for them."""
    kind = text_at(part, "type") or ""
    return kind.startswith(("input_", "output_")) or kind in _CHAT_PART_TYPES or part == REDACTED


def _text_length(entry: Entry, turn: Turn) -> Defect | None:
    field = "content" if entry.role == "message" else "output"
    text = entry.item.get(field)
    if not isinstance(text, str) or len(text) <= MAX_TEXT:
        return None
    return Defect(
        what=f"{noun(entry)} with {len(text):,} characters of {field}",
        api_error=too_long(_path(entry, field), MAX_TEXT, len(text)),
        fix="send a small result, with a hint at how to ask for more.",
        cause=("length", tool_of(entry)),
    )


def _arguments_type(entry: Entry, turn: Turn) -> Defect | None:
    arguments = entry.item.get("arguments")
    if not isinstance(arguments, dict) or entry.type != "function_call" or _is_echo(entry, "arguments"):
        return None
    path = _path(entry, "arguments")
    message = f"Invalid type for '{path}': expected a string, but got an object instead."
    return Defect(
        what=f"{noun(entry)} with parsed arguments",
        api_error=ApiError(message, path, "invalid_type"),
        fix="send `arguments` back as the string that the model gave.",
    )


def _call_id_length(entry: Entry, turn: Turn) -> Defect | None:
    call_id = entry.item.get("call_id")
    if not isinstance(call_id, str) or 0 < len(call_id) <= MAX_CALL_ID:
        return None
    if REDACTED in call_id or _is_echo(entry, "call_id"):
        return None
    path = _path(entry, "call_id")
    if call_id:
        what = f"{noun(entry)} with a call_id of {len(call_id)} characters"
        error = too_long(path, MAX_CALL_ID, len(call_id))
    else:
        what = f"{noun(entry)} with an empty call_id"
        expected = "Expected a string with minimum length 1, but got an empty string instead."
        error = ApiError(f"Invalid '{path}': empty string. {expected}", path, "empty_string")
    # If the call_id pairs with no call, the right call is left open by the same mistake.
    left_open = [] if entry.call else turn.newly_open[-_MOST_EXPLAINED_CALLS:]
    return Defect(
        what=what,
        api_error=error,
        fix="use the `call_id` that the model gave, unchanged.",
        explains=[OpenCall(identity_of(call)) for call in left_open],
    )


def _id_prefix(entry: Entry, turn: Turn) -> Defect | None:
    prefix = _ID_PREFIXES.get(entry.type)
    if entry.id is None or not prefix or entry.id.startswith(prefix):
        return None
    if entry.issued and entry.issued.role == entry.role:
        return None  # A compatible server gave it this id.
    path = _path(entry, "id")
    fix = "keep the `id` that the model gave the item, or leave `id` out."
    if entry.id == entry.key or entry.id.startswith("call_"):
        fix = "that is a call_id. Keep the `id` that the model gave the item, or leave `id` out."
    return Defect(
        what=f"{noun(entry)} with the id {brief(entry.id) or repr('')}, which doesn't start with {prefix}",
        api_error=ApiError(
            f"Invalid '{path}': '{entry.id}'. Expected an ID that begins with '{prefix}'.", path, "invalid_value"
        ),
        fix=fix,
        explains=[LostReasoning(entry.origin.response)] if entry.origin else [],
    )


def _lost_namespace(entry: Entry, turn: Turn) -> Defect | None:
    namespace = entry.origin.item.get("namespace") if entry.origin else None
    if not namespace or entry.item.get("namespace") or entry.type != "function_call":
        return None
    name = text_at(entry.item, "name")
    for tool in turn.tools():
        if tool.name == name and not tool.namespace and not tool.definition.get("defer_loading"):
            return None  # The default namespace has a tool of this name too.
    return Defect(
        what=f"{noun(entry)} without its namespace {brief(namespace)}",
        api_error=ApiError(
            f"Missing namespace for function_call '{name}'. It does not exist in the default namespace. Round-trip "
            "the model's function_call item with its namespace field included.",
            _path(entry, "namespace"),
        ),
        fix="don't rebuild the model's items field by field:",
        example="input += response.output",
    )


def _spoilt_encryption(entry: Entry, turn: Turn) -> Defect | None:
    if not entry.issued or entry.issued.id_reused:
        return None
    sent = entry.item.get("encrypted_content")
    given = entry.issued.item.get("encrypted_content")
    if sent == given or not isinstance(sent, str) or not isinstance(given, str):
        return None
    if not sent or _is_masked(given):
        return None
    # One item's content differs from event to event, so only a cut or a mask proves that the app changed it.
    if _is_masked(sent):
        damage = "masked"
    elif given.startswith(sent.rstrip(".…")):
        damage = "cut short"
    else:
        return None
    return Defect(
        what=f"{noun(entry)} whose encrypted_content has been {damage}",
        api_error=ApiError(
            f"The encrypted content {sent[:4]}...{sent[-4:]} could not be verified.", None, "invalid_encrypted_content"
        ),
        fix="keep `encrypted_content` whole wherever you store the history.",
    )


def _is_masked(text: str) -> bool:
    return "redacted" in text.lower() or not text.strip("*")


_CHECKS: dict[str, tuple[_Check, ...]] = {
    "message": (_chat_message, _chat_content, _id_prefix, _text_length),
    "reasoning": (_leaked_field, _id_prefix, _spoilt_encryption),
    "compaction": (_spoilt_encryption,),
    "call": (_leaked_field, _id_prefix, _call_id_length, _arguments_type, _lost_namespace),
    "output": (_chat_message, _output_type, _chat_content, _call_id_length, _text_length),
}
