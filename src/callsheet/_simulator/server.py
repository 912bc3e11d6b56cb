"""The simulated server: from a request to its reply, with the state that the API would keep."""

from collections.abc import Callable

from callsheet._exchange import RawExchange, Reply, Request
from callsheet._finding import Finding
from callsheet._json import JsonObject, clone
from callsheet._ledger import Ledger, Response, Turn
from callsheet._rules import Policy
from callsheet._rules.judging import rejection
from callsheet._simulator import responses
from callsheet._simulator.director import Director, Step
from callsheet._simulator.endpoints import Storage, json_reply, refused
from callsheet._simulator.offer import Offer
from callsheet._simulator.runaway import RunawayWatch
from callsheet._simulator.script import Disconnect, HttpError, Part
from callsheet._simulator.streams import events_of
from callsheet._simulator.tools import PlayableTool, Toolbox
from callsheet._wire.bodies import JSON_HEADERS, NO_WAIT, STREAM_HEADERS
from callsheet._wire.endpoints import Endpoint, conversation_of
from callsheet._wire.events import final_response
from callsheet._wire.items import name_of

_CONNECTION_LOST = "RemoteProtocolError"


class Server:
    def __init__(
        self, director: Director, toolbox: Toolbox, policy: Policy, stop: Callable[[Finding], BaseException]
    ) -> None:
        """`stop` gives the error with which to end a runaway loop."""
        self._director = director
        self._toolbox = toolbox
        self._policy = policy
        self._stop = stop
        self.ledger = Ledger(omniscient=True)
        self._ids = responses.Ids()
        self._storage = Storage(self.ledger, self._ids)
        self._watch = RunawayWatch()
        self._latest_with_calls: Response | None = None
        self._declared: dict[tuple[int, object], list[PlayableTool]] = {}

    def reply(self, endpoint: Endpoint, sent: Request, size: int) -> Reply:
        """`size` is that of the request's body, in bytes."""
        __tracebackhide__ = True
        tokens = responses.estimated_tokens(size)
        if endpoint.kind == "responses":
            reply = self._reply_to_turn(sent, tokens)
        else:
            reply = self._storage.reply(endpoint, sent, tokens)
        turn = self.ledger.add(RawExchange(sent, reply))
        if turn and turn.response and turn.response.calls:
            self._latest_with_calls = turn.response
        return reply

    def _reply_to_turn(self, sent: Request, tokens: int) -> Reply:
        __tracebackhide__ = True
        turn = self.ledger.preview(sent)
        offer = self._offer_of(turn)
        rejected = rejection(turn, self._policy)
        if rejected:
            self._stop_if_runaway(turn, offer, None)
            return refused(rejected.api_error)
        step = self._director.direct(offer, lambda: clone(sent.body))
        self._stop_if_runaway(turn, offer, step)

        def respond_with(parts: tuple[Part, ...]) -> JsonObject:
            body = responses.response(
                parts, offer, turn.context, self._ids, input_tokens=tokens, conversation=conversation_of(sent)
            )
            self._storage.keep(body)
            return body

        streams = turn.fields.get("stream")
        if isinstance(step.move, HttpError):
            return _http_error(step.move.status)
        if isinstance(step.move, Disconnect):
            if not streams:
                return Reply(error=_CONNECTION_LOST)
            return _cut_stream(respond_with(self._director.cut_off(offer)))

        body = respond_with(step.move)
        if streams:
            return Reply(200, STREAM_HEADERS, body, events_of(body))
        if body["background"]:
            return json_reply(responses.unfinished(body, "queued"))
        return json_reply(body)

    def _offer_of(self, turn: Turn) -> Offer:
        # Requests with equal tools share one list, which the pool keeps alive, so its id is a safe and cheap key.
        key = (id(turn.fields.get("tools")), turn.context.declaring)
        if key not in self._declared:
            self._declared[key] = self._toolbox.playable(turn.tools())
        declared = self._declared[key]
        is_aside = not declared and not turn.follows and self._a_call_waits()
        return Offer(turn.fields, declared, turn.context, is_aside)

    def _a_call_waits(self) -> bool:
        """Whether the app still owes an output, and so may be inside a handler."""
        response = self._latest_with_calls
        if response is None or response.status != "completed":
            return False
        open_calls = [call for call in response.calls if not call.output]
        return any(not self._policy.allows("unanswered-call", name_of(call.item)) for call in open_calls)

    def _stop_if_runaway(self, turn: Turn, offer: Offer, step: Step | None) -> None:
        __tracebackhide__ = True
        runaway = self._watch.note(turn, offer, step)
        if runaway and self._policy.fails(runaway):
            raise self._stop(runaway)


def _cut_stream(body: JsonObject) -> Reply:
    """The stream breaks after its first delta, or after its two opening events if it has none."""
    events = events_of(body)
    last = next((index for index, event in enumerate(events) if "delta" in event), 1)
    events = events[: last + 1]
    return Reply(200, STREAM_HEADERS, final_response(events), events, error=_CONNECTION_LOST)


def _http_error(status: int) -> Reply:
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
