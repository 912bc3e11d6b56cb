"""Notices a script that was played only in part."""

from collections.abc import Callable

from callsheet._finding import Finding
from callsheet._rules.loop.endings import unplayed_script
from callsheet._rules.rule import Defect
from callsheet._simulator.director import Director
from callsheet._simulator.parts import Call, Picker
from callsheet._simulator.script import Cue, calls_in, move_in, picks_its_request, script_of
from callsheet._text import brief, counted, listed

_WIDEST_TURN = 200


def unplayed_finding(director: Director, redact: Callable[[str], str]) -> Finding | None:
    """For the end of a run. A script of which nothing was played is an error, and so not this finding."""
    left = director.unplayed
    if left and director.is_endless:
        left = []
    if not director.heard or not director.steps or not (left or director.passed_over):
        return None
    evidence = [
        f"passed over  {brief(redact(repr(piece)))}, which needs a request with {need}"
        for piece, need in dict(director.passed_over).items()
    ]
    if not left:
        what = "the script has a part that its request could not take"
        fix = "move that part to a turn whose request can take it, or take it out."
    else:
        what = f"the run ended with {counted(len(left), 'turn')} of the script unplayed"
        evidence.append(f"next  {brief(redact(repr(script_of(left)[0])), _WIDEST_TURN)}")
        evidence.append(_why_it_waits(left[0], director))
        fix = "find out why the app stopped sooner than the script expects, or take those turns out."
    return unplayed_script.finding(Defect(what=what, evidence=evidence, fix=fix), None)


def unplayed_fault(call: Call, redact: Callable[[str], str]) -> Finding:
    reason = "no other handler ran beside it" if call.fault == "slow" else "its handler never ran"
    defect = Defect(
        what=f"the fault of a call to {brief(call.name)} was not played, since {reason}",
        evidence=[brief(redact(repr(call)), _WIDEST_TURN)],
        fix="check that `handlers` names the function that the app runs, or take the fault out.",
        tool=call.name,
    )
    return unplayed_script.finding(defect, None)


def idle_handler(tool: str) -> Finding:
    defect = Defect(
        what=f"the script calls {brief(tool)}, but the function that `handlers` names for it never ran",
        fix="name the function that the app runs. For a closure that is made anew, pass its address.",
        tool=tool,
    )
    return unplayed_script.finding(defect, None)


def why_not_picked(picker: Picker, director: Director) -> str:
    jobs = list(dict.fromkeys(step.job for step in director.steps if step.job))
    if picker.job is not None and picker.job not in jobs:
        return f"no request came from its job, but only from {listed(jobs) or 'another process'}"
    return (
        "too few requests were fit for it" if picker.skip or picker.outputs is not None else "no request held its text"
    )


def _why_it_waits(cue: Cue, director: Director) -> str:
    if picker := picks_its_request(cue):
        return why_not_picked(picker, director)
    last = director.steps[-1]
    if last.scripted:
        return "the app sent no further request"
    if calls_in(move_in(cue)):
        offered = listed([brief(tool.name) for tool in last.offer.tools])
        return f"the last request let the model call {offered or 'no tool'}"
    return "the last request could not take it"
