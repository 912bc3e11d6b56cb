"""The simulated server: from a request to its reply, with the state that the API would keep."""

from collections.abc import Callable

from callsheet._exchange import RawExchange, Reply, Request
from callsheet._finding import Finding
from callsheet._json import clone, object_at, text_at
from callsheet._ledger import Ledger, Response, Turn
from callsheet._rules import Policy
from callsheet._rules.judging import rejection, rejection_elsewhere
from callsheet._simulator.declarations import Declarations, declarations_of
from callsheet._simulator.director import Director
from callsheet._simulator.endpoints import Endpoints, refused
from callsheet._simulator.ids import Ids
from callsheet._simulator.offer import COMPACTION, Offer
from callsheet._simulator.on_sockets import as_events, too_late_for
from callsheet._simulator.replies import Replies
from callsheet._simulator.runaway import RunawayWatch
from callsheet._simulator.stored import StoredResponses
from callsheet._simulator.tools import Toolbox
from callsheet._wire.api_errors import previous_response_not_found
from callsheet._wire.endpoints import Endpoint
from callsheet._wire.items import name_of


class Server:
    def __init__(
        self, director: Director, toolbox: Toolbox | None, policy: Policy, stop: Callable[[Finding], BaseException]
    ) -> None:
        """`stop` gives the error with which to end a runaway loop."""
        self._director = director
        self._toolbox = toolbox
        self._policy = policy
        self._stop = stop
        self.ledger = Ledger(omniscient=True)
        ids = Ids()
        self._request_ids = Ids()
        self._stored = StoredResponses()
        self._replies = Replies(ids, self._stored)
        self._endpoints = Endpoints(self.ledger, ids, self._stored)
        self._watch = RunawayWatch()
        self._latest_with_calls: Response | None = None
        self._declarations: dict[tuple[int, object], Declarations] = {}

    def reply(self, endpoint: Endpoint, sent: Request, size: int, *, is_served: bool) -> Reply:
        """`size` is that of the request's body, in bytes."""
        __tracebackhide__ = True
        if endpoint.kind == "responses":
            reply = (sent.connection and too_late_for(sent)) or self._reply_to_turn(sent, size, is_served)
        else:
            reply = self._reply_elsewhere(endpoint, sent, size)
        if sent.connection is not None:
            reply = as_events(reply, sent)
        elif reply.status is not None:
            reply = reply._replace(headers={**reply.headers, "x-request-id": self._request_ids.new("req")})
        turn = self.ledger.add(RawExchange(sent, reply))
        response = turn.response if turn else self._response_at(endpoint)
        if response and response.calls:
            self._latest_with_calls = response
        return reply

    def _reply_elsewhere(self, endpoint: Endpoint, sent: Request, size: int) -> Reply:
        __tracebackhide__ = True
        rejected = rejection_elsewhere(self.ledger, sent, self._policy)
        if rejected:
            return refused(rejected.api_error)
        polled = self._response_at(endpoint)
        if polled and not polled.is_final:
            self._stop_at(self._watch.note_poll(polled))
        return self._endpoints.reply(endpoint, sent, size)

    def _response_at(self, endpoint: Endpoint) -> Response | None:
        return self.ledger.response(endpoint.ids[0]) if endpoint.kind == "response" else None

    def _reply_to_turn(self, sent: Request, size: int, is_served: bool) -> Reply:
        __tracebackhide__ = True
        turn = self.ledger.preview(sent)
        offer = self._offer_of(turn, is_served)
        reply = self._reply_without_the_script(turn, offer, size)
        if reply is not None:
            self._stop_at(self._watch.note(turn, offer, None))
            return reply
        step = self._director.direct(offer, lambda: clone(sent.body))
        self._stop_at(self._watch.note(turn, offer, step))
        reply, call_keys = self._replies.to(turn, offer, step.move, size)
        step.call_keys.extend(call_keys)
        return reply

    def _reply_without_the_script(self, turn: Turn, offer: Offer, size: int) -> Reply | None:
        """Some requests leave the model no say."""
        previous_id = text_at(turn.fields, "previous_response_id")
        if self._stored.has_expired(previous_id):
            return refused(previous_response_not_found(previous_id))
        rejected = rejection(turn, self._policy)
        if rejected:
            return refused(rejected.api_error)
        is_a_warm_up = offer.is_on_a_socket and turn.fields.get("generate") is False
        if is_a_warm_up or object_at(turn.fields, "prompt_cache_options").get("prewarm") is True:
            return self._replies.to(turn, offer, (), size).reply
        if turn.context.type == "compaction_trigger":
            return self._replies.to(turn, offer, (COMPACTION,), size).reply
        return None

    def _offer_of(self, turn: Turn, is_served: bool) -> Offer:
        # Requests with equal tools share one list, which the pool keeps alive, so its id is a safe and cheap key.
        key = (id(turn.fields.get("tools")), turn.context.declaring)
        if key not in self._declarations:
            self._declarations[key] = declarations_of(turn, self._toolbox)
        declarations = self._declarations[key]
        is_aside = not declarations.playable and not turn.follows and self._a_call_waits()
        return Offer(turn.fields, declarations, turn.context, is_served, is_aside)

    def _a_call_waits(self) -> bool:
        """Whether the app still owes an output, and so may be inside a handler."""
        response = self._latest_with_calls
        if response is None or (response.is_final and response.status != "completed"):
            return False
        open_calls = [call for call in response.calls if not call.output]
        return any(not self._policy.allows("unanswered-call", name_of(call.item)) for call in open_calls)

    def _stop_at(self, runaway: Finding | None) -> None:
        __tracebackhide__ = True
        if runaway and self._policy.fails(runaway):
            raise self._stop(runaway)
