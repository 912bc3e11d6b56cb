"""What it means for a loop to survive one scenario."""

import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from openai import APIError

from callsheet._blocks.block import Block, Options
from callsheet._blocks.simulation import simulated_block
from callsheet._errors import LoopViolation
from callsheet._finding import Finding
from callsheet._fuzz.loop.discovery import Discovery
from callsheet._fuzz.loop.scenario import Handlers, Question, Scenario
from callsheet._fuzz.snippets import class_name, headline
from callsheet._fuzz.trials import Bug, BugKind, RunCode, Trial, guard_bug, invariant_bug, is_discarded
from callsheet._guard.frames import origin
from callsheet._guard.runner import Outcome, Overran, Raised, Refused, Returned
from callsheet._history import History
from callsheet._relay.verdict import Blame
from callsheet._rules import Policy
from callsheet._settings import as_list
from callsheet._simulator.director import Answerer, FuzzDirector
from callsheet._simulator.script import Failure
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
    invariant: Outcome | None = None
    """None if it did not run."""

    @property
    def ran_to_its_end(self) -> bool:
        """False if we stopped the app, or if it turned the example down. Such a run can't be judged."""
        return isinstance(self.app, Returned | Raised) and not is_discarded(self.app)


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
        self._final_tools = _final_tools(Policy.of(self.allow))
        self._passed: set[str] = set()
        self._advice: dict[tuple[str, str | None], Finding] = {}

    def between_trials(self) -> AbstractContextManager[None]:
        """Keeps the patches on throughout, which is quicker, and lets no straggling thread reach the API."""
        return self._new_block(self._new_director()).active()

    def advice(self) -> list[Finding]:
        """From all the trials so far, one finding for each rule and tool."""
        return list(self._advice.values())

    def has_passed(self, scenario: Scenario) -> bool:
        return repr(scenario) in self._passed

    async def run_trial(self, scenario: Scenario, run_code: RunCode) -> Trial[Scenario, LoopRun]:
        __tracebackhide__ = True
        run = await self._play(scenario, run_code)
        if isinstance(run.app, Overran | Refused):
            return Trial(scenario, run, guard_bug(run.app, _TIMEOUT_ADVICE))
        if is_discarded(run.app):
            return Trial(scenario, run, None)

        bug = self._judge(run)
        invariant = self.invariant
        if bug is None and invariant is not None and isinstance(run.app, Returned):
            result = run.app.value
            run.invariant = await run_code(lambda: invariant(run.block.history(), result))
            if is_discarded(run.invariant):
                return Trial(scenario, run, None)
            bug = invariant_bug(run.invariant, _TIMEOUT_ADVICE)

        if bug is None:
            self._passed.add(repr(scenario))
        return Trial(scenario, run, bug)

    def _new_director(self) -> FuzzDirector:
        return FuzzDirector(self.answer, exclude=self.discovery.exclude, final=self._final_tools)

    def _new_block(self, director: FuzzDirector) -> Block:
        options = Options(allow=self.allow, deny=self.deny)
        # Other HTTP is for the guard to judge, since `effects` may permit it.
        return simulated_block(director, self.discovery.toolbox, options, only_api=True)

    async def _play(self, scenario: Scenario, run_code: RunCode) -> LoopRun:
        """Asks the questions in one block, until the app fails to return from one."""
        __tracebackhide__ = True
        director = self._new_director()
        block = self._new_block(director)
        with block.active():
            for question in scenario.questions():
                outcome = await self._ask(question, director, run_code)
                if not isinstance(outcome, Returned):
                    break
        return LoopRun(block, director, outcome)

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
        verdict = run.block.verdict(error, may_raise=self._may_raise(error, run.director))
        self._keep_advice(run.block, verdict.advice)
        match verdict.blame:
            case Blame.RULES:
                return _rule_bug(run.block, verdict.failing)
            case Blame.REFUSAL:
                return _refusal_bug(run.block)
            case Blame.APP:
                assert error is not None
                return _crash_bug(error)
            case Blame.NOBODY:
                return self._nothing_to_fuzz(run)

    def _may_raise(self, error: BaseException | None, director: FuzzDirector) -> bool:
        if error is None:
            return False
        permitted = self._raises
        server_failed = any(isinstance(step.move, Failure) for step in director.steps)
        if server_failed:
            permitted += _client_errors()
        return _is_only(error, permitted)

    def _keep_advice(self, block: Block, advice: list[Finding]) -> None:
        for finding in advice:
            if finding.rule == "oversized-output":
                continue  # The output may only echo one of our own long arguments.
            key = (finding.rule, finding.tool)
            if key not in self._advice:
                self._advice[key] = block.printable_advice([finding])[0]

    def _nothing_to_fuzz(self, run: LoopRun) -> Bug | None:
        """A run that tested no loop must not pass."""
        if not any(is_turn(passage.sent) for passage in run.block.log.passages):
            advice = "pass a function that runs the loop. It must not use a mock transport, or a cached answer."
            return Bug(BugKind.NO_REQUEST, "never called the Responses API, so there is nothing to fuzz", advice)
        if not self.discovery.stages and not self.discovery.finds_tools_in(run.director.steps):
            summary = "never offered a tool that the model could call, so there is nothing to fuzz"
            advice = (
                "check `tools`, `tool_choice` and exclude=. Only function and custom tools are called, and one with a "
                "Lark grammar needs values=. If a side request picks the path, reply to it with answer=."
            )
            return Bug(BugKind.NO_TOOLS, summary, advice)
        return None


def _final_tools(policy: Policy) -> set[str]:
    """The tools at which the app means to stop, which the user marks with `allow=["unanswered-call:tool"]`."""
    return {tool for rule, tool in policy.allow if tool and rule == "unanswered-call"}


def _rule_bug(block: Block, failing: list[Finding]) -> Bug:
    findings = block.printable(failing).findings
    first = findings[0]
    violation = LoopViolation(f"{first.rule}: {first.headline}", findings)
    return Bug(BugKind.RULE, f"broke the rule {first.rule}", cause=violation, identity=first.rule)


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


def _client_errors() -> tuple[type[BaseException], ...]:
    errors: list[type[BaseException]] = [APIError]
    # Older SDKs let the HTTP library's own error through when a stream is cut.
    for name in ("httpx", "httpx2"):
        library = sys.modules.get(name)
        if library is not None:
            errors.append(library.TransportError)
    return tuple(errors)


def _is_only(error: BaseException, kinds: tuple[type[BaseException], ...]) -> bool:
    """Whether it is of these kinds, or is a task group's bundle of nothing else."""
    if isinstance(error, kinds):
        return True
    if isinstance(error, BaseExceptionGroup):
        _, others = error.split(kinds)
        return others is None
    return False
