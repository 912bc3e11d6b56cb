"""The context that the server sees, as a tree: an `Entry` is one item, and also the context that ends with it.

Turns that repeat a conversation share its entries, so each item is looked at once, however often it is sent.
"""

from bisect import bisect_right
from operator import attrgetter
from typing import TYPE_CHECKING, Literal

from callsheet._json import Json, JsonObject
from callsheet._wire.items import REDACTED, Role, classify, must_be_answered
from callsheet._wire.tools import DECLARING_ITEMS

if TYPE_CHECKING:
    from callsheet._ledger.turn import Issued

Source = Literal["input", "conversation", "model"]
"""How an item came: in a request's `input`, through a conversation's own endpoints, or in a response."""

_Key = str | tuple[str]  # A call's key, or an item's id in a tuple.
_Stack = tuple["Entry", "_Stack"] | None
_LENGTH = attrgetter("length")
_NEAR = 32


class _Branch:
    """An unforked run of entries, indexed by key."""

    __slots__ = ("fork", "index", "keys_in_tree", "length")

    def __init__(self, fork: "Entry | None") -> None:
        self.fork = fork
        self.length: int = fork.length if fork else 0
        self.index: dict[_Key, list[Entry]] = {}
        self.keys_in_tree: set[_Key] = fork._branch.keys_in_tree if fork else set()


class Entry:
    __slots__ = (
        "_branch",
        "_succeeded",
        "_waiting",
        "_waiting_count",
        "by_reference",
        "call",
        "declaring",
        "earlier",
        "gap",
        "id",
        "index",
        "issued",
        "item",
        "judged",
        "key",
        "last_output",
        "length",
        "loose_reasoning",
        "origin",
        "owed",
        "parent",
        "role",
        "source",
        "surplus",
        "twin",
        "type",
    )

    # The item.
    item: JsonObject
    """The item; for a reference, the item that it names, where that is known."""
    type: str
    role: Role
    id: str | None
    key: str | None
    """What pairs a call with its output: as a rule, `call_id`."""
    source: Source
    index: int | None
    """Its place in the request's `input`."""
    by_reference: bool
    issued: "Issued | None"
    """The model's item with this id."""
    origin: "Issued | None"
    """For a call or an output, the model's call that it stands for. The ledger fills it in."""
    twin: "Entry | None"
    """An earlier entry with the same id."""
    earlier: "Entry | None"
    """The last entry before this one with the same key."""
    call: "Entry | None"
    """For an output, its call."""
    surplus: int
    """The calls with this key so far, less the outputs."""
    owed: bool
    """For a call, whether the conversation waits for its output."""

    # The context.
    parent: "Entry | None"
    length: int
    gap: "Entry | None"
    """The last place where the server knows more than the history shows."""
    last_output: "Entry | None"
    loose_reasoning: "Entry | None"
    """The last reasoning item that can't be traced to a response."""
    declaring: "Entry | None"
    """The last item that changes the tools."""
    judged: bool
    """Whether an earlier request held this context."""
    _branch: _Branch
    _succeeded: bool  # Whether any context holds a later entry with this one's key.
    _waiting: _Stack
    _waiting_count: int

    def __init__(self, parent: "Entry | None" = None, *, unknown: bool = False) -> None:
        """An entry with no item: the start of a context or, if `unknown`, items that the history doesn't show."""
        self.item, self.type, self.role, self.source = {}, "", "other", "model"
        self.id = self.key = self.index = self.issued = self.origin = self.twin = self.earlier = self.call = None
        self.by_reference = self.owed = self.judged = self._succeeded = False
        self.surplus = 0
        self.parent = parent
        if parent:
            branch = parent._branch
            self._branch = branch if branch.length == parent.length else _Branch(parent)
            self._branch.length = self.length = parent.length + 1
            self.gap, self.last_output, self.declaring = parent.gap, parent.last_output, parent.declaring
            self.loose_reasoning = parent.loose_reasoning
            self._waiting, self._waiting_count = parent._waiting, parent._waiting_count
        else:
            self._branch = _Branch(None)
            self.gap = self.last_output = self.declaring = self.loose_reasoning = self._waiting = None
            self.length = self._waiting_count = 0
        if unknown:
            self._open_gap()

    def then(self, item: Json, source: Source, known: "dict[str, Issued]", *, finished: bool = True) -> "Entry":
        """This context with one more item. `known` holds the model's items by id."""
        entry = Entry(self)
        entry.source = source
        if not isinstance(item, dict):
            return entry
        kind, role, key = classify(item)
        item_id = item.get("id")
        if isinstance(item_id, str) and REDACTED not in item_id and kind != "local_shell_call_output":
            entry.id = item_id
            entry.issued = issued = known.get(item_id)
            entry.twin = entry._file((item_id,))
            if issued and source == "conversation":
                issued.filed = True
            if role == "reference" and issued:
                item, entry.by_reference = issued.item, True
                kind, role, key = classify(item)
        entry.item, entry.type, entry.role, entry.key = item, kind, role, key
        if role == "call":
            entry._add_call(finished and must_be_answered(item))
        elif role == "output":
            entry._add_output()
        elif role == "reasoning":
            if not entry.issued:
                entry.loose_reasoning = entry
        elif role == "compaction":
            entry._open_gap()
        elif role == "reference":
            entry.by_reference = True
            if not str(item_id).startswith(("rs_", "msg_")):
                entry._open_gap()
        elif kind and key is not None and not self.latest(key):
            entry._add_call(owed=False)  # A kind that we don't know may be a call.
        if kind in DECLARING_ITEMS:
            entry.declaring = entry
        return entry

    def _file(self, key: _Key) -> "Entry | None":
        """Index this entry under `key`, and give the one that it succeeds."""
        branch = self._branch
        earlier = self._find(key) if key in branch.keys_in_tree else None
        branch.keys_in_tree.add(key)
        branch.index.setdefault(key, []).append(self)
        return earlier

    def _add_call(self, owed: bool) -> None:
        if self.key is None:
            return
        self.earlier = earlier = self._file(self.key)
        self.surplus = max(earlier.surplus, 0) + 1 if earlier else 1
        if earlier and earlier.role == "output" and not earlier.call:
            self.surplus = 0  # Its output came first.
        elif owed:
            self.owed = True
            self._waiting = (self, self._waiting)
            self._waiting_count += 1
        if earlier:
            self._stop_waiting_for(earlier)

    def _add_output(self) -> None:
        if self.key is None and self._waiting:
            # What the API does without a call_id is not known. The likeliest meaning is the oldest open call.
            oldest = self.open_calls()[0] if self._waiting_count <= _NEAR else self._waiting[0]
            self.key = oldest.key
        if self.key is None:
            return
        self.earlier = earlier = self._file(self.key)
        self.last_output = self
        if earlier:
            self.call = earlier.call if earlier.role == "output" else earlier
            self.surplus = earlier.surplus - 1
            self._stop_waiting_for(earlier)

    def _stop_waiting_for(self, call: "Entry") -> None:
        if call.owed and not (self.gap and self.gap.length > call.length):
            call._succeeded = True
            self._waiting_count -= 1
            self._waiting = _without(self._waiting, call) if self._waiting_count else None

    def _open_gap(self) -> None:
        self.gap, self._waiting, self._waiting_count = self, None, 0

    def _find(self, key: _Key) -> "Entry | None":
        context: Entry | None = self if key in self._branch.keys_in_tree else None
        while context:
            if entries := context._branch.index.get(key):
                if entries[-1].length <= context.length:
                    return entries[-1]
                if place := bisect_right(entries, context.length, key=_LENGTH):
                    return entries[place - 1]
            context = context._branch.fork
        return None

    def latest(self, key: str) -> "Entry | None":
        """The last call or output with this key."""
        return self._find(key)

    def with_id(self, item_id: str) -> "Entry | None":
        return self._find((item_id,))

    def open_calls(self) -> list["Entry"]:
        """The calls that wait for an output, oldest first."""
        calls, stack = [], self._waiting
        while stack:
            call, stack = stack
            if not call._succeeded or self._find(call.key or "") is call:
                calls.append(call)
        calls.reverse()
        self._waiting = None  # Spare later entries the calls that were answered.
        for call in calls:
            self._waiting = (call, self._waiting)
        return calls

    def entries(self, start: int = 0) -> list["Entry"]:
        """The entries that hold an item, past the first `start`, oldest first."""
        entries, entry = [], self
        while entry.parent and entry.length > start:
            if entry.item:
                entries.append(entry)
            entry = entry.parent
        return entries[::-1]

    def items(self) -> list[JsonObject]:
        return [entry.item for entry in self.entries()]


def _without(stack: _Stack, call: Entry) -> _Stack:
    """`stack` less `call`, if that is near the top. Any other is left for `open_calls` to weed out."""
    above, rest = list[Entry](), stack
    while rest and len(above) < _NEAR:
        top, rest = rest
        if top is call:
            for entry in reversed(above):
                rest = (entry, rest)
            return rest
        above.append(top)
    return stack
