"""The ledger's four kinds of record. They share a file because each points to the others."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from callsheet._exchange import Reply, Request
from callsheet._json import JsonObject, list_at
from callsheet._ledger.key_index import Branch
from callsheet._wire import tools as wire_tools
from callsheet._wire.items import Role

Route = Literal["input", "conversation", "model"]
"""How an item came: in a request's `input`, through a conversation's own endpoints, or in a response."""

Unavailable = Literal["unstored", "disconnected", "evicted", "deleted", "item", "unknown"]
"""Why the server has no response for an id.

`disconnected` and `evicted` are for an unstored one that a WebSocket once had. `item` means that the id is an item's.
"""

CallStack = tuple["Entry", "CallStack"] | None
"""The newest call, and the stack beneath it. It never changes, so an entry can share its parent's."""

FINAL_STATUSES = frozenset({"completed", "incomplete", "failed", "cancelled"})


@dataclass(slots=True, eq=False, repr=False)
class Entry:
    """One item at one place in a context, and so also the context that ends with it. `context.py` makes them.

    The start of a context, and a gap, are entries whose `item` is empty.
    """

    # Its place in the tree of contexts.
    parent: "Entry | None"
    length: int
    """The number of entries in the context, less its start."""
    branch: "Branch[Entry]"

    # Its item.
    item: JsonObject = field(default_factory=dict)
    """For a reference, this is the item that it names, where that is known."""
    type: str = ""
    role: Role = "other"
    id: str | None = None
    key: str | None = None
    """What pairs a call with its output: as a rule, `call_id`."""
    route: Route = "model"
    index: int | None = None
    """Its place in the request's `input`."""
    by_reference: bool = False

    # How the item relates to others.
    issued: "Issued | None" = None
    """The model's item with this id."""
    origin: "Issued | None" = None
    """For a call or an output, the model's call that it stands for. The ledger fills it in."""
    twin: "Entry | None" = None
    """An earlier entry with the same id."""
    earlier: "Entry | None" = None
    """The last entry before this one with the same key."""
    call: "Entry | None" = None
    """For an output, its call."""
    surplus: int = 0
    """The calls with this key so far, less the outputs. It is negative at an output too many."""
    owed: bool = False
    """For a call, whether the conversation waits for its output."""

    # The context that it ends. The first four are the last entry of each kind.
    gap: "Entry | None" = None
    """Where the server knows more than the history shows."""
    last_output: "Entry | None" = None
    loose_reasoning: "Entry | None" = None
    """A reasoning item that can't be traced to a response."""
    declaring: "Entry | None" = None
    """An item that changes the tools."""
    judged: bool = False
    """Whether an earlier request held this context."""

    # Only `open_calls.py` gives these a meaning.
    waiting: CallStack = None
    waiting_count: int = 0
    closed_somewhere: bool = False

    def latest(self, key: str) -> "Entry | None":
        """The context's last call or output with this key."""
        return self.branch.find(key, self.length)

    def with_id(self, item_id: str) -> "Entry | None":
        """The context's last item with this id."""
        return self.branch.find((item_id,), self.length)

    def entries(self, start: int = 0) -> list["Entry"]:
        """The context's entries that hold an item, past the first `start`, oldest first."""
        entries = []
        entry = self
        while entry.parent and entry.length > start:
            if entry.item:
                entries.append(entry)
            entry = entry.parent
        entries.reverse()
        return entries

    def declaring_entries(self) -> Iterator["Entry"]:
        """Those of the context that change the tools, the latest first."""
        entry = self.declaring
        while entry and entry.parent:
            yield entry
            entry = entry.parent.declaring

    def items(self) -> list[JsonObject]:
        return [entry.item for entry in self.entries()]


@dataclass(slots=True, eq=False, repr=False)
class Issued:
    """An item that the server gave out."""

    item: JsonObject
    response: "Response"
    role: Role
    id: str | None
    key: str | None
    reasoning: "Issued | None"
    """The last reasoning item before it in its response."""
    follower: "Issued | None" = None
    """For reasoning, the first item of another kind after it."""
    id_reused: bool = False
    """The server gave this id out before, as mocks and scrubbed recordings do, so the id proves nothing."""
    key_reused: bool = False
    """The same, for a call's key."""
    filed: bool = False
    """The app has put it into a conversation through the items endpoint."""
    output: Entry | None = None
    """For a call, the first output that the app sent."""
    answered_in: int = 0
    """The index of the exchange that held `output`."""


@dataclass(slots=True, eq=False, repr=False)
class Response:
    id: str | None
    turn: "Turn | None"
    """None for a response from before the history, from compaction, or that followed on steering."""
    stored: bool
    body: JsonObject = field(default_factory=dict)
    """As last seen."""
    status: str = "in_progress"
    output: list[Issued] = field(default_factory=list)
    calls: list[Issued] = field(default_factory=list)
    """Those of `output` that are the client's to answer."""
    deleted: bool = False
    was_fetched: bool = False
    """Whether the app has polled, cancelled or deleted it, or has tried to."""
    continued_by: "Turn | None" = None
    """The first turn that builds on it."""
    context: Entry | None = None
    """Its turn's context with its output, once something has inherited that."""

    @property
    def is_final(self) -> bool:
        return self.status in FINAL_STATUSES

    @property
    def usage(self) -> JsonObject | None:
        usage = self.body.get("usage")
        return usage if isinstance(usage, dict) else None

    @property
    def why_unavailable(self) -> Unavailable | None:
        """Why a later request can't name it, if it can't."""
        if self.deleted:
            return "deleted"
        if self.stored:
            return None
        if self.turn and self.turn.fields.get("background"):
            return None  # A background response is kept for a while, whatever `store` says.
        return "unstored"


@dataclass(slots=True, eq=False, repr=False, kw_only=True)
class Turn:
    """A request for a response, resolved against what the server knew when it came."""

    # The request.
    number: int
    """From 1. A retry has the number of the attempt that failed."""
    exchange: int
    """The index of its exchange in the history."""
    request: Request
    fields: JsonObject
    omniscient: bool
    """As for its `Ledger`."""

    # What it builds on.
    inherited: Entry
    """The context from `previous_response_id` or the conversation."""
    previous: Response | None = None
    """The response that `previous_response_id` names, where the history holds it."""
    why_no_previous: Unavailable | None = None
    """Why the server can't have that response."""
    conversation: str | None = None
    follows: Response | None = None
    """The latest response that it builds on, by any means."""
    thread: int
    """The number of the first turn of its line of conversation."""
    has_room_for_lane: bool = True
    """False where its `stream_id` is one too many for its WebSocket."""

    # Its context.
    context: Entry
    """All that the model sees: `inherited`, then `input`."""
    new: list[Entry]
    """The app's items in `context` that no earlier request has held in the same place."""
    open_calls: list[Entry]
    """The calls in `context` that have no output, oldest first."""
    newly_open: list[Entry]
    """Those of `open_calls` that no earlier request has left open."""

    # These are filled in when the ledger takes the turn in. A preview has none of them.
    answers: list[tuple[Issued, Entry]] = field(default_factory=list)
    """The calls that it is the first to answer, each with its output."""
    reply: Reply | None = None
    response: Response | None = None

    @property
    def stores(self) -> bool:
        return self.fields.get("store") is not False

    @property
    def before_new(self) -> Entry | None:
        """The part of the context that comes before the first of `new`."""
        return self.new[0].parent if self.new else self.context

    def tools(self) -> list[wire_tools.Tool]:
        """The tools on offer: the request's own, as changed by items in the context."""
        latest_first = [entry.item for entry in self.context.declaring_entries()]
        return wire_tools.on_offer(list_at(self.fields, "tools"), reversed(latest_first))
