"""Takes a request, and says whether to answer, forward or refuse it. Any transport can stand in front of it."""

from collections.abc import Mapping
from dataclasses import replace

from callsheet._exchange import Reply, Request
from callsheet._relay.hosts import Hosts
from callsheet._relay.log import Log, Passage
from callsheet._relay.messages import Answer, Decision, Forward, Handshake, Outgoing, Refuse
from callsheet._relay.source import Source
from callsheet._relay.tap import next_tick
from callsheet._relay.verdict import Evidence
from callsheet._rules.loop.final_tools import ends_in_a_final_tool
from callsheet._wire.bodies import JSON_HEADERS
from callsheet._wire.requests import RequestParser
from callsheet._wire.servers import is_for_model, loopback_port
from callsheet._wire.side_services import is_telemetry


class Relay:
    def __init__(self, source: Source, log: Log, passthrough: Hosts, *, is_served: bool = False) -> None:
        """A block that `is_served` may have its app in another process."""
        self.source = source
        self.log = log
        self.skips_waits = True
        """Whether the SDK may retry at once, since its last request met no server that it should spare."""
        self.has_stalled = False
        """Whether the app was refused only after a long wait."""
        self._passthrough = passthrough
        self._is_served = is_served
        self._parser = RequestParser(log.pool)
        self._connections: dict[int, int] = {}
        """The number of each WebSocket that has carried a request."""

    def wants(self, url: str, headers: Mapping[str, str]) -> bool:
        """False leaves a request alone, before its body is read."""
        if is_telemetry(url):
            return self.source.is_offline
        if self.source.leaves_alone(url, headers) or (self._is_served and _may_be_for_the_app(url, headers)):
            return False
        return self.source.insists_on(url, headers) or url not in self._passthrough

    def receive(self, outgoing: Outgoing) -> Decision:
        __tracebackhide__ = True
        if is_telemetry(outgoing.url):
            return Answer(Reply(200, JSON_HEADERS, {}))
        with self.log.lock:
            self.log.redactor.learn(outgoing.url, outgoing.headers)
            sent = self._parse(outgoing)
            tick = next_tick()
            decision = self.source.decide(sent, outgoing)
            self.skips_waits = not isinstance(decision, Forward)
            match decision:
                case Answer():
                    self.log.passages.append(Passage(sent, decision, self.log.in_teardown, tick))
                case Forward(tap) if tap:
                    self.log.passages.append(Passage(sent, tap, self.log.in_teardown, tick))
                case Refuse(Exception() as error):
                    # Only the first joins the history. The rest are retries, or follow from it.
                    if self.log.refusal is None:
                        self.log.passages.append(Passage(sent, None, self.log.in_teardown, tick))
                        self.source.on_first_refusal(sent)
                    return Refuse(self.log.note_refusal(error))
            return decision

    def next_handshake(self, outgoing: Outgoing) -> Handshake:
        with self.log.lock:
            return self.source.next_handshake(self._parse(outgoing), outgoing)

    def _parse(self, outgoing: Outgoing) -> Request:
        sent = self._parser.parse(outgoing.method, outgoing.url, outgoing.content)
        if outgoing.connection is None:
            return sent
        return replace(sent, connection=self._connections.setdefault(outgoing.connection, len(self._connections) + 1))

    def refuse(self, reason: str) -> Refuse:
        """For what a transport can't even present as a request."""
        with self.log.lock:
            if self.log.refusal is None:
                self.source.on_first_refusal(None)
            self.skips_waits = True
            error = self.source.refusal_type(self.log.redactor.text(reason))
            return Refuse(self.log.note_refusal(error))

    def owes_an_output(self) -> bool:
        """Whether a call of the latest response waits, so that the app may be inside a handler."""
        with self.log.lock:
            responses = self.evidence().history.ledger.responses
            if not responses or ends_in_a_final_tool(responses[-1]):
                return False
            return any(not call.output for call in responses[-1].calls)

    def evidence(self) -> Evidence:
        with self.log.lock:
            return self.source.evidence()


def _may_be_for_the_app(url: str, headers: Mapping[str, str]) -> bool:
    """To replay such a request would mean that the app never runs."""
    return not url.startswith("tcp:") and loopback_port(url) is not None and not is_for_model(url, headers)
