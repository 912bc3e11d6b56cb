"""The simulated source, for an app that may poll."""

from dataclasses import replace

from callsheet._blocks.polling.pace import Pace
from callsheet._errors import LoopViolation
from callsheet._exchange import Request
from callsheet._finding import Finding
from callsheet._json import JsonObject
from callsheet._relay.log import Log
from callsheet._relay.messages import Answer, Decision, Outgoing, Refuse
from callsheet._relay.simulated_source import BesideTheWire, SimulatedSource
from callsheet._relay.verdict import Evidence
from callsheet._rules import Policy
from callsheet._simulator.director import Director
from callsheet._simulator.runaway import MOST_SLEPT, slept_for_ever
from callsheet._simulator.script import is_stuck
from callsheet._simulator.tools import Toolbox


class PacedSource(SimulatedSource):
    """Tells a `Pace` how each background response stands."""

    def __init__(
        self,
        log: Log,
        policy: Policy,
        director: Director,
        toolbox: Toolbox | None,
        backstage: BesideTheWire,
        pace: Pace,
        *,
        only_api: bool,
    ) -> None:
        super().__init__(log, policy, director, toolbox, backstage, only_api=only_api)
        self.pace = pace
        self._policy = policy
        self._passages = log.passages
        self._steps = director.steps
        self._stuck: set[str] = set()
        self._overslept: Finding | None = None

    def decide(self, sent: Request, outgoing: Outgoing) -> Decision:
        __tracebackhide__ = True
        if self._overslept:
            return Refuse(LoopViolation(str(self._overslept), [self._overslept]))
        steps_before = len(self._steps)
        decision = super().decide(sent, outgoing)
        body = decision.reply.body if isinstance(decision, Answer) else None
        if isinstance(body, dict) and body.get("background") and "id" in body:
            if any(is_stuck(step.move) for step in self._steps[steps_before:]):
                self._stuck.add(body["id"])
            self._note(body, is_poll=sent.method == "GET")
        return decision

    def evidence(self) -> Evidence:
        evidence = super().evidence()
        return replace(evidence, findings=(self._overslept,)) if self._overslept else evidence

    def _note(self, response: JsonObject, *, is_poll: bool) -> None:
        name = response["id"]
        if response.get("status") not in ("queued", "in_progress"):
            self.pace.note_finished(name)
            return
        self.pace.note_unfinished(name, len(self._passages), is_stuck=name in self._stuck, is_poll=is_poll)
        if is_poll and self.pace.slept >= MOST_SLEPT:
            polled = self.evidence().history.ledger.response(name)
            assert polled is not None
            finding = slept_for_ever(polled)
            self._overslept = finding if self._policy.fails(finding) else None
