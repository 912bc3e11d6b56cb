"""What it means for a loop to survive one scenario."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from types import FunctionType
from typing import Any

from callsheet._blocks.block import Block, Options
from callsheet._blocks.polling.pace import Pace
from callsheet._errors import LoopViolation
from callsheet._exchange import Request
from callsheet._finding import Finding
from callsheet._fuzz.loop.discovery import Discovery
from callsheet._fuzz.loop.hidden_deadlines import HiddenDeadlines
from callsheet._fuzz.loop.jobs import Jobs
from callsheet._fuzz.loop.other_apis import NotingSource, as_refused_call, as_wrong_api
from callsheet._fuzz.loop.retry_waits import RetryWaits
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.swallowed import crash_behind, with_cause
from callsheet._fuzz.loop.witness import Witness
from callsheet._fuzz.snippets import class_name, headline
from callsheet._fuzz.trials import Bug, BugKind, Found, RunCode, Trial, guard_bug, invariant_bug, is_discarded
from callsheet._guard.frames import origin
from callsheet._guard.runner import Outcome, Overran, Raised, Refused, Returned
from callsheet._history import History
from callsheet._injection.backstage import Backstage
from callsheet._injection.ctrl_c import heeding_ctrl_c
from callsheet._injection.giving_up import is_a_decision, may_end_with
from callsheet._injection.messages import leads_to_an_injection, say
from callsheet._observed import Habits, Handler, Observed
from callsheet._relay.log import Abort, Log
from callsheet._relay.messages import Decision, Outgoing, Refuse
from callsheet._relay.verdict import Blame
from callsheet._rules import Policy
from callsheet._rules.catalogue import FAIL_IN_FUZZERS, ON_HANDLERS, ON_MESSAGES
from callsheet._rules.handlers.habits import with_habits_in, with_words_in
from callsheet._settings import as_list
from callsheet._simulator.director import Answerer, Director, Step
from callsheet._simulator.fault_names import breaks_a_handler, interrupts
from callsheet._simulator.fuzz_director import FuzzDirector
from callsheet._simulator.runaway import MOST_UNSCRIPTED
from callsheet._simulator.script import is_stuck
from callsheet._simulator.tools import typo_among
from callsheet._text import brief, listed
from callsheet._tracebacks import library_line_of, trimmed
from callsheet._watching.handlers import KnownHandlers, NamedHandlers, checked_handlers
from callsheet._watching.lineage import handing_down
from callsheet._watching.run_log import RunLog
from callsheet._wire.endpoints import is_turn

LoopInvariant = Callable[[History, Any], object]

_TIMEOUT_ADVICE = "cap the loop's rounds and its handlers' work, or raise timeout=."


@dataclass
class LoopRun:
    """All that happened in one trial."""

    block: Block
    director: FuzzDirector
    backstage: Backstage
    app: Outcome
    """How the app ended or, in a conversation, its last message."""
    witness: Witness
    jobs: Jobs
    invariant: Outcome | None = None
    """None if it did not run."""
    swallowed: BaseException | None = None
    """The crash that led to this run's bug, if the app swallowed one."""
    chose_to_raise: bool = False
    """Whether the app ended in an error of its own choice. It is read before the traceback is trimmed for a report."""
    library_line: str | None = None
    """Where a library raised that error, which the trimmed traceback no longer shows."""
    unjudged: str | None = None
    """Why we stopped a poller that may yet have given up, if we did."""

    @property
    def steps(self) -> list[Step]:
        """Those that a script can take over, which are all but those of a conversation's start."""
        return [step for steps in self.backstage.steps_by_message() for step in steps]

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

    def finished_messages(self) -> list[list[Step]]:
        """The steps of each that ended in no error, and that no fault hit."""
        steps = self.backstage.steps_by_message()
        if not self.backstage.messages:
            return steps if isinstance(self.app, Returned) else []
        observed = self.backstage.observed()
        return [steps[each.number - 1] for each in observed.messages if each not in observed.spoilt_messages]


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

    is_a_conversation = False
    _HOW_TO_PASS_IT = "app must be callable, as in fuzz_loop(lambda: ask('Hi'))"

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
        handlers: NamedHandlers | None = None,
    ) -> None:
        if not callable(app):
            raise TypeError(f"{self._HOW_TO_PASS_IT}, not a {type(app).__name__}")
        self.app = app
        self.discovery = discovery
        self.answer = answer
        self.invariant = invariant
        self.allow = as_list(allow)
        self.deny = as_list(deny)
        self.raises = raises
        self.named_handlers = checked_handlers(handlers)
        self.handlers = KnownHandlers()
        """Those that are watched by now."""
        self.starts_async = False
        self.sends_async = False
        self._runs: RunLog | None = None
        """That of the trial which is under way."""
        self._outer_block: Block | None = None
        self._habits = Habits()
        self._suspects_a_handler = False
        self._was_tied: dict[Handler, bool] = {}
        """For each handler that has run, whether any of its runs could be tied to a call."""
        self._final_tools = _final_tools(Policy.of(self.allow))
        self._passed: set[str] = set()
        self._advice: dict[tuple[str, str | None], Finding] = {}

    def between_trials(self) -> AbstractContextManager[None]:
        """Keeps the patches on throughout, which is quicker, and lets no straggling thread reach the API."""
        self._outer_block = self._new_block(self._new_director(), Pace(), serve=self.discovery.serve)
        return self._outer_block.active()

    def advice(self) -> list[Finding]:
        """From all the trials so far, one finding for each rule and tool."""
        return list(self._advice.values())

    def check_names(self) -> None:
        """Raises `ValueError` for a likely typo in a tool's name."""
        self.discovery.check_names()
        if typo := typo_among(self.named_handlers, "handlers", self.discovery.toolbox.known):
            raise typo

    def remarks_on_handlers(self, declared_tools: Collection[str]) -> Iterator[str]:
        """On those that the rules could not judge, though we had a function for them."""
        strangers = [brief(tool) for tool in self.named_handlers if tool not in declared_tools]
        if strangers:
            yield f"handlers= names {listed(strangers)}, which the app never offered"
        untied = sorted(brief(tool) for each, is_tied in self._was_tied.items() if not is_tied for tool in each.tools)
        if untied:
            yield f"no runs were judged for {listed(untied)}, since the function never got a value of its call"

    def around(self, function: FunctionType, run: Callable[..., Any]) -> Callable[..., Any]:
        runs = self._runs
        return run if runs is None else runs.around(function, run)

    def was_a_habit(self, found: Found[Scenario, LoopRun], is_final: bool) -> bool:
        """Judges the run again, by what is known of the app now.

        In the end, the words that were learnt since it was shrunk don't count. By then its values are so plain that any
        error message may hold them.
        """
        backstage = found.run.backstage
        backstage.habits = replace(self._habits, own_words=backstage.habits.own_words) if is_final else self._habits
        return all(finding.rule != found.bug.identity for finding in found.run.block.findings())

    def has_passed(self, scenario: Scenario) -> bool:
        return repr(scenario) in self._passed

    async def run_trial(self, scenario: Scenario, run_code: RunCode) -> Trial[Scenario, LoopRun]:
        __tracebackhide__ = True
        run = await self._play(scenario, run_code)
        if run.unjudged is not None and not isinstance(run.app, Refused):
            return Trial(scenario, run, None)
        if isinstance(run.app, Overran) and run.director.is_endless and len(run.steps) > MOST_UNSCRIPTED:
            return Trial(scenario, run, _slow_runaway_bug(run.app, len(run.steps)))
        if isinstance(run.app, Overran | Refused):
            return Trial(scenario, run, _explained(guard_bug(run.app, _TIMEOUT_ADVICE), run))
        if is_discarded(run.app):
            return Trial(scenario, run, None, was_discarded=True)

        bug = self._judge(run)
        invariant = self.invariant
        messages = run.backstage.messages
        has_a_result = not messages or messages[-1].error is None
        ran_its_course = bug is None or bug.identity in ON_HANDLERS
        if ran_its_course and invariant is not None and isinstance(run.app, Returned) and has_a_result:
            result = run.app.value
            run.invariant = await run_code(lambda: invariant(run.block.history(), result))
            if is_discarded(run.invariant):
                return Trial(scenario, run, None, was_discarded=True)
            broken = invariant_bug(run.invariant, _TIMEOUT_ADVICE)
            bug = broken if bug is None else replace(bug, hides=broken)

        if bug is None:
            self._passed.add(repr(scenario))
            self._learn_habits(run)
            return Trial(scenario, run, None)
        self._suspects_a_handler |= bug.identity in ON_HANDLERS
        return Trial(scenario, run, _explained(bug, run))

    def _learn_habits(self, run: LoopRun) -> None:
        if not (run.backstage.runs.count or run.backstage.messages or self._suspects_a_handler):
            return
        history = run.block.relay.evidence().history
        self._habits = with_habits_in(history, self._habits)
        for each in history.observed.runs:
            self._was_tied[each.handler] = self._was_tied.get(each.handler) or bool(
                history.attribution.calls_of.get(each)
            )
        if self._suspects_a_handler:  # This is dear, and only the trials that shrink such a bug need it.
            self._habits = with_words_in(history, self._habits)

    def _new_director(self) -> FuzzDirector:
        return FuzzDirector(self.answer, exclude=self.discovery.exclude, final=self._final_tools)

    def _new_block(
        self, director: FuzzDirector, pace: Pace, deadlines: HiddenDeadlines | None = None, *, serve: bool = False
    ) -> Block:
        options = Options(allow=self.allow, deny=self.deny, serve=serve)
        options.policy = policy = options.policy.denying(FAIL_IN_FUZZERS)
        log = Log(options.redactor)
        backstage = Backstage(director, log, self.handlers, self._habits)
        # Other HTTP is for the guard to judge, since `effects` may permit it.
        source = _StoppingSource(log, policy, director, self.discovery.toolbox, backstage, pace, only_api=True)
        source.deadlines = deadlines
        return Block(source, log, options, backstage)

    async def _play(self, scenario: Scenario, run_code: RunCode) -> LoopRun:
        __tracebackhide__ = True
        director = self._new_director()
        may_get_stuck = any(map(is_stuck, scenario.all_moves))
        witness = Witness(lambda: len(block.log.passages))
        pace = Pace(witness.has_awaited)
        deadlines = HiddenDeadlines() if may_get_stuck else None
        block: Block = self._new_block(director, pace, deadlines)
        backstage = block.backstage
        assert backstage is not None
        waits = RetryWaits(witness)
        jobs = Jobs()
        director.listeners += [waits.note_step, jobs.note_step]
        backstage.handler_faults.on_error = waits.note_handler_error
        with (
            heeding_ctrl_c(),
            waits.active(),
            witness.active(),
            block.active(),
            pace.active(block.relay, moves_clocks=may_get_stuck or bool(scenario.pause)),
            deadlines.watching() if deadlines else nullcontext(),
            handing_down,
            self._noting_runs(backstage.runs) if self.handlers.definitions else nullcontext(),
        ):
            outcome = await self._drive(scenario, director, backstage, pace, run_code)
        unjudged = deadlines.reason if deadlines else None
        return LoopRun(block, director, backstage, outcome, witness, jobs, unjudged=unjudged)

    @contextmanager
    def _noting_runs(self, runs: RunLog) -> Iterator[None]:
        self._runs = runs
        try:
            yield
        finally:
            self._runs = None

    async def _drive(
        self, scenario: Scenario, director: Director, backstage: Backstage, pace: Pace, run_code: RunCode
    ) -> Outcome:
        __tracebackhide__ = True
        director.cue(scenario.cues)
        app = self.app
        if any(interrupts(move) or breaks_a_handler(move) for move in scenario.all_moves):
            app = partial(say, backstage, app, None, self.raises)
        outcome = await run_code(app)
        self.sends_async |= outcome.awaited
        return outcome

    def _may_end_with(self, error: BaseException, run: LoopRun) -> bool:
        return may_end_with(error, self.raises, run.director.steps) or run.backstage.lets_off(error)

    def _judge(self, run: LoopRun) -> Bug | None:
        """The block's verdict says who is to blame, as it will in the regression test. This only words it."""
        __tracebackhide__ = True
        error = run.app.error if isinstance(run.app, Raised) else None
        may_raise = error is not None and self._may_end_with(error, run)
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
                run.library_line = library_line_of(error)
                return _crash_bug(error, run.backstage.observed())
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
            if self.discovery.is_served and self._outer_block:
                cause, advice = self._outer_block.why_no_request()
                summary += f". {cause}"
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
    sightings = [each for each in run.witness.sightings() if not leads_to_an_injection(each.error, run.backstage)]
    run.swallowed = crash_behind(bug, sightings, run.director.steps, len(run.block.log.passages))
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
    return Bug(
        BugKind.RULE,
        f"broke the rule {first.rule}",
        cause=violation,
        identity=first.rule,
        took_long=ran_away,
        may_be_a_habit=first.rule in ON_HANDLERS + ON_MESSAGES,
    )


def _slow_runaway_bug(outcome: Overran, requests: int) -> Bug:
    """Each request may be slower than the last, so time can run out before the rule's count is reached."""
    summary = f"is a runaway-loop: it had made {requests} requests and not stopped after {outcome.seconds:g} s"
    advice = "cap the rounds. If it has a cap that is higher than this, raise timeout=."
    return Bug(BugKind.RULE, summary, advice, identity="runaway-loop", took_long=True)


def _refusal_bug(block: Block) -> Bug:
    __tracebackhide__ = True
    refusal = block.log.refusal
    assert refusal is not None
    if type(refusal) is not block.relay.source.refusal_type:
        raise refusal  # It comes from `answer`, or from a schema that we can't serve, so the app is not at fault.
    return Bug(BugKind.REFUSED_REQUEST, f"was stopped: {refusal}", took_long=block.relay.has_stalled)


def _crash_bug(error: BaseException, observed: Observed) -> Bug:
    advice = f"handle it, or if the app may end this way, pass raises={class_name(type(error))}."
    if observed.faults and observed.faults[-1].message < len(observed.messages):
        advice = f"no fault hit message {len(observed.messages)}, so it must work. Clean up after the one that failed."
    identity = origin(error)
    return Bug(BugKind.CRASH, f"raised {headline(error)}", advice, trimmed(error, to_user=True), identity)
