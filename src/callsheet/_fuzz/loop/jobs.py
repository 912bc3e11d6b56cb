"""What one trial shows of the jobs that sent its requests: a pool's, threads and tasks.

Some are handed their work. A worker takes whatever comes next, as from a queue, so luck decides which request it sends.
It is known by the loop around its request.
"""

import dis
from functools import lru_cache
from itertools import starmap
from types import CodeType

from callsheet._simulator.declarations import Declarations
from callsheet._simulator.director import Step
from callsheet._tracebacks import caller, module_of
from callsheet._watching.lineage import MAIN_JOB, inherited, next_moment, starter_in
from callsheet._watching.sites import frames_of_the_job

_JUMPS = frozenset(dis.hasjrel)
_JUMP_OF_AN_AWAIT = "JUMP_BACKWARD_NO_INTERRUPT"


class Jobs:
    def __init__(self) -> None:
        self.were_started_together = False
        """Whether one function had started a job before another of its jobs sent a request."""
        self._latest: dict[str, tuple[str, int]] = {}
        """For each function that starts jobs, the one that last sent a request, and the moment at which it did."""
        self._places: dict[int, list[tuple[CodeType, int]]] = {}
        """For each step that a job sent, by its `id`: how far each function around the SDK had got."""
        self._in_tool_loops: set[Declarations] = set()
        """Those of each request in which a job answered a call."""

    def note_step(self, step: Step) -> None:
        """It must be called by whoever sent the request."""
        if step.job is None or step.job == MAIN_JOB:
            return
        self._note_overlap(step.job, inherited().started)
        self._places[id(step)] = _places_around_the_sdk()
        if step.offer.declared and step.offer.output_count:
            self._in_tool_loops.add(step.offer.declarations)

    def is_bound_to_its_job(self, step: Step) -> bool:
        """Whether each job will send as many requests next time, so that one can be picked by its job."""
        return step.job is not None and not self.may_be_from_a_worker(step)

    def may_be_from_a_worker(self, step: Step) -> bool:
        """Any loop counts, but for one that was seen to be the tool loop."""
        loops = sum(starmap(_loops_at, self._places.get(id(step), ())))
        tool_loops = 1 if step.offer.declarations in self._in_tool_loops else 0
        return loops > tool_loops

    def _note_overlap(self, job: str, started: int | None) -> None:
        starter = starter_in(job)
        other, moment = self._latest.get(starter, (job, 0))
        if other != job and started is not None and started < moment:
            self.were_started_together = True
        self._latest[starter] = (job, next_moment())


def _places_around_the_sdk() -> list[tuple[CodeType, int]]:
    places: list[tuple[CodeType, int]] = []
    for frame in frames_of_the_job(caller()):
        package, _, _ = module_of(frame).partition(".")
        if package == "openai":
            places.clear()
        elif package != "callsheet":
            places.append((frame.f_code, frame.f_lasti))
    return places


@lru_cache(maxsize=256)
def _loops_at(code: CodeType, offset: int) -> int:
    """Each has a jump that leads back over the place."""
    jumps = [each for each in dis.get_instructions(code) if each.opcode in _JUMPS and each.opname != _JUMP_OF_AN_AWAIT]
    return len({jump.argval for jump in jumps if jump.argval <= offset <= jump.offset})
