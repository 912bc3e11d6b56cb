"""The server's state, followed one exchange at a time."""

from collections.abc import Iterable

from callsheet._exchange import Items, RawExchange, Reply, Request
from callsheet._json import Json, JsonObject
from callsheet._ledger.call_identity import Calls
from callsheet._ledger.context import Entry
from callsheet._ledger.conversations import Conversations
from callsheet._ledger.turn import Issued, Response, Turn
from callsheet._wire.endpoints import Endpoint, conversation_of, endpoint_of, is_turn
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
        self._conversations = Conversations(self._items, omniscient=omniscient)
        self._left_open: set[Entry] = set()
        self._failed: dict[Items | str | None, Turn] = {}

    @classmethod
    def of(cls, exchanges: Iterable[RawExchange], *, omniscient: bool = False) -> "Ledger":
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
        return self._conversations.context(conversation_id).items()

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
            conversation = conversation_of(request)
            inherited = self._conversations.context(conversation) if conversation else inherited
        context = self._resolve(inherited, request, fields)
        new, entry = [], context
        while entry.parent and not entry.judged:
            if entry.source != "model":
                new.append(entry)
            entry = entry.parent
        new.reverse()
        open_calls = context.open_calls()
        newly_open = [call for call in open_calls if call not in self._left_open] if open_calls else open_calls
        for call in newly_open:
            call.origin = call.origin or self._calls.origin(call)
        failed = self._failed.get(_input_of(request))
        retried = failed if failed and failed.fields == fields else None
        number = retried.number if retried else self._last_number + 1
        turn = Turn(
            number, self._exchanges, request, fields, inherited, context, new, open_calls,
            previous, fault, conversation, self.omniscient, number, newly_open,
        )  # fmt: skip
        self._trace(turn, retried.follows if retried else previous)
        return turn

    def add(self, exchange: RawExchange) -> Turn | None:
        """Take in any exchange. Gives its turn, if it asked the model for a response."""
        request, reply, turn = exchange.sent, exchange.reply, None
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

    def _trace(self, turn: Turn, follows: Response | None) -> None:
        """Find the calls behind a turn's outputs, and the response that it builds on."""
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
        # A server refuses a faulty request each time that it comes, where a report need only name it once.
        if _succeeded(reply) or not self.omniscient:
            self._left_open.update(turn.newly_open)
            entry = turn.context
            while entry.parent and not entry.judged:
                entry.judged, entry = True, entry.parent
        if _succeeded(reply):
            self._failed.pop(_input_of(request), None)
            turn.response = self._open_response(reply, turn, stored=turn.stores)
        else:
            self._failed[_input_of(request)] = turn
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
        if (turn := response.turn) and turn.conversation:
            self._conversations.follow(turn.conversation, turn, response, self._context_after(response))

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
        elif kind.startswith("conversation"):
            self._change_conversation(endpoint, request, reply)

    def _change_conversation(self, endpoint: Endpoint, request: Request, reply: Reply) -> None:
        name, items = next(iter(endpoint.ids), text_at(reply.body, "id") or ""), list_at(request.fields, "items")
        match request.method, endpoint.kind:
            case "POST", "conversations":
                self._conversations.create(name)
            case "POST", "conversation_items" if len(items) == len(kept := list_at(reply.body, "data")):
                items = [_with_id(item, text_at(echo, "id")) for item, echo in zip(items, kept, strict=True)]
            case "DELETE", "conversation_item":
                self._conversations.remove(name, endpoint.ids[1])
            case "DELETE", "conversation":
                self._conversations.delete(name)
        for item in items:
            if (entry := self._conversations.add(name, item)).role == "output":
                self._calls.answer(entry, self._exchanges)


def _input_of(request: Request) -> Items | str | None:
    return request.items or text_at(request.fields, "input")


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
