"""The simulated server: from a request to its reply, with the state that the API would keep."""

from collections.abc import Callable

from callsheet._exchange import RawExchange, Reply, Request
from callsheet._finding import Finding
from callsheet._json import JsonObject, clone
from callsheet._ledger import Ledger, Response
from callsheet._rules import Policy
from callsheet._rules.judging import rejection
from callsheet._simulator import responses
from callsheet._simulator.director import Director
from callsheet._simulator.endpoints import Storage, json_reply, refused
from callsheet._simulator.offer import Offer
from callsheet._simulator.runaway import Watch
from callsheet._simulator.script import Disconnect, HttpError, calls_in
from callsheet._simulator.streams import events_of
from callsheet._simulator.tools import PlayableTool, Toolbox
from callsheet._wire.bodies import JSON_HEADERS, NO_WAIT, STREAM_HEADERS
from callsheet._wire.endpoints import Endpoint, conversation_of
from callsheet._wire.events import final_response
from callsheet._wire.items import name_of


class Server:
    def __init__(
        self, director: Director, toolbox: Toolbox, policy: Policy, stop: Callable[[Finding], BaseException]
    ) -> None:
        """`stop` gives the error with which to end a runaway loop."""
        self._director, self._toolbox, self._policy, self._stop = director, toolbox, policy, stop
        self.ledger = Ledger(omniscient=True)
        self._ids = responses.Ids()
        self._storage = Storage(self.ledger, self._ids)
        self._watch = Watch()
        self._calling: Response | None = None
        self._declared: dict[tuple[int, object], list[PlayableTool]] = {}

    def reply(self, endpoint: Endpoint, sent: Request, size: int) -> Reply:
        """`size` is that of the request's body, in bytes."""
        __tracebackhide__ = True
        tokens = responses.estimated_tokens(size)
        reply = (
            self._turn(sent, tokens) if endpoint.kind == "responses" else self._storage.reply(endpoint, sent, tokens)
        )
        if (turn := self.ledger.add(RawExchange(sent, reply))) and turn.response and turn.response.calls:
            self._calling = turn.response
        return reply

    def _a_call_waits(self) -> bool:
        calls = self._calling.calls if self._calling and self._calling.status == "completed" else ()
        return any(not call.output and not self._policy.allows("unanswered-call", name_of(call.item)) for call in calls)

    def _turn(self, sent: Request, tokens: int) -> Reply:
        __tracebackhide__ = True
        turn = self.ledger.preview(sent)
        mark = (id(turn.fields.get("tools")), turn.context.declaring)  # The pool keeps each list alive.
        if mark not in self._declared:
            self._declared[mark] = self._toolbox.playable(turn.tools())
        declared = self._declared[mark]
        offer = Offer(turn.fields, declared, is_aside=not declared and not turn.follows and self._a_call_waits())
        rejected = rejection(turn, self._policy)
        step = None if rejected else self._director.direct(offer, lambda: clone(sent.body))

        endless = bool(step and any(call.forever for call in calls_in(step.move)))
        runaway = self._watch.note(turn, offer, scripted=bool(step and step.scripted), endless=endless)
        if runaway and self._policy.fails(runaway):
            raise self._stop(runaway)
        if rejected:
            return refused(rejected.api_error)
        assert step is not None
        if isinstance(step.move, HttpError):
            return _failure(step.move.status)
        streams = bool(turn.fields.get("stream"))
        if isinstance(step.move, Disconnect) and not streams:
            return Reply(error="RemoteProtocolError")
        parts = self._director.cut_off(offer) if isinstance(step.move, Disconnect) else step.move
        body = responses.response(parts, offer, turn.context, self._ids, tokens, conversation_of(sent))
        self._storage.keep(body)
        if not streams:
            return json_reply(responses.unfinished(body, "queued") if body["background"] else body)
        events = events_of(body)
        if isinstance(step.move, Disconnect):
            events = events[: 1 + next((index for index, event in enumerate(events) if "delta" in event), 1)]
            return Reply(200, STREAM_HEADERS, final_response(events), events, error="RemoteProtocolError")
        return Reply(200, STREAM_HEADERS, body, events)


def _failure(status: int) -> Reply:
    error: JsonObject = {
        "message": f"A simulated error {status}.",
        "type": "invalid_request_error",
        "param": None,
        "code": None,
    }
    if status == 429:
        error |= {"type": "requests", "code": "rate_limit_exceeded"}
    elif status >= 500:
        error |= {"type": "server_error", "code": "server_error"}
    return Reply(status, JSON_HEADERS | NO_WAIT, {"error": error})
