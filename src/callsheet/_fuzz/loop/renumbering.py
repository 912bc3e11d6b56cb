"""Keeps the entries of a script on their requests when shrinking drops an earlier message.

A job's number and a `skip` both count from the start of the conversation.
"""

from dataclasses import replace

from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._simulator.director import Step
from callsheet._simulator.parts import Picker
from callsheet._simulator.picking import fits
from callsheet._watching.lineage import job_before, starter_in


def renumbered(scenario: Scenario, run: LoopRun) -> Scenario:
    """The scenario is as it was, unless it is pinned and lacks one of the run's messages."""
    said = [message.text for message in run.backstage.messages]
    kept = scenario.messages
    is_pinned = len(scenario.pickers) == len(scenario.cues)
    if not is_pinned or kept is None or len(kept) != len(said) - 1:
        return scenario

    gap = next((place for place, text in enumerate(kept) if text != said[place]), len(kept))
    steps_by_message = run.backstage.steps_by_message()
    earlier = [step for steps in steps_by_message[:gap] for step in steps]
    dropped = steps_by_message[gap]
    later = [step for steps in steps_by_message[gap + 1 :] for step in steps]

    later_pickers = [picker for step in later for picker in (step.turn_for, step.picked_by)]
    return scenario.with_pickers(
        [_moved_up(picker, earlier, dropped) if picker in later_pickers else picker for picker in scenario.pickers]
    )


def _moved_up(picker: Picker, earlier: list[Step], dropped: list[Step]) -> Picker:
    skip = picker.skip - sum(fits(picker, step.offer, step.job) for step in dropped)
    job = picker.job
    old_jobs = {step.job for step in earlier}
    new_jobs = {step.job for step in dropped if step.job} - old_jobs
    if job is not None and job not in old_jobs | new_jobs:
        job = job_before(job, by=sum(starter_in(each) == starter_in(job) for each in new_jobs))
    return replace(picker, job=job, skip=max(skip, 0))
