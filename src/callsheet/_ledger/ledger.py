"""The server's state, followed one exchange at a time. The package's docstring explains how."""

from collections.abc import Iterable

from callsheet._exchange import Items, RawExchange, Reply, Request
from callsheet._json import Json, JsonObject, list_at, text_at
from callsheet._ledger import cut_streams, open_calls
from callsheet._ledger.call_identity import IssuedCalls
from callsheet._ledger.connections import Connections
from callsheet._ledger.context import empty_context, unknown_context, with_gap, with_item
from callsheet._ledger.conversations import Conversations, Kept
from callsheet._ledger.errands import Errand
from callsheet._ledger.records import Entry, Issued, Response, Turn, Unavailable
from callsheet._ledger.responses import read_output, status_of
from callsheet._wire.endpoints import Endpoint, conversation_of, endpoint_of, is_turn, speaks_api
from callsheet._wire.items import input_list
from callsheet._wire.websocket import INJECT

_ENDPOINTS_OF_ERRANDS = ("compact", "conversations", "conversation_items")


class Ledger:
    """Add exchanges in order. The cost of each follows its new items, if the requests come from one `Pool`.

    An `omniscient` ledger has seen all that the server ever issued: an unseen response or item doesn't exist, and an
    unseen conversation is empty. Otherwise they are from before the history, and may hold anything.
    """

    def __init__(self, *, omniscient: bool = False) -> None:
        self.omniscient = omniscient
        self.turns: list[Turn] = []
        """Every attempt, failed ones too."""
        self.errands: list[Errand] = []
        """Failed ones too."""
        self.responses: list[Response] = []
        self._exchange_count = 0
        self._last_turn_number = 0

        # What the server has given out, and what it holds.
        self._responses_by_id: dict[str, Response] = {}
        self._issued_by_id: dict[str, Issued] = {}
        self._calls = IssuedCalls(self._issued_by_id)
        self._conversations = Conversations(self._issued_by_id, omniscient=omniscient)
        self._connections = Connections()
        self._being_read: set[Response] = set()  # The server may or may not have finished these.

        # What earlier requests have sent.
        self._empty = empty_context()
        self._unknown = unknown_context()
        self._contexts: dict[tuple[Entry, Items], Entry] = {}  # By what is inherited, and the input that follows it.
        self._left_open: set[Entry] = set()
        self._failed_by_input: dict[Items | str | None, Turn] = {}

    @classmethod
    def of(cls, exchanges: Iterable[RawExchange], *, omniscient: bool = False) -> "Ledger":
        ledger = cls(omniscient=omniscient)
        for exchange in exchanges:
            ledger.add(exchange)
        return ledger

    def response(self, response_id: str) -> Response | None:
        """A response that the server can still give back."""
        response = self._responses_by_id.get(response_id)
        if response is None or response.why_unavailable:
            return None
        return response

    def was_hung_up_on(self, response: Response) -> bool:
        """Whether the app closed its stream before the end, which stops any response but a background one."""
        turn = response.turn
        if response.is_final or response in self._being_read or not turn or turn.fields.get("background"):
            return False
        return turn.reply is not None and turn.reply.closed_early

    def conversation(self, conversation_id: str) -> list[JsonObject]:
        """The known items of a conversation, oldest first."""
        return self._conversations.context(conversation_id).items()

    def add(self, exchange: RawExchange) -> Turn | None:
        """Take in any exchange. Returns its turn, if it asked the model for a response."""
        request = exchange.sent
        turn = None
        if is_turn(request):
            turn = self._add_turn(request, exchange.reply)
        elif request.connection is not None:
            self._add_other_message(request, exchange.reply)
        else:
            endpoint = endpoint_of(request.url)
            if endpoint:
                self._add_other(endpoint, request, exchange.reply)
        self._exchange_count += 1
        return turn

    def revise(self, response: Response, reply: Reply, *, is_open: bool = False) -> None:
        """Put another view of a streamed response in place of the last, since the app has read less of it, or more.

        While its stream `is_open`, a request that builds on the response may find it finished or not.
        """
        if is_open:
            self._being_read.add(response)
        else:
            self._being_read.discard(response)
        self._update(response, reply, may_shrink=True)

    def preview(self, request: Request) -> Turn:
        """The turn that a request would be, if it came next.

        No turn is counted, no call is marked as answered and no entry as judged. The request's entries do join the
        tree of contexts, each with its `origin`, so that `add` finds them ready.
        """
        fields = request.fields if isinstance(request.fields, dict) else {}

        inherited = self._empty
        previous = None
        why_no_previous = None
        conversation = None
        previous_id = text_at(fields, "previous_response_id")
        if previous_id:
            previous = self._responses_by_id.get(previous_id)
            why_no_previous = self._why_unavailable(previous_id, request)
            inherited = self._context_after(previous) if previous else self._unknown
        elif fields.get("conversation"):
            conversation = conversation_of(request)
            if conversation:
                inherited = self._conversations.context(conversation)

        context = self._with_input(inherited, request, fields)
        still_open = open_calls.prune(context) if context.waiting else []
        retried = self._attempt_retried_by(request, fields) if self._failed_by_input else None
        number = retried.number if retried else self._last_turn_number + 1
        turn = Turn(
            number=number,
            exchange=self._exchange_count,
            request=request,
            fields=fields,
            omniscient=self.omniscient,
            inherited=inherited,
            previous=previous,
            why_no_previous=why_no_previous,
            conversation=conversation,
            follows=retried.follows if retried else previous,
            thread=number,
            has_room_for_lane=self._connections.has_room_for_lane(request),
            context=context,
            new=_new_entries(context),
            open_calls=still_open,
            newly_open=[call for call in still_open if call not in self._left_open] if still_open else [],
        )
        self._trace_origins(turn)
        return turn

    def preview_errand(self, request: Request) -> Errand | None:
        """The errand that a request would be, if it came next and is one."""
        endpoint = endpoint_of(request.url)
        if request.method != "POST" or not endpoint or endpoint.kind not in _ENDPOINTS_OF_ERRANDS:
            return None
        if not self.omniscient and not speaks_api(request):
            return None
        return Errand(
            exchange=self._exchange_count,
            after_turn=self._last_turn_number,
            endpoint=endpoint,
            request=request,
            as_turn=self.preview(request) if endpoint.kind == "compact" else None,
        )

    # Resolving a request

    def _why_unavailable(self, response_id: str, request: Request) -> Unavailable | None:
        if response := self._responses_by_id.get(response_id):
            reason = response.why_unavailable
            return self._connections.why_not_cached(response, request) if reason == "unstored" else reason
        if response_id in self._issued_by_id:
            return "item"
        if self.omniscient:
            return "unknown"
        return None

    def _context_after(self, response: Response) -> Entry:
        """What a request inherits from a response: its turn's context, then its output."""
        if not response.context:
            context = response.turn.context if response.turn else self._unknown
            finished = response.status == "completed"
            is_known = response.is_final and response not in self._being_read
            for issued in response.output:
                context = with_item(context, issued.item, "model", self._issued_by_id, finished=finished)
            response.context = context if is_known else with_gap(context)
        return response.context

    def _with_input(self, inherited: Entry, request: Request, fields: JsonObject) -> Entry:
        """`inherited`, then the request's input."""
        context = inherited
        if request.input_list is None:
            for item in input_list(fields.get("input")):
                context = with_item(context, item, "input", self._issued_by_id)
            return context

        # Go back to the longest start of the input that an earlier request has sent, and build on from there.
        unseen = []
        items = request.input_list
        while items.parent:
            known = self._contexts.get((inherited, items))
            if known:
                context = known
                break
            unseen.append(items)
            items = items.parent
        for items in reversed(unseen):
            context = with_item(context, items.item, "input", self._issued_by_id)
            context.index = items.length - 1
            self._contexts[inherited, items] = context
        return context

    def _attempt_retried_by(self, request: Request, fields: JsonObject) -> Turn | None:
        failed = self._failed_by_input.get(_input_of(request))
        if failed and failed.fields == fields:
            return failed
        return None

    def _trace_origins(self, turn: Turn) -> None:
        """Find the model's calls behind a turn's calls and outputs, and so the response that it builds on."""
        for call in turn.newly_open:
            if not call.origin:
                call.origin = self._calls.origin(call)
        for entry in turn.new:
            if entry.role in ("call", "output"):
                entry.origin = self._calls.origin(entry)
            issued = entry.origin or entry.issued
            if issued and issued.response.turn:
                turn.follows = issued.response
        if turn.follows and turn.follows.turn:
            turn.thread = turn.follows.turn.thread

    # Taking in a turn

    def _add_turn(self, request: Request, reply: Reply) -> Turn:
        if reply.status == 400:
            self._conversations.note_refusal(conversation_of(request))
        turn = self.preview(request)
        turn.reply = reply
        self.turns.append(turn)
        self._last_turn_number = max(self._last_turn_number, turn.number)
        self._note_answers(turn)
        if turn.follows and not turn.follows.continued_by:
            turn.follows.continued_by = turn

        self._connections.note_lane(request)
        # A recording shows for itself whether a real server still had the parent.
        if self.omniscient and (reply.status or 0) >= 400:
            self._connections.note_refusal(turn)

        succeeded = _succeeded(reply)
        # A report need only name a bad request once, but a simulated server must refuse it each time that it comes.
        if succeeded or not self.omniscient:
            self._mark_as_judged(turn)
        if succeeded:
            if self._failed_by_input:
                self._failed_by_input.pop(_input_of(request), None)
            turn.response = self._add_response(turn, reply)
        else:
            self._failed_by_input[_input_of(request)] = turn
        return turn

    def _mark_as_judged(self, turn: Turn) -> None:
        self._left_open.update(turn.newly_open)
        entry = turn.context
        while entry.parent and not entry.judged:
            entry.judged = True
            entry = entry.parent

    def _note_answers(self, turn: Turn) -> None:
        # A second run may repeat the first one's outputs word for word, so an answer need not be a new entry.
        before_new = turn.before_new
        output = before_new.last_output if before_new else None
        while output and output.parent:
            call = self._calls.answer(output, self._exchange_count)
            if not call:
                break
            turn.answers.insert(0, (call, output))
            output = output.parent.last_output

        for entry in turn.new:
            if entry.role == "output":
                call = self._calls.answer(entry, self._exchange_count)
                if call:
                    turn.answers.append((call, entry))

    def _add_response(self, turn: Turn, reply: Reply) -> Response:
        response = Response(text_at(reply.body, "id"), turn, turn.stores)
        self.responses.append(response)
        if response.id:
            self._responses_by_id[response.id] = response
        self._update(response, reply)
        return response

    def _update(self, response: Response, reply: Reply, *, may_shrink: bool = False) -> None:
        """Take in a view of a response: its own reply, a poll or a resumed stream."""
        if isinstance(reply.body, dict):
            response.body = reply.body
            response.status = status_of(reply)
            response.context = None
            before = response.output
            for call in read_output(response, list_at(reply.body, "output"), self._issued_by_id):
                response.calls.append(call)
                self._calls.issue(call)
            if may_shrink:
                self._withdraw(response, set(before).difference(response.output))
        turn = response.turn
        if not turn:
            return
        if not response.is_final:
            self._calls.note_cut_short(cut_streams.calls_cut_short(response, reply))
        if turn.conversation:
            kept: Kept = "unknown"
            if response not in self._being_read:
                kept = cut_streams.what_is_kept(turn, response, reply)
            self._conversations.follow(turn.conversation, turn, response, kept, self._context_after(response))

    def _withdraw(self, response: Response, unseen: set[Issued]) -> None:
        """Forget that the server gave out these items of a response."""
        for issued in unseen:
            if issued.id and self._issued_by_id.get(issued.id) is issued:
                del self._issued_by_id[issued.id]
        for issued in response.output:
            if issued.follower in unseen:
                issued.follower = None
        self._calls.withdraw([call for call in response.calls if call in unseen])
        response.calls = [call for call in response.calls if call not in unseen]

    # Taking in the other endpoints

    def _add_other(self, endpoint: Endpoint, request: Request, reply: Reply) -> None:
        errand = self.preview_errand(request)
        if errand:
            self.errands.append(errand)
            if errand.as_turn:
                self._note_answers(errand.as_turn)
        if endpoint.kind in ("response", "cancel") and endpoint.ids[0] in self._responses_by_id:
            self._responses_by_id[endpoint.ids[0]].was_fetched = True
        if not _succeeded(reply):
            return
        if endpoint.kind == "compact":
            # It is kept only so that its tokens count.
            body = reply.body if isinstance(reply.body, dict) else {}
            self.responses.append(Response(id=None, turn=None, stored=False, body=body))
        elif endpoint.kind == "response" and request.method == "DELETE":
            self._response_named(endpoint.ids[0]).deleted = True
        elif endpoint.kind in ("response", "cancel"):
            response = self._response_named(endpoint.ids[0])
            if not response.is_final:
                self._being_read.discard(response)
                self._update(response, reply)
        elif endpoint.kind.startswith("conversation"):
            self._change_conversation(endpoint, request, reply)

    def _add_other_message(self, request: Request, reply: Reply) -> None:
        """One on a WebSocket that asks for no response."""
        if text_at(request.fields, "type") == INJECT:
            self._note_answers(self.preview(request))
        elif text_at(reply.body, "object") == "response":
            # Steering made the server start it, with a context that we can't know. So only its tokens count.
            self.responses.append(Response(id=None, turn=None, stored=False, body=reply.body))

    def _response_named(self, response_id: str) -> Response:
        """The record of a response that the server has, which may be from before the history."""
        if response_id not in self._responses_by_id:
            self._responses_by_id[response_id] = Response(id=response_id, turn=None, stored=True)
        return self._responses_by_id[response_id]

    def _change_conversation(self, endpoint: Endpoint, request: Request, reply: Reply) -> None:
        # Only the reply has the id of a new conversation.
        conversation = conversation_of(request) or text_at(reply.body, "id") or ""
        items = list_at(request.fields, "items")
        match request.method, endpoint.kind:
            case "POST", "conversations":
                self._conversations.create(conversation)
            case "POST", "conversation_items":
                items = _with_ids(items, list_at(reply.body, "data"))
            case "DELETE", "conversation_item":
                self._conversations.remove(conversation, item_id=endpoint.ids[1])
            case "DELETE", "conversation":
                self._conversations.delete(conversation)
        for item in items:
            entry = self._conversations.add(conversation, item)
            if entry.role == "output":
                self._calls.answer(entry, self._exchange_count)


def _new_entries(context: Entry) -> list[Entry]:
    """The app's entries that have not been judged, oldest first."""
    new = []
    entry = context
    while entry.parent and not entry.judged:
        if entry.route != "model":
            new.append(entry)
        entry = entry.parent
    new.reverse()
    return new


def _input_of(request: Request) -> Items | str | None:
    if request.input_list is not None:
        return request.input_list
    return text_at(request.fields, "input")


def _succeeded(reply: Reply) -> bool:
    return reply.status is not None and 200 <= reply.status < 300


def _with_ids(sent: list[Json], echoed: list[Json]) -> list[Json]:
    """The items that were sent to a conversation, with the ids that the server gave to those that had none."""
    if len(sent) != len(echoed):
        return sent
    items = []
    for item, echo in zip(sent, echoed, strict=True):
        item_id = text_at(echo, "id")
        if item_id and isinstance(item, dict) and not item.get("id"):
            items.append({**item, "id": item_id})
        else:
            items.append(item)
    return items
