"""What the ledger knows of one request to the model, of its response, and of each item in that."""

from dataclasses import dataclass, field

from callsheet._exchange import Reply, Request
from callsheet._json import JsonObject
from callsheet._ledger.context import Entry
from callsheet._wire import tools as wire_tools
from callsheet._wire.items import Role, list_at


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
    """None for a response from before the history, or from compaction."""
    stored: bool
    body: JsonObject = field(default_factory=dict)
    """As last seen."""
    status: str = "in_progress"
    output: list[Issued] = field(default_factory=list)
    calls: list[Issued] = field(default_factory=list)
    """Those of `output` that are the client's to answer."""
    deleted: bool = False
    continued_by: "Turn | None" = None
    """The first turn that builds on it."""
    context: Entry | None = None
    """Its turn's context with its output, once something has inherited that."""

    @property
    def is_final(self) -> bool:
        return self.status in ("completed", "incomplete", "failed", "cancelled")


@dataclass(slots=True, eq=False, repr=False)
class Turn:
    """A request for a response, resolved against what the server knew when it came."""

    number: int
    """From 1. A retry has the number of the attempt that failed."""
    exchange: int
    request: Request
    fields: JsonObject
    inherited: Entry
    """The context from `previous_response_id` or the conversation."""
    context: Entry
    """All that the model sees: `inherited`, then `input`."""
    new: list[Entry]
    """The app's items in `context` that no earlier request has held in the same place."""
    open_calls: list[Entry]
    previous: Response | None
    """The response that `previous_response_id` names, where the history holds it."""
    previous_fault: str | None
    """Why the server can't have that response: `unstored`, `deleted`, `item` (the id is an item's) or `unknown`."""
    conversation: str | None
    omniscient: bool
    thread: int
    """The number of the first turn of its line of conversation."""
    newly_open: list[Entry]
    """Those of `open_calls` that no earlier request has left open."""
    follows: Response | None = None
    """The latest response that it builds on."""
    answers: list[tuple[Issued, Entry]] = field(default_factory=list)
    """The calls that it is the first to answer, each with its output."""
    reply: Reply | None = None
    response: Response | None = None

    @property
    def stores(self) -> bool:
        return self.fields.get("store") is not False

    def tools(self) -> list[wire_tools.Tool]:
        """The tools on offer: the request's own, as changed by items in the context."""
        changes, entry = [], self.context.declaring
        while entry and entry.parent:
            changes.append(entry.item)
            entry = entry.parent.declaring
        tools = list(wire_tools.flatten(list_at(self.fields, "tools")))
        for item in reversed(changes):
            tools = wire_tools.after(tools, item)
        return tools

    def input_items(self) -> list[JsonObject]:
        return [entry.item for entry in self.context.entries(self.inherited.length)]
