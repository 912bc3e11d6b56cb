"""Lets off an app that only stopped on purpose, as at its own cap, or that met a value which we had to make up."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from callsheet._fuzz.loop.discovery import USUAL_CALLS, USUAL_ROUNDS, uses_a_round
from callsheet._fuzz.loop.observing import played_calls
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._fuzz.trials import Bug, BugKind, Trial
from callsheet._simulator.director import FINAL_ANSWER, Step
from callsheet._simulator.parts import Item
from callsheet._simulator.script import calls_in, is_endless, parts_of
from callsheet._simulator.tools import PlayableTool
from callsheet._text import brief

_WIDEST_ERROR = 160
_FIELDS_OF_OTHER_ITEMS = ("call_id", "status", "content", "output", "input", "name", "arguments")


class Excuses:
    def __init__(self, remarks: list[str], max_rounds: int | None) -> None:
        """It adds to `remarks` what it has let off that the user should hear of."""
        self._remarks = remarks
        self._max_rounds = max_rounds
        self._told: set[Hashable] = set()

    def applied_to(self, trial: Trial[Scenario, LoopRun]) -> Trial[Scenario, LoopRun]:
        """The trial without a bug that is let off, or with its bug marked if a shorter run must decide."""
        bug = trial.bug
        run = trial.run
        if run.unjudged is not None:
            self._remarks.append(f"a stuck response was not judged, since the app {run.unjudged}")
        for error, fault in run.backstage.let_off.items():
            if error not in self._told:
                self._told.add(error)
                self._remarks.append(f'under "{fault}", the framework gave up with {error}, which was taken as meant')
        if bug is None:
            return trial
        is_long = any(_is_long(steps, self._max_rounds) for steps in run.backstage.steps_by_message())
        if is_long and _could_be_a_stop(bug, run):
            if not trial.example.tests_length:
                return replace(trial, bug=replace(bug, may_be_a_cap=True))
            if bug.kind is BugKind.CRASH and not run.chose_to_raise:
                self.remark_on_cap(bug)
            return replace(trial, bug=None)

        if bug.kind is BugKind.CRASH and run.director.steps and self._lets_off_crash(bug, run):
            return replace(trial, bug=None)
        return trial

    def _lets_off_crash(self, bug: Bug, run: LoopRun) -> bool:
        last = run.director.steps[-1]
        if run.chose_to_raise and _has_a_safety_check(last):
            return True
        remark = _on_a_varied_answer(bug, run) or _on_a_made_up_mcp_call(bug, run)
        if remark is None:
            return False
        if bug.identity in self._told:
            return True
        # Beside another call, a new crash may be that handler's. Each tool has had a turn to itself by then.
        if last.scripted and not all(tool.kind.takes_any_name for tool in _tools_called_in(last)):
            return False
        self._told.add(bug.identity)
        self._remarks.append(remark)
        return True

    def remark_on_cap(self, bug: Bug) -> None:
        self._remarks.append(f"only in long runs, the app {bug.summary}, which was taken for its own cap")


def _is_long(steps: Sequence[Step], max_rounds: int | None) -> bool:
    """Whether a run asks more than every app must bear. The fault that tests for a cap is judged by `raises`."""
    scripted = [step for step in steps if step.scripted]
    if any(is_endless(step.move) for step in scripted):
        return False
    if any(len(calls_in(step.move)) > USUAL_CALLS for step in scripted):
        return True
    return sum(map(uses_a_round, scripted)) > (max_rounds or USUAL_ROUNDS)


def _could_be_a_stop(bug: Bug, run: LoopRun) -> bool:
    if bug.kind is BugKind.CRASH:
        return bug.place_in_handler is None
    if bug.kind is BugKind.RULE:
        return bug.identity == "unanswered-call"
    return bug.kind is BugKind.INVARIANT and any(call.output is None for call in played_calls(run))


def _has_a_safety_check(step: Step) -> bool:
    arguments = [call.arguments for call in calls_in(step.move) if not isinstance(call.arguments, str)]
    return any(each.get("pending_safety_checks") for each in arguments)


def _on_a_varied_answer(bug: Bug, run: LoopRun) -> str | None:
    """A guardrail may trip, and a model class may ask for more than its schema can say."""
    answer = _latest_varied_answer(run.director.steps)
    if answer is None or bug.place_in_handler is not None or not (run.chose_to_raise or _fails_validation(bug)):
        return None
    return f"after the answer {brief(answer)}, the app {brief(bug.summary, _WIDEST_ERROR)}, which was taken as meant"


def _on_a_made_up_mcp_call(bug: Bug, run: LoopRun) -> str | None:
    """An app may know its real server's tools, their arguments and their results, which we can only guess."""
    if not (_misses_a_value(bug) or _fails_validation(bug)) or not _shows_a_guess(run.director.steps):
        return None
    return (
        f"at an MCP call that was made up, the app {brief(bug.summary, _WIDEST_ERROR)}, which was let off. "
        "Name the server's tools in allowed_tools, and their arguments in values="
    )


def _fails_validation(bug: Bug) -> bool:
    """Pydantic, msgspec, marshmallow and jsonschema all give their error this name."""
    return type(bug.cause).__name__ == "ValidationError"


def _misses_a_value(bug: Bug) -> bool:
    """To miss an item's own field, or its type in a table, is to take it for another kind of item."""
    if not isinstance(bug.cause, KeyError):
        return False
    return not any(key in _FIELDS_OF_OTHER_ITEMS or str(key).startswith("mcp_") for key in bug.cause.args)


def _shows_a_guess(steps: Sequence[Step]) -> bool:
    """Whether the last response has an MCP tool's arguments or result. A result follows the approval by one turn."""
    last = steps[-1]
    if any(isinstance(part, Item) and part.item["type"].startswith("mcp_") for part in parts_of(last.move)):
        return True
    if any(tool.is_made_up for tool in _tools_called_in(last)):
        return True
    return any(tool.kind.takes_any_name for step in steps[-2:-1] for tool in _tools_called_in(step))


def _tools_called_in(step: Step) -> list[PlayableTool]:
    return [tool for tool in map(step.offer.tool_for, calls_in(step.move)) if tool is not None]


def _latest_varied_answer(steps: Sequence[Step]) -> str | None:
    """A structured answer other than the default, if the script has made no call since."""
    for step in reversed(steps):
        if step.scripted and calls_in(step.move):
            return None
        parts = parts_of(step.move)
        if step.scripted and step.offer.wants_json and len(parts) == 1 and isinstance(parts[0], str):
            if parts[0] != step.offer.conformed(FINAL_ANSWER):
                return parts[0]
    return None
