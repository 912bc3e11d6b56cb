"""An item's `id` and `call_id`."""

from callsheet._json import text_at
from callsheet._ledger import Entry, Turn
from callsheet._rules.responses.items.provenance import as_given, is_echo, path_of
from callsheet._rules.rule import Defect
from callsheet._rules.subjects import LostReasoning, OpenCall, identity_of
from callsheet._rules.wording import noun
from callsheet._text import brief
from callsheet._wire.api_errors import ApiError, too_long
from callsheet._wire.items import REDACTED
from callsheet._wire.limits import MAX_CALL_ID, MAX_ITEM_ID

_ID_PREFIXES = {"function_call": "fc", "reasoning": "rs", "message": "msg"}
# To explain every open call for each bad call_id would be quadratic.
_MOST_EXPLAINED_CALLS = 64


def call_id_length(entry: Entry, turn: Turn) -> Defect | None:
    call_id = entry.item.get("call_id")
    if not isinstance(call_id, str) or 0 < len(call_id) <= MAX_CALL_ID:
        return None
    if REDACTED in call_id or is_echo(entry, "call_id"):
        return None
    path = path_of(entry, "call_id")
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


def item_id(entry: Entry, turn: Turn) -> Defect | None:
    if entry.id is None:
        return None
    return _id_prefix(entry, entry.id) or _id_length(entry, entry.id, turn)


def _id_prefix(entry: Entry, sent_id: str) -> Defect | None:
    prefix = _ID_PREFIXES.get(entry.type)
    if not prefix or sent_id.startswith(prefix):
        return None
    if entry.issued and entry.issued.role == entry.role:
        return None  # A compatible server gave it this id.
    path = path_of(entry, "id")
    fix = "keep the `id` that the model gave the item, or leave `id` out."
    if sent_id == entry.key or sent_id.startswith("call_"):
        fix = "that is a call_id. Keep the `id` that the model gave the item, or leave `id` out."
    return Defect(
        what=f"{noun(entry)} with the id {brief(sent_id) or repr('')}, which doesn't start with {prefix}",
        api_error=ApiError(
            f"Invalid '{path}': '{sent_id}'. Expected an ID that begins with '{prefix}'.", path, "invalid_value"
        ),
        fix=fix,
        explains=[LostReasoning(entry.origin.response)] if entry.origin else [],
    )


def _id_length(entry: Entry, sent_id: str, turn: Turn) -> Defect | None:
    if len(sent_id) <= MAX_ITEM_ID:
        return None
    # A server whose own ids are this long takes them back, and may give one item several.
    if any(len(text_at(given, "id") or "") > MAX_ITEM_ID for given in as_given(entry, turn)):
        return None
    return Defect(
        what=f"{noun(entry)} with an id of {len(sent_id)} characters",
        api_error=too_long(path_of(entry, "id"), MAX_ITEM_ID, len(sent_id)),
        fix="keep the `id` that the model gave the item. Leave `id` out of your own items, and of another vendor's.",
        explains=[LostReasoning(entry.origin.response)] if entry.origin else [],
    )
