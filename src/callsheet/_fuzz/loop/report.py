"""The `FuzzFailure` of a loop, whose message ends in a test to paste."""

from collections.abc import Iterator, Sequence

from callsheet._errors import FuzzFailure, LoopViolation
from callsheet._fuzz.loop.regression import regression_test, script_as_played
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.swallowed import describe_crash
from callsheet._fuzz.loop.trial import FuzzedLoop, LoopRun
from callsheet._fuzz.loop.usual_fixes import faults_in_words, usual_fix
from callsheet._fuzz.trials import Bug, BugKind, Found
from callsheet._report.findings import describe
from callsheet._report.transcript import short_transcript
from callsheet._simulator.director import Step
from callsheet._simulator.failures import Failure
from callsheet._simulator.script import Script, calls_in, parts_of, script_of
from callsheet._text import plain

_STATE_LEAKS = [
    "state leaks between examples: one script both failed and passed",
    "  Fix: have the function that you fuzz start afresh, with a new history and no cached answer.",
    "  A race between the app's threads can look the same.",
    "  The failure was:",
]


def failure(fuzzed: FuzzedLoop, found: Found[Scenario, LoopRun], *, in_async_test: bool) -> FuzzFailure:
    bug = found.bug
    run = found.run
    script = script_of(found.example.cues) if found.example.orders else script_as_played(run.director)

    lines = []
    # A script may have passed before its handlers were watched.
    may_have_passed = bug.may_be_a_habit or found.example.is_left_to_luck
    if not found.repeats or (fuzzed.has_passed(found.example) and not may_have_passed):
        lines += _STATE_LEAKS
    headline, *details = _what_happened(bug, run)
    lines += [headline, *_causes(run), *details]

    hint = usual_fix(bug.identity, run.backstage.observed()) or _hint(bug, run.backstage.steps_by_message()[-1], script)
    if hint is not None:
        lines += ["", hint]

    if found.example.pause:
        lines += ["", "The app turns messages away after a failure, so an hour passed before its next message."]

    if bug.kind not in (BugKind.NO_REQUEST, BugKind.NO_TOOLS) and not run.is_on_another_api:
        lines += ["", _heading_of_test(bug)]
        for line in regression_test(fuzzed, found, script, in_async_test=in_async_test):
            lines.append(f"    {line}".rstrip())
    return FuzzFailure(run.block.log.redactor.text("\n".join(lines)), script)


def _what_happened(bug: Bug, run: LoopRun) -> list[str]:
    history = run.block.printable().history
    if isinstance(bug.cause, LoopViolation):
        return describe(bug.cause.findings, history).split("\n")
    lines = [plain(line) for line in f"the app {bug.summary}".split("\n")]
    if bug.advice:
        lines.append(f"  Fix: {bug.advice}")
    story = short_transcript(history)
    if story:
        lines += ["", story]
    return lines


def _causes(run: LoopRun) -> Iterator[str]:
    if faults := faults_in_words(run.backstage.observed()):
        yield f"  Before that: {faults}."
    if run.library_line is not None:
        yield f"  Raised in: {plain(run.library_line)}"
    if run.swallowed is not None:
        yield f"  Likely cause: {plain(describe_crash(run.swallowed))}"


def _hint(bug: Bug, steps: Sequence[Step], script: Script) -> str | None:
    """A way in which the app may be sound, and the fuzzer in need of telling."""
    left_a_call_open = bug.kind is BugKind.RULE and bug.identity == "unanswered-call"
    if left_a_call_open and len(steps) > 1 and calls_in(steps[-1].move):
        return f"If the app stopped at its own cap on rounds, pass max_rounds={len(steps) - 1}."
    if bug.kind is BugKind.CRASH and steps and isinstance(steps[-1].move, Failure):
        return "If the app means to give up when the server fails, raise its own error `from` the API's."
    if bug.kind is BugKind.CRASH and any(map(_has_commentary_on_json, steps)):
        return (
            "A model with phases may send commentary before its answer, and `output_text` joins the two. Parse only "
            'the message whose phase is "final_answer".'
        )
    asked_for_json = any(step.offer.wants_json for step in steps)
    if asked_for_json and not script and bug.cause is not None:
        return "The model's JSON answer was a plain default. If the app needs a particular one, give it with answer=."
    return None


def _has_commentary_on_json(step: Step) -> bool:
    messages = [part for part in parts_of(step.move) if isinstance(part, str)]
    return step.offer.wants_json and len(messages) > 1 and not calls_in(step.move)


def _heading_of_test(bug: Bug) -> str:
    if bug.kind is BugKind.EFFECT:
        return "As a test, in which the effect is not refused and really happens:"
    return "As a test:"
