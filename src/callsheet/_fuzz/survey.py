"""What each fuzzer does around its trials: watch the handlers, learn from each call, and say what was reached."""

from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from random import Random
from types import FunctionType
from typing import Any

from callsheet import _settings
from callsheet._errors import FuzzFailure
from callsheet._fuzz.budget import Budget
from callsheet._fuzz.crash_places import placed_in_a_handler
from callsheet._fuzz.grounding.attempts import Attempt, Observation, Target
from callsheet._fuzz.grounding.explorer import Explorer
from callsheet._fuzz.profile import ENDLESS, forget_seed, seed_for, settings_for
from callsheet._fuzz.progress import Progress
from callsheet._fuzz.reach.gaps import Gaps
from callsheet._fuzz.reach.result import Reach
from callsheet._fuzz.reach.tally import Tally
from callsheet._fuzz.recordings import Recordings, recorded_calls
from callsheet._fuzz.snippets import new_redactor
from callsheet._fuzz.tracing.lookout import Lookout
from callsheet._fuzz.tracing.watcher import Watcher
from callsheet._fuzz.trials import Example, Record, RunCode, Trial
from callsheet._guard.permissions import Permissions
from callsheet._schema.unwrapping import function_beneath
from callsheet._text import counted, listed, plain
from callsheet._tracebacks import owner_of
from callsheet._watching.stand_ins import original

RunTrial = Callable[[Example, RunCode], Coroutine[Any, Any, Trial[Example, Record]]]
MustReach = Callable[..., Any] | Iterable[Callable[..., Any]]

_ALL_LISTED = 1000
_SUMMARY_LISTED = 3


class Survey:
    def __init__(
        self,
        key: str,
        *,
        is_loop: bool,
        budget: Budget,
        effects: Iterable[str],
        recordings: Recordings | None,
        must_reach: MustReach,
        is_served: bool = False,
    ) -> None:
        """`key` tells this fuzzer from others in Hypothesis's database. An app that `is_served` is beyond the guard."""
        __tracebackhide__ = True
        self.budget = budget
        self.profile = settings_for(key, budget.examples if budget.seconds is None else ENDLESS)
        self.permissions = Permissions(effects)
        is_harmless = self.permissions.are_harmless and not is_served
        self.watcher = Watcher(reads_values=is_harmless)
        self.explorer = Explorer(effects_are_harmless=is_harmless)
        self._limits = [] if is_harmless else [_limit_on_values(is_loop=is_loop, is_served=is_served)]
        self.tally = Tally()
        self.remarks: list[str] = []
        """What was left out, besides tools and lines."""
        self.lookout: Lookout | None = None
        """If it is set, the next trial is a probe."""
        self._is_loop = is_loop
        self._must_reach = _checked_functions(must_reach)
        self._progress = Progress(budget)
        for call in recorded_calls(recordings, self.remarks):
            arguments = call.arguments
            self.explorer.add_recorded(call.name, arguments if isinstance(arguments, dict) else {"input": arguments})

    @cached_property
    def random(self) -> Random:
        return Random(seed_for(self.profile))

    @contextmanager
    def active(self) -> Iterator[None]:
        with self.watcher.active():
            self.watcher.stand_ins.watch_functions(self._must_reach)
            try:
                yield
            finally:
                self._progress.wipe()

    def watch_handler(self, tool: str, function: FunctionType) -> None:
        """A function of Python's own is left alone, since we may be running it too."""
        module = str(function.__globals__.get("__name__"))
        if owner_of(module, original(function.__code__).co_filename) in ("user", "library"):
            self.watcher.adopt_package(module)
            self.watcher.stand_ins.watch_functions([function])
            self.tally.tools[tool].entries.add(self.watcher.own_code(function.__code__))

    def add_target(self, target: Target) -> Attempt:
        """Gives its first attempt."""
        attempt = self.explorer.add_target(target)
        tool = self.tally.tools[target.name]
        tool.arguments = self.explorer.open_arguments(target)
        tool.steered = set(target.generator.steered)
        return attempt

    def watched(self, run_trial: RunTrial[Example, Record]) -> RunTrial[Example, Record]:
        """`run_trial`, whose trials also hold their visits."""

        async def run_watched(example: Example, run_code: RunCode) -> Trial[Example, Record]:
            __tracebackhide__ = True
            lookout, self.lookout = self.lookout, None
            with nullcontext() if lookout is None else lookout.looking():
                trial = await run_trial(example, run_code)
            visits = self.watcher.take_visits()
            self.tally.runs += 1
            self.tally.discarded_runs += trial.was_discarded
            self._progress.show(counted(self.tally.runs, "run"))
            if trial.bug is not None:
                trial = replace(trial, bug=placed_in_a_handler(trial.bug, visits))
            return replace(trial, visits=visits)

        return run_watched

    def learn(self, observations: Sequence[Observation]) -> None:
        for observation in observations:
            self.tally.add(observation)
        self.explorer.learn(observations)

    def hidden_errors(self) -> list[str]:
        """The user must hear of these even if the search found another bug."""
        return list(map(plain, Gaps(self.tally, new_redactor().text, is_loop=self._is_loop).hidden_errors()))

    def conclude(self) -> Reach:
        """For a search that found no bug. Raises `FuzzFailure` if it tested nothing, or missed any of `must_reach`."""
        __tracebackhide__ = True
        forget_seed(self.profile)
        if self.tally.discarded_runs == self.tally.runs:
            raise FuzzFailure(
                f"assume() turned down all {counted(self.tally.runs, 'example')}, so nothing was tested\n"
                "  Fix: loosen the condition, or pass values= with arguments that meet it."
            )
        redact = new_redactor().text
        gaps = Gaps(self.tally, redact, is_loop=self._is_loop)
        remarks = [plain(redact(remark)) for remark in dict.fromkeys(self.remarks)]
        limits = self._limits

        calls = {name: tool.calls for name, tool in self.tally.tools.items()}
        sentences = gaps.sentences(_ALL_LISTED) + remarks
        heading = f"{counted(self.tally.runs, 'run')} made {counted(sum(calls.values()), 'call')}, and "
        if sentences:
            heading += "left something out:"
        else:
            heading += "reached every line."
        report = "\n".join([heading, *(f"  {plain(sentence)}" for sentence in sentences + limits)])

        unreached = [function.__qualname__ for function in self._must_reach if not self.watcher.has_run(function)]
        if unreached:
            raise FuzzFailure(f"must_reach: {plain(listed(unreached))} never ran\n{report}")
        if sentences:
            _settings.current().on_gaps(gaps.sentences(_SUMMARY_LISTED) + remarks + limits)
        return Reach(self.tally.runs, calls, gaps.missed(), report)


def _limit_on_values(*, is_loop: bool, is_served: bool) -> str:
    if not is_loop:
        return "effects are permitted, so no real values were tried"
    why = "no handler in another process is watched or guarded" if is_served else "effects are permitted"
    return f"{why}, so real values came only from the user's messages"


def _checked_functions(must_reach: MustReach) -> list[FunctionType]:
    __tracebackhide__ = True
    members: Iterable[object] = [must_reach]
    if isinstance(must_reach, Iterable) and not isinstance(must_reach, str):
        members = must_reach
    functions = []
    for member in members:
        function = function_beneath(member)
        if function is None:
            raise TypeError(f"must_reach takes functions that are written in Python, not {member!r:.80}")
        functions.append(function)
    return functions
