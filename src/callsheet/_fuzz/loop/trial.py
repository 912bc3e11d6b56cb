"""What it means for a loop to survive one script."""

import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from openai import APIError

from callsheet._blocks.block import Block, Options
from callsheet._blocks.simulation import simulated_block
from callsheet._errors import FuzzFailure, LoopViolation
from callsheet._finding import Finding
from callsheet._fuzz.loop import report
from callsheet._fuzz.loop.discovery import Exploration
from callsheet._fuzz.plan import Call, Fault, Found, Plan, example_count
from callsheet._fuzz.profile import key_for
from callsheet._fuzz.snippets import class_name, headline
from callsheet._guard.frames import origin
from callsheet._guard.runner import Outcome
from callsheet._history import History
from callsheet._relay.verdict import Blame
from callsheet._rules import Policy
from callsheet._settings import as_list
from callsheet._simulator.director import Answerer, FuzzDirector
from callsheet._simulator.script import Failure, Move, script_of
from callsheet._tracebacks import trimmed
from callsheet._wire.endpoints import is_turn

LoopInvariant = Callable[[History, Any], object]


class _Attempt(NamedTuple):
    block: Block
    director: FuzzDirector


@dataclass
class LoopTrial:
    app: Callable[[], Any]
    exploration: Exploration
    answer: Answerer | None
    raises: tuple[type[BaseException], ...]
    invariant: LoopInvariant | None
    allow: Iterable[str]
    deny: Iterable[str]
    in_async_test: bool
    _failed: dict[str, tuple[_Attempt, bool]] = field(default_factory=dict)
    """The last run of each script that failed, and whether the app had to be awaited."""
    _passed: set[str] = field(default_factory=set)
    _advice: dict[tuple[str, str | None], Finding] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not callable(self.app):
            raise TypeError(
                f"app must be callable, as in fuzz_loop(lambda: ask('Hi')), not a {type(self.app).__name__}"
            )
        self.allow, self.deny = as_list(self.allow), as_list(self.deny)
        self._final = {tool for rule, tool in Policy.of(self.allow).allow if tool and rule == "unanswered-call"}
        self._idle = self._block([])

    def _block(self, moves: list[Move]) -> _Attempt:
        director = FuzzDirector(moves, self.answer, self.exploration.exclude, self._final)
        options = Options(allow=self.allow, deny=self.deny)
        # Other HTTP is for the guard to judge, since `effects` may permit it.
        return _Attempt(simulated_block(director, self.exploration.toolbox, options, only_api=True), director)

    def between_examples(self) -> AbstractContextManager[None]:
        """Keeps the patches on throughout, which is quicker, and lets no straggling thread reach the API."""
        return self._idle.block.active()

    def plan(self, effects: Iterable[str], timeout: float | None, max_examples: int | None) -> Plan[list[Move]]:
        return Plan(
            key=key_for(self.app, self.invariant),
            fixed=self.exploration.dangerous(),
            strategy=self.exploration.strategy(),
            trial=self._try,
            simpler=self.exploration.simpler,
            effects=effects,
            timeout=timeout,
            max_examples=example_count(max_examples),
        )

    async def _try(self, moves: list[Move], call: Call) -> Fault | None:
        __tracebackhide__ = True
        attempt, key = self._block(moves), repr(moves)
        block = attempt.block
        earlier = self._failed.get(key)
        self._failed[key] = attempt, False  # A timeout or an effect leaves from inside `call`.
        with block.active():
            outcome = await call(self.app)
        self._failed[key] = attempt, outcome.awaited
        fault = self._judge(attempt, outcome) or await self._broken_invariant(block, outcome, call)
        if fault is None:
            self._passed.add(key)
            del self._failed[key]
            self._failed |= {key: earlier} if earlier else {}
        return fault

    def _judge(self, attempt: _Attempt, outcome: Outcome) -> Fault | None:
        __tracebackhide__ = True
        block, error, steps = attempt.block, outcome.error, attempt.director.steps
        self.exploration.learn(steps, returned=error is None)
        server_failed = any(isinstance(step.move, Failure) for step in steps)
        may_raise = error is not None and _is_only(error, (*self.raises, *(_client_errors() if server_failed else ())))
        verdict = block.verdict(error, may_raise=may_raise)
        for finding in verdict.advice:
            # An output that echoes one of our long arguments is no news.
            if finding.rule != "oversized-output" and (finding.rule, finding.tool) not in self._advice:
                [self._advice[finding.rule, finding.tool]] = block.printable_advice([finding])
        if verdict.blame is Blame.RULES:
            failing = block.printable(verdict.failing).findings
            violation = LoopViolation(f"{failing[0].rule}: {failing[0].headline}", failing)
            return Fault(("rule", failing[0].rule), "", cause=violation)
        if refusal := block.log.refusal:
            if type(refusal) is not block.relay.source.refusal_type:
                raise refusal
            return Fault("refused", f"was stopped: {refusal}")
        if verdict.blame is Blame.APP and error is not None:
            advice = f"handle it, or if the app may end this way, pass raises={class_name(type(error))}."
            return Fault(origin(error), f"raised {headline(error)}", advice, trimmed(error, to_user=True))
        if not any(is_turn(passage.sent) for passage in block.log.passages):
            advice = "pass a function that runs the loop. It must not use a mock transport, or a cached answer."
            return Fault("silent", "never called the Responses API, so there is nothing to fuzz", advice)
        if not self.exploration.stages:
            advice = (
                "check `tools`, `tool_choice` and exclude=. Only function and custom tools are called, and one with a "
                "Lark grammar needs values=. If a side request picks the path, reply to it with answer=."
            )
            return Fault(
                "no tools", "never offered a tool that the model could call, so there is nothing to fuzz", advice
            )
        return None

    async def _broken_invariant(self, block: Block, outcome: Outcome, call: Call) -> Fault | None:
        __tracebackhide__ = True
        invariant = self.invariant
        if invariant is None or outcome.error:
            return None
        verdict = await call(lambda: invariant(block.history(), outcome.value))
        if error := verdict.error:
            return Fault(("invariant", origin(error)), f"broke the invariant: {headline(error)}", "", error, verdict)
        if verdict.value is None or verdict.value:
            return None
        return Fault(("invariant", None), "broke the invariant, which returned a false value", "", None, verdict)

    def conclude(self, found: Found[list[Move]] | None) -> None:
        __tracebackhide__ = True
        self._idle.block.settings.on_advice(list(self._advice.values()))
        if not found:
            self.exploration.toolbox.check_names(self.exploration.exclude)
            return
        key = repr(found.example)
        (block, director), awaited = self._failed.get(key, (self._idle, False))
        script = script_of(self.exploration.as_played(director.steps, guided=director.knew_better))
        test = report.Test(
            script, self.app, self.answer, self.invariant, self.allow, self.deny, awaited, self.in_async_test
        )
        message = report.message(
            found.fault, block, director.steps, test, leaks=not found.repeats or key in self._passed
        )
        failure = FuzzFailure(message, script)
        try:
            self.exploration.toolbox.check_names(self.exploration.exclude)
        except ValueError as typo:
            failure.add_note(f"Also, unless the search stopped short of that tool: {typo}")
        raise failure from found.fault.cause


def _client_errors() -> list[type[BaseException]]:
    """Older SDKs let the HTTP library's own error through when a stream is cut."""
    return [APIError, *(library.TransportError for library in filter(None, map(sys.modules.get, ("httpx", "httpx2"))))]


def _is_only(error: BaseException, kinds: tuple[type[BaseException], ...]) -> bool:
    """Whether it is of these kinds, or is a task group's bundle of nothing else."""
    return isinstance(error, kinds) or (isinstance(error, BaseExceptionGroup) and error.split(kinds)[1] is None)
