"""What it means for a loop to survive one scenario."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from callsheet._blocks.block import Block, Options
from callsheet._blocks.polling.pace import Pace
from callsheet._errors import LoopViolation
from callsheet._exchange import Request
from callsheet._finding import Finding
from callsheet._fuzz.loop.discovery import Discovery
from callsheet._fuzz.loop.hidden_deadlines import HiddenDeadlines
from callsheet._fuzz.loop.other_apis import NotingSource, as_refused_call, as_wrong_api
from callsheet._fuzz.loop.retry_waits import RetryWaits
from callsheet._fuzz.loop.scenario import Handlers, Question, Scenario
from callsheet._fuzz.loop.swallowed import crash_behind, with_cause
from callsheet._fuzz.loop.witness import Witness
from callsheet._fuzz.snippets import class_name, headline
from callsheet._fuzz.trials import Bug, BugKind, RunCode, Trial, guard_bug, invariant_bug, is_discarded
from callsheet._guard.frames import origin
from callsheet._guard.runner import Outcome, Overran, Raised, Refused, Returned
from callsheet._history import History
from callsheet._injection.giving_up import is_a_decision, may_end_with
from callsheet._json import JsonObject
from callsheet._relay.log import Abort, Log
from callsheet._relay.messages import Decision, Outgoing, Refuse
from callsheet._relay.verdict import Blame
from callsheet._rules import Policy
from callsheet._rules.catalogue import FAIL_IN_FUZZERS
from callsheet._settings import as_list
from callsheet._simulator.director import Answerer, Step
from callsheet._simulator.fuzz_director import FuzzDirector
from callsheet._simulator.offer import Offer
from callsheet._simulator.script import is_stuck
from callsheet._tracebacks import trimmed
from callsheet._wire.endpoints import is_turn

LoopInvariant = Callable[[History, Any], object]

_TIMEOUT_ADVICE = "cap the loop's rounds and its handlers' work, or raise timeout=."


@dataclass
class LoopRun:
    """All that happened in one trial."""

    block: Block
    director: FuzzDirector
    app: Outcome
    """How the app's last question ended."""
    witness: Witness
    invariant: Outcome | None = None
    """None if it did not run."""
    swallowed: BaseException | None = None
    """The crash that led to this run's bug, if the app swallowed one."""
    chose_to_raise: bool = False
    """Whether the app ended in an error of its own choice. It is read before the traceback is trimmed for a report."""
    unjudged: str | None = None
    """Why we stopped a poller that may yet have given up, if we did."""

    @property
    def called_the_model(self) -> bool:
        return any(is_turn(passage.sent) for passage in self.block.log.passages)

    @property
    def source(self) -> NotingSource:
        source = self.block.relay.source
        assert isinstance(source, NotingSource)
        return source

    @property
    def is_on_another_api(self) -> bool:
        return self.source.loop_api is not None and not self.called_the_model

    @property
    def ran_to_its_end(self) -> bool:
        """False if we stopped the app, or if it turned the example down. Such a run can't be judged."""
        return isinstance(self.app, Returned | Raised) and not is_discarded(self.app) and self.unjudged is None


class _HeardDirector(FuzzDirector):
    """Tells of each step as it is played, on the thread and in the task that sent the request."""

    on_step: Callable[[Step], None] | None = None

    def direct(self, offer: Offer, request_body: Callable[[], JsonObject]) -> Step:
        step = super().direct(offer, request_body)
        if self.on_step is not None:
            self.on_step(step)
        return step


class _StoppingSource(NotingSource):
    """Stops a poller that can't be judged."""

    deadlines: HiddenDeadlines | None = None

    def decide(self, sent: Request, outgoing: Outgoing) -> Decision:
        __tracebackhide__ = True
        if self.deadlines is None:
            return super().decide(sent, outgoing)
        if self.deadlines.reason is not None:
            return Refuse(Abort(f"stopped, since the app {self.deadlines.reason}"))
        decision = super().decide(sent, outgoing)
        self.deadlines.note_polls(self.pace.stuck_polls)
        return decision


class FuzzedLoop:
    """An app, and what the user expects of it."""

    def __init__(
        self,
        app: Callable[..., Any],
        discovery: Discovery,
        *,
        answer: Answerer | None = None,
        raises: tuple[type[BaseException], ...] = (),
        invariant: LoopInvariant | None = None,
        allow: Iterable[str] = (),
        deny: Iterable[str] = (),
        handlers: Handlers | None = None,
    ) -> None:
        """`handlers` is needed only for a scenario in which a handler fails."""
        if not callable(app):
            raise TypeError(f"app must be callable, as in fuzz_loop(lambda: ask('Hi')), not a {type(app).__name__}")
        self.app = app
        self.discovery = discovery
        self.answer = answer
        self.invariant = invariant
        self.allow = as_list(allow)
        self.deny = as_list(deny)
        self._raises = raises
        self._handlers = {} if handlers is None else handlers
        policy = Policy.of(self.allow)
        self._final_tools = _final_tools(policy)
        self._denied_here = [*self.deny, *(rule for rule in FAIL_IN_FUZZERS if not policy.allows(rule, None))]
        self._passed: set[str] = set()
        self._advice: dict[tuple[str, str | None], Finding] = {}

    def between_trials(self) -> AbstractContextManager[None]:
        """Keeps the patches on throughout, which is quicker, and lets no straggling thread reach the API."""
        return self._new_block(self._new_director(), Pace()).active()

    def advice(self) -> list[Finding]:
        """From all the trials so far, one finding for each rule and tool."""
        return list(self._advice.values())

    def has_passed(self, scenario: Scenario) -> bool:
        return repr(scenario) in self._passed

    async def run_trial(self, scenario: Scenario, run_code: RunCode) -> Trial[Scenario, LoopRun]:
        __tracebackhide__ = True
        run = await self._play(scenario, run_code)
        if run.unjudged is not None and not isinstance(run.app, Refused):
            return Trial(scenario, run, None)
        if isinstance(run.app, Overran | Refused):
            return Trial(scenario, run, _explained(guard_bug(run.app, _TIMEOUT_ADVICE), run))
        if is_discarded(run.app):
            return Trial(scenario, run, None, was_discarded=True)

        bug = self._judge(run)
        invariant = self.invariant
        if bug is None and invariant is not None and isinstance(run.app, Returned):
            result = run.app.value
            run.invariant = await run_code(lambda: invariant(run.block.history(), result))
            if is_discarded(run.invariant):
                return Trial(scenario, run, None, was_discarded=True)
            bug = invariant_bug(run.invariant, _TIMEOUT_ADVICE)

        if bug is None:
            self._passed.add(repr(scenario))
            return Trial(scenario, run, None)
        return Trial(scenario, run, _explained(bug, run))

    def _new_director(self) -> _HeardDirector:
        return _HeardDirector(self.answer, exclude=self.discovery.exclude, final=self._final_tools)

    def _new_block(self, director: FuzzDirector, pace: Pace, deadlines: HiddenDeadlines | None = None) -> Block:
        options = Options(allow=self.allow, deny=self._denied_here)
        log = Log(options.redactor)
        # Other HTTP is for the guard to judge, since `effects` may permit it.
        source = _StoppingSource(log, options.policy, director, self.discovery.toolbox, pace, only_api=True)
        source.deadlines = deadlines
        return Block(source, log, options)

    async def _play(self, scenario: Scenario, run_code: RunCode) -> LoopRun:
        """Asks the questions in one block, until the app fails to return from one."""
        __tracebackhide__ = True
        director = self._new_director()
        questions = scenario.questions()
        may_get_stuck = any(is_stuck(move) for question in questions for move in question.moves)
        witness = Witness(lambda: len(block.log.passages))
        pace = Pace(witness.has_awaited)
        deadlines = HiddenDeadlines() if may_get_stuck else None
        block: Block = self._new_block(director, pace, deadlines)
        waits = RetryWaits(witness)
        director.on_step = waits.note_step
        with (
            waits.active(),
            witness.active(),
            block.active(),
            pace.active(block.relay, may_get_stuck=may_get_stuck),
            deadlines.watching() if deadlines else nullcontext(),
        ):
            for question in questions:
                outcome = await self._ask(question, director, run_code)
                if not isinstance(outcome, Returned):
                    break
        return LoopRun(block, director, outcome, witness, unjudged=deadlines.reason if deadlines else None)

    async def _ask(self, question: Question, director: FuzzDirector, run_code: RunCode) -> Outcome:
        __tracebackhide__ = True
        director.cue(question.moves)
        with ExitStack() as injected:
            for fault in question.handler_faults:
                injected.enter_context(fault.injected_into(self._handlers))
            return await run_code(partial(question.message.to, self.app))

    def _judge(self, run: LoopRun) -> Bug | None:
        """The block's verdict says who is to blame, as it will in the regression test. This only words it."""
        __tracebackhide__ = True
        error = run.app.error if isinstance(run.app, Raised) else None
        may_raise = error is not None and may_end_with(error, self._raises, run.director.steps)
        verdict = run.block.verdict(error, may_raise=may_raise)
        self._keep_advice(run.block, verdict.advice)
        match verdict.blame:
            case Blame.RULES:
                return _rule_bug(run.block, verdict.failing)
            case Blame.REFUSAL:
                return _refusal_bug(run.block)
            case Blame.APP:
                assert error is not None
                run.chose_to_raise = is_a_decision(error)
                return _crash_bug(error)
            case Blame.NOBODY:
                return self._nothing_to_fuzz(run)

    def _keep_advice(self, block: Block, advice: list[Finding]) -> None:
        for finding in advice:
            if finding.rule == "oversized-output":
                continue  # The output may only echo one of our own long arguments.
            key = (finding.rule, finding.tool)
            if key not in self._advice:
                self._advice[key] = block.printable_advice([finding])[0]

    def _nothing_to_fuzz(self, run: LoopRun) -> Bug | None:
        """A run that tested no loop must not pass."""
        if not run.called_the_model:
            summary = "never called the Responses API, so there is nothing to fuzz"
            if isinstance(run.app, Raised):
                advice = f"raises= lets it end with {headline(run.app.error)}, but not before its first request."
                return Bug(BugKind.NO_REQUEST, summary, advice, trimmed(run.app.error, to_user=True))
            advice = "pass a function that runs the loop. It must not use a mock transport, or a cached answer."
            return Bug(BugKind.NO_REQUEST, summary, advice)
        if not self.discovery.stages and not self.discovery.may_find_tools(run.director.steps):
            summary = "never offered a tool that the model could call, so there is nothing to fuzz"
            advice = (
                "check `tools`, `tool_choice` and exclude=. A hosted tool gives the app no call, and one with a Lark "
                "grammar needs values=. If a side request's text picks the path, reply to it with answer=."
            )
            return Bug(BugKind.NO_TOOLS, summary, advice)
        return None


def _explained(bug: Bug, run: LoopRun) -> Bug:
    """The bug with what lies behind it: another API, or a crash that the app swallowed."""
    source = run.source
    if run.is_on_another_api and source.loop_api is not None:
        return as_wrong_api(bug, source.loop_api)
    if isinstance(run.app, Refused) and run.app.effect.kind == "network" and source.latest_api is not None:
        return as_refused_call(bug, source.latest_api)
    run.swallowed = crash_behind(bug, run.witness.sightings(), run.director.steps, len(run.block.log.passages))
    if run.swallowed is None:
        return bug
    return replace(bug, cause=with_cause(bug, run.swallowed))


def _final_tools(policy: Policy) -> set[str]:
    """The tools at which the app means to stop, which the user marks with `allow=["unanswered-call:tool"]`."""
    return {tool for rule, tool in policy.allow if tool and rule == "unanswered-call"}


def _rule_bug(block: Block, failing: list[Finding]) -> Bug:
    findings = block.printable(failing).findings
    first = findings[0]
    violation = LoopViolation(f"{first.rule}: {first.headline}", findings)
    ran_away = first.rule == "runaway-loop"
    return Bug(BugKind.RULE, f"broke the rule {first.rule}", cause=violation, identity=first.rule, took_long=ran_away)


def _refusal_bug(block: Block) -> Bug:
    __tracebackhide__ = True
    refusal = block.log.refusal
    assert refusal is not None
    if type(refusal) is not block.relay.source.refusal_type:
        raise refusal  # It comes from `answer`, or from a schema that we can't serve, so the app is not at fault.
    return Bug(BugKind.REFUSED_REQUEST, f"was stopped: {refusal}")


def _crash_bug(error: BaseException) -> Bug:
    advice = f"handle it, or if the app may end this way, pass raises={class_name(type(error))}."
    identity = origin(error)
    return Bug(BugKind.CRASH, f"raised {headline(error)}", advice, trimmed(error, to_user=True), identity)
