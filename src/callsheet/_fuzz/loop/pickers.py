"""Finds what tells one request of a run from those that race with it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile
from os.path import commonprefix

from callsheet._fuzz.loop.trial import LoopRun
from callsheet._simulator.director import Step
from callsheet._simulator.offer import Offer
from callsheet._simulator.parts import Picker
from callsheet._simulator.picking import fits

_LONGEST_EXCERPT = 40


def picker_by_text(own: Offer, rivals: list[Offer], redact: Callable[[str], str]) -> Picker | None:
    if any(_say_the_same(own, rival) for rival in rivals):
        return None
    shared = []
    for excerpt in _excerpts_of(own, rivals, redact):
        if not any(rival.holds(excerpt) for rival in rivals):
            return Picker(on=excerpt)
        shared.append(excerpt)
    # Each text of the request is also a rival's, so it can only be known by what it lacks.
    lacking = {id(rival): _excerpt_not_in(own, rival, redact) for rival in rivals}
    for excerpt in shared:
        unless = [lacking[id(rival)] for rival in rivals if rival.holds(excerpt)]
        if all(unless):
            return Picker(on=excerpt, unless=list(dict.fromkeys(unless)))
    return None


def picker_by_job(step: Step, run: LoopRun) -> Picker | None:
    if not run.jobs.is_bound_to_its_job(step):
        return None
    return skipping_to(step, Picker(job=step.job), run)


def picker_by_arrival(step: Step, run: LoopRun, *, by_text_too: bool = True) -> Picker:
    """It picks a place among the requests that have got as far. Luck decides which of them comes there."""
    excerpts = _excerpts_of(step.offer, [], run.block.log.redactor.text)
    twins = Picker(on=next(excerpts, None) if by_text_too else None, outputs=step.offer.output_count)
    return skipping_to(step, twins, run)


def picker_without_text(step: Step, run: LoopRun) -> Picker:
    """For an app whose texts vary from run to run."""
    return picker_by_job(step, run) or picker_by_arrival(step, run, by_text_too=False)


def skipping_to(step: Step, picker: Picker, run: LoopRun) -> Picker:
    """The picker, which now passes over each earlier request that it fits."""
    return replace(picker, skip=sum(fits(picker, each.offer, each.job) for each in steps_before(step, run)))


def are_equal(one: Step, other: Step) -> bool:
    """Whether their requests are, but for ids."""
    return _say_the_same(one.offer, other.offer)


def are_in_one_loop(one: Step, other: Step) -> bool:
    """Whether the history of either goes on from that of the other."""
    shorter, longer = sorted((one.offer.history, other.offer.history), key=len)
    return len(shorter) < len(longer) and longer[: len(shorter)] == shorter


def _say_the_same(one: Offer, other: Offer) -> bool:
    return one.texts == other.texts and one.settings == other.settings


def steps_before(step: Step, run: LoopRun) -> list[Step]:
    return list(takewhile(lambda each: each is not step, run.director.steps))


def _excerpt_not_in(offer: Offer, source: Offer, redact: Callable[[str], str]) -> str:
    """Empty if `offer` holds all that `source` says."""
    return next((excerpt for excerpt in _excerpts_of(source, [offer], redact) if not offer.holds(excerpt)), "")


def _excerpts_of(offer: Offer, others: list[Offer], redact: Callable[[str], str]) -> Iterator[str]:
    """The start of each text, and the place where that parts from the most similar of the others'. Then settings."""
    theirs = {text for other in others for text in other.texts}
    for text in offer.texts:
        # A secret that was cut in two could no longer be recognised.
        if not text or redact(text) != text:
            continue
        start = text[:_LONGEST_EXCERPT]
        yield start
        similar = [other for other in theirs if other.startswith(start)]
        if similar and text not in similar:
            fork = max(len(commonprefix([text, other])) for other in similar)  # noqa: RUF071
            first = max(fork - _LONGEST_EXCERPT // 2, 0)
            yield text[first : first + _LONGEST_EXCERPT]
    yield from (setting for setting in offer.settings if redact(setting) == setting)
