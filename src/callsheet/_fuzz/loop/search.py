"""One search of a loop or of a conversation, from its first trial to its report."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from hypothesis.strategies import SearchStrategy

from callsheet import _settings
from callsheet._fuzz.drivers import asearch, search
from callsheet._fuzz.engine import Plan
from callsheet._fuzz.failures import with_others
from callsheet._fuzz.loop import report
from callsheet._fuzz.loop.confirming import confirm_despite_races
from callsheet._fuzz.loop.deciding import keeps_its_race_decided
from callsheet._fuzz.loop.excuses import Excuses
from callsheet._fuzz.loop.orders import tries_of
from callsheet._fuzz.loop.renumbering import renumbered
from callsheet._fuzz.loop.rivals import Rivals
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.shrinking import simpler_scenarios
from callsheet._fuzz.loop.sources import ChosenScenarios, drawn_scenarios
from callsheet._fuzz.loop.trial import FuzzedLoop, LoopRun
from callsheet._fuzz.loop.variations import Variations
from callsheet._fuzz.options import checked_timeout
from callsheet._fuzz.reach.result import Reach
from callsheet._fuzz.sources import Drawn
from callsheet._fuzz.survey import RunTrial, Survey
from callsheet._fuzz.trials import Found, RunCode, Trial
from callsheet._guard.runner import NeedsAwaiting
from callsheet._schema.limits import ShortRefusals

_TIMEOUTS_FOR_A_LONG_RUN = 10


class LoopSearch:
    async_twin = "afuzz_loop"

    def __init__(self, fuzzed: FuzzedLoop, survey: Survey, timeout: float | None) -> None:
        self._fuzzed = fuzzed
        self.survey = survey
        self._timeout = checked_timeout(timeout)
        self.variations = Variations(fuzzed.discovery)
        survey.watcher.around = fuzzed.around

    def run(self) -> Reach:
        __tracebackhide__ = True
        try:
            with self._active():
                found = search(self._plan())
        except NeedsAwaiting:
            raise TypeError(f"An event loop is already running, so use `await {self.async_twin}(...)` here.") from None
        return self._conclude(found, in_async_test=False)

    async def arun(self) -> Reach:
        __tracebackhide__ = True
        with self._active():
            found = await asearch(self._plan())
        return self._conclude(found, in_async_test=True)

    def _chosen(self) -> ChosenScenarios:
        return ChosenScenarios(self._fuzzed, self.variations, self.survey)

    def _drawn(self) -> SearchStrategy[Scenario]:
        return drawn_scenarios(self._fuzzed.discovery, self.variations)

    def _simpler(self, scenario: Scenario, cautious: bool) -> Iterator[Scenario]:
        return simpler_scenarios(
            self._fuzzed.discovery,
            scenario,
            cautious,
            lasting_values=self.survey.explorer.origins.lasting_values,
            simpler_answers=self.variations.simpler_answers,
        )

    def _watched_trials(self) -> RunTrial[Scenario, LoopRun]:
        return self.survey.watched(self._fuzzed.run_trial)

    @contextmanager
    def _active(self) -> Iterator[None]:
        __tracebackhide__ = True
        with ShortRefusals(), self._fuzzed.between_trials(), self.survey.active():
            yield

    def _plan(self) -> Plan[Scenario, LoopRun]:
        survey = self.survey
        run_watched = self._watched_trials()
        excuses = Excuses(survey.remarks, self._fuzzed.discovery.max_rounds)
        rivals = Rivals()

        async def run_trial(scenario: Scenario, run_code: RunCode) -> Trial[Scenario, LoopRun]:
            __tracebackhide__ = True
            trial = await run_watched(scenario, run_code)
            rivals.learn(trial.run)
            return excuses.applied_to(trial)

        return Plan(
            sources=[self._chosen(), Drawn(self._drawn(), survey.profile, survey.budget)],
            run_trial=run_trial,
            simpler=lambda scenario, cautious: filter(keeps_its_race_decided, self._simpler(scenario, cautious)),
            confirm=partial(confirm_despite_races, rivals=rivals),
            tries_of=lambda scenario, run: tries_of(renumbered(scenario, run), run),
            stops_at_a_bug=self._fuzzed.discovery.is_served,
            timeouts_for=_timeouts_for,
            profile=survey.profile,
            effects=survey.permissions,
            timeout=self._timeout,
            on_cap=excuses.remark_on_cap,
            was_a_habit=self._fuzzed.was_a_habit,
        )

    def _conclude(self, found: Found[Scenario, LoopRun] | None, *, in_async_test: bool) -> Reach:
        __tracebackhide__ = True
        fuzzed = self._fuzzed
        _settings.current().on_advice(fuzzed.advice())
        if found is None:
            fuzzed.check_names()
            self.survey.remarks += fuzzed.remarks_on_handlers(self.survey.tally.tools)
            return self.survey.conclude()
        report_on = partial(report.failure, fuzzed, in_async_test=in_async_test)
        failure = with_others(found, report_on, remarks=self.survey.hidden_errors())
        try:
            fuzzed.check_names()
        except ValueError as typo:
            failure.add_note(f"Also, unless the search stopped short of that tool: {typo}")
        raise failure from found.bug.cause


def _timeouts_for(scenario: Scenario) -> int:
    """An app's cap may lie some hundreds of requests away."""
    return _TIMEOUTS_FOR_A_LONG_RUN if scenario.tests_length or scenario.never_ends else 1
