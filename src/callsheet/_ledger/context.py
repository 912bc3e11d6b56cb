"""Builds contexts, one entry at a time. Adding to a context leaves the old one as it was."""

from callsheet._json import Json, JsonObject
from callsheet._ledger import open_calls
from callsheet._ledger.key_index import Branch
from callsheet._ledger.records import Entry, Issued, Route
from callsheet._wire.items import REDACTED, classify, must_be_answered
from callsheet._wire.tools import DECLARING_ITEMS

# The ids of reasoning and of messages, neither of which can be a call or an output.
_HARMLESS_ID_PREFIXES = ("rs_", "msg_")


def empty_context() -> Entry:
    return Entry(parent=None, length=0, branch=Branch())


def unknown_context() -> Entry:
    """A context that holds only items which the history doesn't show."""
    start = empty_context()
    _make_gap(start)
    return start


def with_gap(context: Entry) -> Entry:
    """`context`, then items that the history doesn't show."""
    entry = _child_of(context)
    _make_gap(entry)
    return entry


def with_item(
    context: Entry, item: Json, route: Route, issued_by_id: dict[str, Issued], *, finished: bool = True
) -> Entry:
    """`context`, then `item`. A call from a response that has not `finished` needs no output."""
    entry = _child_of(context)
    entry.route = route
    if not isinstance(item, dict):
        return entry

    entry.item = item
    entry.type, entry.role, entry.key = classify(item)
    if "id" in item:
        _identify(entry, item, issued_by_id)

    role = entry.role
    if role == "call":
        _add_call(entry, owed=finished and must_be_answered(entry.item))
    elif role == "output":
        _add_output(entry)
    elif role == "reasoning":
        if not entry.issued:
            entry.loose_reasoning = entry
    elif role == "compaction":
        _make_gap(entry)
    elif role == "reference":
        # The history doesn't show the item that this names.
        entry.by_reference = True
        if not str(item.get("id")).startswith(_HARMLESS_ID_PREFIXES):
            _make_gap(entry)
    elif entry.type and entry.key is not None and not context.latest(entry.key):
        _add_call(entry, owed=False)  # A kind that we don't know may be a call.

    if entry.type in DECLARING_ITEMS:
        entry.declaring = entry
    return entry


def _child_of(parent: Entry) -> Entry:
    """An entry with no item yet, which knows all that `parent` does about the context."""
    branch = parent.branch
    if branch.length != parent.length:  # The parent already has a child, so the tree forks here.
        branch = Branch(branch, parent.length)
    branch.length += 1

    child = Entry(parent, branch.length, branch)
    child.gap = parent.gap
    child.last_output = parent.last_output
    child.loose_reasoning = parent.loose_reasoning
    child.declaring = parent.declaring
    child.waiting = parent.waiting
    child.waiting_count = parent.waiting_count
    return child


def _make_gap(entry: Entry) -> None:
    entry.gap = entry
    open_calls.forget_all(entry)  # Their outputs may be in the gap.


def _identify(entry: Entry, item: JsonObject, issued_by_id: dict[str, Issued]) -> None:
    """Tie an entry to the items with the same id. A reference takes on the item that it names."""
    item_id = item["id"]
    if not isinstance(item_id, str) or REDACTED in item_id:
        return
    if entry.type == "local_shell_call_output":
        return  # Its `id` is its call's key.
    entry.id = item_id
    entry.twin = entry.branch.add((item_id,), entry)
    issued = issued_by_id.get(item_id)
    if not issued:
        return
    entry.issued = issued
    if entry.route == "conversation":
        issued.filed = True
    if entry.role == "reference":
        entry.by_reference = True
        entry.item = issued.item
        entry.type, entry.role, entry.key = classify(issued.item)


def _add_call(call: Entry, *, owed: bool) -> None:
    if call.key is None:
        return
    earlier = call.branch.add(call.key, call)
    call.earlier = earlier
    call.surplus = max(earlier.surplus, 0) + 1 if earlier else 1
    if earlier and earlier.role == "output" and not earlier.call:
        call.surplus = 0  # Its output came first.
    elif owed:
        open_calls.push(call)
    if earlier:
        open_calls.close(call, earlier)  # Only the last call with a key waits.


def _add_output(output: Entry) -> None:
    if output.key is None:
        output.key = open_calls.likeliest_key(output)  # What the API does without a call_id is not known.
    if output.key is None:
        return
    earlier = output.branch.add(output.key, output)
    output.earlier = earlier
    output.last_output = output
    if earlier:
        output.call = earlier.call if earlier.role == "output" else earlier
        output.surplus = earlier.surplus - 1
        open_calls.close(output, earlier)
