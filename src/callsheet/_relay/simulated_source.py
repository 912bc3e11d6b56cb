"""The source in which a simulated model answers."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Protocol
from urllib.parse import urlsplit

from callsheet._errors import LoopViolation
from callsheet._exchange import RawExchange, Reply, Request
from callsheet._finding import Finding
from callsheet._json import text_at
from callsheet._ledger import RawHistory, Response
from callsheet._observed import Observed
from callsheet._relay.log import Log
from callsheet._relay.messages import Answer, Decision, Hold, Outgoing, Refuse
from callsheet._relay.open_streams import OpenStreams
from callsheet._relay.playhead import Playhead
from callsheet._relay.source import Source
from callsheet._relay.verdict import Evidence
from callsheet._report.mismatch import name_request
from callsheet._rules import Policy
from callsheet._simulator import streams
from callsheet._simulator.director import Director
from callsheet._simulator.failures import Interrupt
from callsheet._simulator.parts import HangUp
from callsheet._simulator.responses import CREATED_AT
from callsheet._simulator.script import Cue, calls_in, move_in, parts_of, picks_its_request, script_of
from callsheet._simulator.server import Server
from callsheet._simulator.tools import Toolbox
from callsheet._simulator.unplayed import unplayed_finding, why_not_picked
from callsheet._text import brief, counted, listed
from callsheet._wire.endpoints import Endpoint, endpoint_of, is_turn
from callsheet._wire.servers import is_from_sdk
from callsheet._wire.websocket import INJECT, STEER


class BesideTheWire(Protocol):
    """Whatever watches handlers, and plays the faults that befall the app."""

    def hold_for_reply(self) -> Hold | None:
        """It is asked once for each request, after the model has made its move."""

    def observed(self) -> Observed: ...

    def unplayed(self) -> list[Finding]: ...


class _Runaway:
    """Remembers that the server stopped a loop. It is apart from the source, so that those two make no cycle."""

    def __init__(self) -> None:
        self.finding: Finding | None = None

    def stop(self, finding: Finding) -> Exception:
        if self.finding is None:
            self.finding = finding
        return LoopViolation(str(finding), [finding])


class SimulatedSource(Source):
    is_offline = True
    refusal_type = AssertionError

    def __init__(
        self,
        log: Log,
        policy: Policy,
        director: Director,
        toolbox: Toolbox | None,
        backstage: BesideTheWire,
        *,
        only_api: bool,
    ) -> None:
        """With `only_api`, other HTTP is left alone and not refused. A fuzzer has its guard for that."""
        self._log = log
        self._director = director
        self._backstage = backstage
        self._only_api = only_api
        self._runaway = _Runaway()
        self._server = Server(director, toolbox, policy, self._runaway.stop)
        self._streams = OpenStreams(self._server.ledger)

    def insists_on(self, url: str, headers: Mapping[str, str]) -> bool:
        # The model may share its host with a service that is let through.
        endpoint = endpoint_of(url)
        if endpoint is None or not url.startswith("http"):
            return False
        return endpoint.kind == "responses" or is_from_sdk(headers)

    def leaves_alone(self, url: str, headers: Mapping[str, str]) -> bool:
        return self._only_api and endpoint_of(url) is None

    def decide(self, sent: Request, outgoing: Outgoing) -> Decision:
        __tracebackhide__ = True
        if self._runaway.finding:
            return Refuse(self._runaway.stop(self._runaway.finding))
        endpoint = endpoint_of(sent.url)
        adds_to_a_response = sent.connection is not None and text_at(sent.fields, "type") in (STEER, INJECT)
        if endpoint is None or (endpoint.kind == "responses" and not is_turn(sent) and not adds_to_a_response):
            return Refuse(self._not_served(sent, outgoing))
        try:
            return self._answer(endpoint, sent, outgoing)
        except Exception as error:  # From `answer`, or a schema that we can't serve: the app must not swallow it.
            return Refuse(error)
        except BaseException as error:  # Such as `pytest.fail` in `answer`. Nobody would see it on our server.
            if not outgoing.is_served:
                raise
            return Refuse(self.refusal_type(f"answer= raised {error!r}"))

    def on_first_refusal(self, sent: Request | None) -> None:
        if sent is not None:
            self._streams.before_request(None)
            self._server.ledger.add(RawExchange(sent, Reply()))  # The verdict is read from this same ledger.

    def evidence(self) -> Evidence:
        self._streams.before_judging()
        exchanges = [passage.exchange() for passage in self._log.passages]
        return Evidence(
            RawHistory(exchanges, omniscient=True, ledger=self._server.ledger, observed=self._backstage.observed()),
            self._log.refusal,
            findings=(self._runaway.finding,) if self._runaway.finding else (),
            findings_at_end=self._findings_on_script(),
            # An app that stops a model which would call for ever is right to leave its last call unanswered.
            excuses_open_calls=self._director.is_endless or self._has_hung_up(),
        )

    def _has_hung_up(self) -> bool:
        """The app then has no socket on which to answer, and may give up."""
        steps = self._director.steps
        return bool(steps) and HangUp() in parts_of(steps[-1].move)

    def leftover(self) -> Exception | None:
        if self._director.heard or not self._director.unplayed:
            return None
        first = self._director.unplayed[0]
        lines = [
            f"nothing of the script was played: {self._why_unplayed(first)}",
            f"  Its first turn: {brief(repr(script_of([first])[0]), 200)}",
        ]
        return AssertionError(self._log.redactor.text("\n".join(lines)))

    def clock(self) -> datetime:
        return datetime.fromtimestamp(CREATED_AT, UTC)

    def _findings_on_script(self) -> tuple[Finding, ...]:
        if not self._director.is_by_hand:
            return ()
        finding = unplayed_finding(self._director, self._log.redactor.text)
        return (*filter(None, [finding]), *self._backstage.unplayed())

    def _answer(self, endpoint: Endpoint, sent: Request, outgoing: Outgoing) -> Answer:
        __tracebackhide__ = True
        fetched = self._response_fetched_at(endpoint)
        self._streams.before_request(fetched)
        known_before = fetched.body if fetched and not fetched.is_final else None
        reply = self._server.reply(endpoint, sent, len(outgoing.content), is_served=outgoing.is_served)
        hold = self._backstage.hold_for_reply()
        if reply.events is None or reply.status != 200 or (sent.connection is not None and not is_turn(sent)):
            return Answer(reply, hold=hold)

        playhead = Playhead(reply)
        if endpoint.kind == "responses":
            response = self._server.ledger.turns[-1].response
            if response:
                self._streams.add(playhead, response)
        elif fetched and known_before:
            self._streams.add(playhead, fetched, resumed_from=known_before)
        move = self._director.steps[-1].move if hold and sent.connection is not None else None
        interrupted_at = len(streams.cut(reply.events, move.after)) if isinstance(move, Interrupt) else None
        return Answer(reply, hold=hold, playhead=playhead, interrupted_at=interrupted_at)

    def _response_fetched_at(self, endpoint: Endpoint) -> Response | None:
        if endpoint.kind in ("response", "cancel"):
            return self._server.ledger.response(endpoint.ids[0])
        return None

    def _why_unplayed(self, first: Cue) -> str:
        steps = self._director.steps
        if not self._log.passages:
            return "the app sent no request to the Responses API"
        if not steps:
            return "answer= took every request"
        if picker := picks_its_request(first):
            return why_not_picked(picker, self._director)
        if not calls_in(move_in(first)):
            return "tool_choice forced a call in every request"
        offered = sorted({brief(tool.name) for step in steps for tool in step.offer.tools})
        return f"the app's {counted(len(steps), 'request')} let the model call {listed(offered) or 'no tool'}"

    def _not_served(self, sent: Request, outgoing: Outgoing) -> Exception:
        why = "the simulated model serves only the Responses API."
        if sent.raw is not None and endpoint_of(sent.url):
            why = "its body is not a JSON object."
        elif sent.connection is not None:
            why = f"the simulated model takes no message of the type {brief(repr(text_at(sent.fields, 'type')))}."
        elif not outgoing.is_served:
            why += f'\n  Mock that request, or let it out with passthrough=["{brief(urlsplit(sent.url).hostname)}"].'
        return self.refusal_type(self._log.redactor.text(f"{name_request(sent, None)} was refused: {why}"))
