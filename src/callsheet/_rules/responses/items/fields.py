"""Fields that an item must have, or must not."""

from callsheet._json import Json, list_at, text_at
from callsheet._ledger import Entry, Turn
from callsheet._rules.responses.items.provenance import as_given, is_echo, path_of
from callsheet._rules.rule import Defect
from callsheet._rules.wording import noun
from callsheet._text import brief, listed
from callsheet._wire.api_errors import ApiError, bad_name, missing_parameter, unknown_parameter
from callsheet._wire.items import REDACTED
from callsheet._wire.limits import NOT_IN_A_NAME

_REBUILT = "don't rebuild the model's items field by field:"


def leaked_field(entry: Entry, turn: Turn) -> Defect | None:
    if entry.role == "reasoning":
        if "status" not in entry.item or is_echo(entry, "status"):
            return None
        field = "status"
    elif entry.role == "compaction":
        # model_dump() adds only a null. Any other value is a server's.
        if entry.item.get("created_by", "") is not None or is_echo(entry, "created_by"):
            return None
        field = "created_by"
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
        evidence=[f"{path_of(entry, field)} = {brief(entry.item[field])}, which {who_adds}"],
        api_error=unknown_parameter(path_of(entry, field), hint),
        fix="send the SDK's objects as they are, or dump only what the server sent:",
        example=f"input += response.output  # or, as dicts: {dump}",
    )


def missing_field(entry: Entry, turn: Turn) -> Defect | None:
    field = "summary" if entry.role == "reasoning" else "arguments"
    if field in entry.item or entry.type not in ("reasoning", "function_call"):
        return None
    if any(given.get(field) is None for given in as_given(entry, turn)):
        return None
    empty = "[]" if field == "summary" else '"{}"'
    return Defect(
        what=f"{noun(entry)} without `{field}`",
        api_error=missing_parameter(path_of(entry, field)),
        fix=f"keep `{field}`, even where it is only {empty}, and {_REBUILT}",
        example="input += response.output",
        cause=("missing", field),
    )


def arguments_type(entry: Entry, turn: Turn) -> Defect | None:
    arguments = entry.item.get("arguments")
    if not isinstance(arguments, dict) or entry.type != "function_call" or is_echo(entry, "arguments"):
        return None
    path = path_of(entry, "arguments")
    message = f"Invalid type for '{path}': expected a string, but got an object instead."
    return Defect(
        what=f"{noun(entry)} with parsed arguments",
        api_error=ApiError(message, path, "invalid_type"),
        fix="send `arguments` back as the string that the model gave.",
    )


def call_name(entry: Entry, turn: Turn) -> Defect | None:
    name = text_at(entry.item, "name")
    if not name or entry.type not in ("function_call", "custom_tool_call"):
        return None
    if not NOT_IN_A_NAME.search(name.replace(REDACTED, "")) or is_echo(entry, "name"):
        return None
    if any(text_at(tool, "name") == name for tool in list_at(turn.fields, "tools")):
        return None  # `invalid-tool` reports the declaration, which is the cause.
    return Defect(
        what=f"{noun(entry)}, whose name has a character that the API doesn't allow",
        api_error=bad_name(path_of(entry, "name")),
        fix="keep the `name` that the model gave. In a call of your own, use ASCII letters, digits, `_` and `-`.",
        cause=("name", name),
    )


def lost_namespace(entry: Entry, turn: Turn) -> Defect | None:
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
            path_of(entry, "namespace"),
        ),
        fix=_REBUILT,
        example="input += response.output",
    )


def unacknowledged_checks(entry: Entry, turn: Turn) -> Defect | None:
    if entry.type != "computer_call_output":
        return None
    call = entry.call or entry.origin
    if not call or entry.item.get("acknowledged_safety_checks") == REDACTED:
        return None
    acknowledged = {_id_of(check) for check in list_at(entry.item, "acknowledged_safety_checks")}
    if any(REDACTED in check_id for check_id in acknowledged):
        return None
    pending = [check for check in list_at(call.item, "pending_safety_checks") if _id_of(check) not in acknowledged]
    if acknowledged:
        pending = [check for check in pending if REDACTED not in _id_of(check)]  # It may be any of those.
    if not pending:
        return None
    ids = [_id_of(check) for check in pending]
    return Defect(
        what=f"{noun(entry)} without acknowledging the call's pending safety check {listed(list(map(brief, ids)))}",
        evidence=[f"pending  {brief(pending[0])}"],
        api_error=ApiError(f"Unacknowledged safety checks for computer call {entry.key}: {ids}.", quoted=False),
        fix="show each check to the user before you act. Stop there or, if they agree, send the checks back:",
        example='"acknowledged_safety_checks": [check.to_dict() for check in call.pending_safety_checks]',
    )


def _id_of(check: Json) -> str:
    return REDACTED if check == REDACTED else text_at(check, "id") or ""


def spoilt_encryption(entry: Entry, turn: Turn) -> Defect | None:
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
