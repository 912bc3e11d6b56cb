"""The grounded arguments that `fuzz_handler` tries."""

import json
from collections.abc import Iterator
from contextlib import suppress

from callsheet._fuzz.grounding.attempts import Observation, Target
from callsheet._fuzz.grounding.pace import Pace
from callsheet._fuzz.handler.trial import HandlerRun
from callsheet._fuzz.sources import Listed
from callsheet._fuzz.survey import Survey
from callsheet._fuzz.trials import Trial
from callsheet._guard.runner import Returned
from callsheet._json import JsonObject, clone, fingerprint
from callsheet._watching.peeking import as_scalar, fields_of, is_record

_CHEAPNESS = 10
"""A handler's run is about this many times cheaper than a loop's."""
_LONGEST_OUTPUT = 100_000


class GroundedArguments(Listed[JsonObject, HandlerRun]):
    def __init__(self, survey: Survey, target: Target) -> None:
        super().__init__(self._arguments())
        self._survey = survey
        self._target = target
        self._first = survey.add_target(target)
        self._tried: set[str] = set()

    def learn(self, trial: Trial[JsonObject, HandlerRun]) -> None:
        self._tried.add(fingerprint(trial.example))
        if not trial.run.was_entered:
            return
        self._survey.tally.tools[self._target.name].calls += 1
        output = None
        if isinstance(trial.run.handler, Returned):
            output = _text_of(trial.run.handler.value)
        self._survey.learn([Observation(self._target, trial.example, output, list(trial.visits))])

    def _arguments(self) -> Iterator[JsonObject]:
        __tracebackhide__ = True
        survey = self._survey
        pace = Pace(survey.explorer, survey.budget, survey.tally, cheapness=_CHEAPNESS)
        attempts = [self._first]
        while attempts and pace.allows_a_run():
            if fingerprint(attempts[0].arguments) not in self._tried:
                yield clone(attempts[0].arguments)
            attempts = list(pace.attempts([self._target], survey.random, 1))


def _text_of(result: object) -> str:
    """What a model would see of a result, as near as the search needs."""
    if isinstance(result, str):
        return result[:_LONGEST_OUTPUT]
    with suppress(TypeError, ValueError, RecursionError):
        return json.dumps(result, default=_plain, skipkeys=True)[:_LONGEST_OUTPUT]
    return ""


def _plain(value: object) -> object:
    return fields_of(value) if is_record(type(value)) else as_scalar(value)
