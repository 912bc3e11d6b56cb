"""The server's state, followed one exchange at a time."""

from collections.abc import Iterable

from callsheet._exchange import Exchange, Items, Reply, Request
from callsheet._json import Json, JsonObject
from callsheet._ledger.calls import Calls
from callsheet._ledger.context import Entry
from callsheet._ledger.turn import Issued, Response, Turn
from callsheet._wire.endpoints import Endpoint, endpoint_of, is_turn
from callsheet._wire.events import event_of
from callsheet._wire.items import classify, input_list, list_at, text_at


class Ledger:
    """Add exchanges in order. The cost of each follows its new items, if the requests come from one `Pool`.

    An `omniscient` ledger has seen all that the server ever issued: an unseen response or item doesn't exist, and an
    unseen conversation is empty. Otherwise they are from before the history, and hold who knows what.
    """

    def __init__(self, *, omniscient: bool = False) -> None:
        self.omniscient = omniscient
        self.turns: list[Turn] = []
        """Every attempt, failed ones too."""
        self.responses: list[Response] = []
        self._exchanges = 0
        self._last_number = 0
        self._empty = Entry()
        self._unknown = Entry(unknown=True)
        self._contexts: dict[tuple[Entry, Items], Entry] = {}
        self._responses: dict[str, Response] = {}
        self._items: dict[str, Issued] = {}
        self._calls = Calls(self._items)
        self._conversations: dict[str, Entry] = {}
        self._unsettled: dict[Response, Entry] = {}
        self._left_open: set[Entry] = set()
        self._failed: dict[Items | str | None, Turn] = {}

    @classmethod
    def of(cls, exchanges: Iterable[Exchange], *, omniscient: bool = False) -> "Ledger":
        ledger = cls(omniscient=omniscient)
        for exchange in exchanges:
            ledger.add(exchange)
        return ledger

    def response(self, response_id: str) -> Response | None:
        """A response that the server can still give back. Its input is `response.turn.input_items()`."""
        response = self._responses.get(response_id)
        return response if response and not _fault(response) else None

    def conversation(self, conversation_id: str) -> list[JsonObject]:
        """The known items of a conversation, oldest first."""
        return self._conversation(conversation_id).items()

    def preview(self, request: Request) -> Turn:
        """Resolve a request as the next turn, without taking it in."""
        fields = request.fields if isinstance(request.fields, dict) else {}
        previous, fault, conversation, inherited = None, None, None, self._empty
        if previous_id := text_at(fields, "previous_response_id"):
            if previous := self._responses.get(previous_id):
                fault, inherited = _fault(previous), self._context_after(previous)
            else:
                fault = "item" if previous_id in self._items else "unknown" if self.omniscient else None
                inherited = self._unknown
        elif "conversation" in fields:
            conversation = text_at(fields, "conversation") or text_at(fields["conversation"], "id")
            inherited = self._conversation(conversation) if conversation else inherited
        context = self._resolve(inherited, request, fields)
        new, entry = [], context
        while entry.parent and not entry.accepted:
            if entry.source != "model":
                new.append(entry)
            entry = entry.parent
        new.reverse()
        open_calls = context.open_calls()
        newly_open = [call for call in open_calls if call not in self._left_open] if open_calls else open_calls
        for call in newly_open:
            call.origin = call.origin or self._calls.origin(call)
        number = self._number(request, fields)
        turn = Turn(
            number, self._exchanges, request, fields, inherited, context, new, open_calls,
            previous, fault, conversation, self.omniscient, number, newly_open,
        )  # fmt: skip
        self._trace(turn)
        return turn

    def add(self, exchange: Exchange) -> Turn | None:
        """Take in any exchange. Gives its turn, if it asked the model for a response."""
        request, reply, turn = exchange._sent, exchange._reply, None
        if is_turn(request):
            turn = self._add_turn(request, reply)
        elif endpoint := endpoint_of(request.url):
            self._add_other(endpoint, request, reply)
        self._exchanges += 1
        return turn

    def _resolve(self, inherited: Entry, request: Request, fields: JsonObject) -> Entry:
        if request.items is None:
            for item in input_list(fields.get("input")):
                inherited = inherited.then(item, "input", self._items)
            return inherited
        tail, node, context = [], request.items, inherited
        while node.parent:
            if found := self._contexts.get((inherited, node)):
                context = found
                break
            tail.append(node)
            node = node.parent
        for node in reversed(tail):
            context = self._contexts[inherited, node] = context.then(node.item, "input", self._items)
            context.index = node.length - 1
        return context

    def _number(self, request: Request, fields: JsonObject) -> int:
        failed = self._failed.get(request.items or text_at(fields, "input")) if self._failed else None
        return failed.number if failed and failed.fields == fields else self._last_number + 1

    def _trace(self, turn: Turn) -> None:
        """Find the calls behind a turn's outputs, and the response that it builds on."""
        follows = turn.previous
        for entry in turn.new:
            if entry.role in ("call", "output"):
                entry.origin = self._calls.origin(entry)
            if (source := entry.origin or entry.issued) and source.response.turn:
                follows = source.response
        turn.follows = follows
        if follows and follows.turn:
            turn.thread = follows.turn.thread

    def _add_turn(self, request: Request, reply: Reply) -> Turn:
        turn = self.preview(request)
        turn.reply = reply
        self.turns.append(turn)
        self._last_number = max(self._last_number, turn.number)
        self._note_answers(turn)
        if turn.follows and not turn.follows.continued_by:
            turn.follows.continued_by = turn
        attempt = request.items or text_at(turn.fields, "input")
        if not _succeeded(reply):
            self._failed[attempt] = turn
            return turn
        if self._failed:
            self._failed.pop(attempt, None)
        self._left_open.update(turn.newly_open)
        entry = turn.context
        while entry.parent and not entry.accepted:
            entry.accepted, entry = True, entry.parent
        turn.response = self._open_response(reply, turn, stored=turn.stores)
        return turn

    def _note_answers(self, turn: Turn) -> None:
        first = turn.new[0].parent if turn.new else turn.context
        # A second run may repeat the first one's outputs word for word, so they needn't be new.
        output = first.last_output if first else None
        while output and output.parent and (call := self._calls.answer(output, self._exchanges)):
            turn.answers.insert(0, (call, output))
            output = output.parent.last_output
        for entry in turn.new:
            if entry.role == "output" and (call := self._calls.answer(entry, self._exchanges)):
                turn.answers.append((call, entry))

    def _open_response(self, reply: Reply, turn: Turn | None, *, stored: bool) -> Response:
        response = Response(text_at(reply.body, "id"), turn, stored)
        self.responses.append(response)
        if response.id:
            self._responses[response.id] = response
        self._update(response, reply)
        return response

    def _update(self, response: Response, reply: Reply) -> None:
        """Take in a view of a response: its own reply, a poll or a resumed stream."""
        if isinstance(reply.body, dict):
            response.body, response.status, response.context = reply.body, _status(reply), None
            self._issue(response, list_at(reply.body, "output"))
        if response.turn and response.turn.conversation:
            self._append_to_conversation(response, response.turn, response.turn.conversation)

    def _issue(self, response: Response, output: list[Json]) -> None:
        seen_before = {(issued.id, issued.key): issued for issued in response.output}
        response.output, reasoning, unfollowed, calls = [], None, list[Issued](), []
        answered_by_server = set()
        for item in output:
            if not isinstance(item, dict):
                continue
            _, role, key = classify(item)
            item_id = text_at(item, "id")
            if seen_before and (issued := seen_before.pop((item_id, key), None)):
                issued.item = item
            else:
                issued = Issued(item, response, role, item_id, key, reasoning)
                if item_id:
                    issued.id_reused = item_id in self._items
                    self._items[item_id] = issued
                if role == "call" and key is not None and response.turn:
                    calls.append(issued)
            response.output.append(issued)
            if role == "reasoning":
                reasoning = issued
                unfollowed.append(issued)
                continue
            while unfollowed:
                unfollowed.pop().follower = issued
            if role == "output":
                answered_by_server.add(key)
        for call in calls:
            if call.key not in answered_by_server:
                response.calls.append(call)
                self._calls.issue(call)

    def _context_after(self, response: Response) -> Entry:
        if not response.context:
            context = response.turn.context if response.turn else self._unknown
            for issued in response.output:
                context = context.then(issued.item, "model", self._items, finished=response.status == "completed")
            response.context = context if response.is_final else Entry(context, unknown=True)
        return response.context

    def _conversation(self, conversation_id: str) -> Entry:
        return self._conversations.get(conversation_id) or (self._empty if self.omniscient else self._unknown)

    def _append_to_conversation(self, response: Response, turn: Turn, name: str) -> None:
        if self._conversation(name) is not self._unsettled.pop(response, turn.inherited):
            return  # The conversation has moved on since the response began.
        if response.status == "completed" and (turn.stores or self.omniscient):
            self._conversations[name] = self._context_after(response)
        elif self.omniscient:
            self._conversations[name] = turn.inherited
        else:
            # The server may or may not have added the turn.
            self._conversations[name] = self._unsettled[response] = Entry(turn.inherited, unknown=True)

    def _add_other(self, endpoint: Endpoint, request: Request, reply: Reply) -> None:
        kind, method, name = endpoint.kind, request.method, next(iter(endpoint.ids), "")
        if kind == "compact" and method == "POST":
            self._note_answers(self.preview(request))
        if not _succeeded(reply):
            return
        if kind == "compact":
            self.responses.append(Response(None, None, False, reply.body if isinstance(reply.body, dict) else {}))
        elif kind == "response" and method == "DELETE":
            self._responses.setdefault(name, Response(name, None, True)).deleted = True
        elif kind in ("response", "cancel"):
            if not (response := self._responses.get(name)):
                self._responses[name] = response = Response(name, None, True)
            if not response.is_final:
                self._update(response, reply)
        elif kind == "conversations" and method == "POST" and (created := text_at(reply.body, "id")):
            self._extend_conversation(created, self._empty, list_at(request.fields, "items"))
        elif kind == "conversation_items" and method == "POST":
            sent, kept = list_at(request.fields, "items"), list_at(reply.body, "data")
            if len(sent) == len(kept):  # The reply gives each item its id.
                sent = [_with_id(item, text_at(echo, "id")) for item, echo in zip(sent, kept, strict=True)]
            self._extend_conversation(name, self._conversation(name), sent)
        elif kind == "conversation_item" and method == "DELETE":
            self._remove_from_conversation(name, endpoint.ids[1])
        elif kind == "conversation" and method == "DELETE":
            self._conversations.pop(name, None)

    def _extend_conversation(self, name: str, context: Entry, items: list[Json]) -> None:
        for item in items:
            context = context.then(item, "conversation", self._items)
            if context.role == "output":
                self._calls.answer(context, self._exchanges)
        self._conversations[name] = context

    def _remove_from_conversation(self, name: str, item_id: str) -> None:
        whole = self._conversation(name)
        gone = whole.with_id(item_id)
        if not gone or not gone.parent:
            # The server gave the id to one of the app's items, and the history doesn't say which.
            self._conversations[name] = whole if self.omniscient else self._unknown
            return
        context = gone.parent
        for entry in whole.entries(gone.length):
            context = context.then(entry.item, "model" if entry.source == "model" else "conversation", self._items)
        lost_gap = whole.gap and whole.gap.length > gone.length
        self._conversations[name] = Entry(context, unknown=True) if lost_gap else context


def _succeeded(reply: Reply) -> bool:
    return reply.status is not None and 200 <= reply.status < 300


def _status(reply: Reply) -> str:
    """A response's status. Some compatible servers leave it out."""
    if status := text_at(reply.body, "status"):
        return status
    if reply.events is None or any(text_at(event_of(frame), "type") == "response.completed" for frame in reply.events):
        return "completed"
    return "in_progress"


def _fault(response: Response) -> str | None:
    if response.deleted:
        return "deleted"
    # A background response is kept for a while, whatever `store` says.
    return None if response.stored or (response.turn and response.turn.fields.get("background")) else "unstored"


def _with_id(item: Json, item_id: str | None) -> Json:
    return {**item, "id": item_id} if item_id and isinstance(item, dict) and not item.get("id") else item
