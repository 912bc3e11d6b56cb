"""Notices an app that goes on asking for ever."""

from collections import defaultdict
from collections.abc import Hashable

from callsheet._finding import Finding
from callsheet._json import compact
from callsheet._ledger import Entry, Response, Turn
from callsheet._rules.loop.endings import runaway_loop
from callsheet._rules.rule import Defect
from callsheet._simulator.director import Step
from callsheet._simulator.offer import Offer
from callsheet._simulator.script import is_endless
from callsheet._text import brief

MOST_UNSCRIPTED = 120
"""Requests for one user message. Frameworks stop at 10 to 50, and a generous cap is 100."""
MOST = 512
"""Requests for one user message, with those for which a script has calls. Against these, a high cap is still a cap."""
MOST_POLLS = 4000
"""Of one response. That is more than one a second for an hour."""
MOST_SLEPT = 365 * 24 * 3600
"""Seconds between the polls of a stuck response. A backoff with no ceiling would overflow before the last poll."""
_FRAMES_TO_SPARE = 100
"""A loop that recurses is stopped with this much stack left. Otherwise our own code might be what overflows."""


class RunawayWatch:
    def __init__(self) -> None:
        self._questions: dict[Entry, Entry] = {}
        """The question of each context seen so far, so that no search goes back further than one turn."""
        self._requests: dict[Hashable, int] = defaultdict(int)
        self._unscripted: dict[Hashable, int] = defaultdict(int)
        self._polls: dict[Response, int] = defaultdict(int)

    def note(self, turn: Turn, offer: Offer, step: Step | None) -> Finding | None:
        """Counts a request, and gives a finding if it is one too many. One that was rejected has no `step`."""
        if not offer.declared and not turn.follows:
            return None  # With no tools and no earlier turn, it is no part of a loop, however many like it come.
        endless = step is not None and is_endless(step.move)

        # Against a model that never stops, a reminder or a screenshot in each round is no new question.
        question = turn.thread if endless and turn.follows else self._question(turn)
        self._requests[question] += 1
        if step is None or not step.scripted:
            self._unscripted[question] += 1
        overflows = endless and not _stack_has_room(_FRAMES_TO_SPARE)
        if self._requests[question] <= MOST and self._unscripted[question] <= MOST_UNSCRIPTED and not overflows:
            return None
        what = f"the app made {self._requests[question]} requests with no new question, and would not stop"
        fix = "cap the rounds, as in `for _ in range(10)`, and stop at a response that has no calls."
        if overflows:
            what += " short of a RecursionError"
        if offer.must_call:
            what += f": tool_choice={brief(compact(turn.fields['tool_choice']))} forces a call in every turn"
            fix = 'go back to tool_choice="auto" after the forced call, or end the run at one of the tools.'
        return runaway_loop.finding(Defect(what=what, fix=fix), turn)

    def note_poll(self, response: Response) -> Finding | None:
        """Counts a poll of a response that has not finished, and gives a finding if it is one too many."""
        self._polls[response] += 1
        if self._polls[response] <= MOST_POLLS:
            return None
        return _polled_for_ever(response, f"{MOST_POLLS:,} polls")

    def _question(self, turn: Turn) -> Hashable:
        """The last user message in the context."""
        if turn.request.input_list is None and not turn.inherited.length:
            # Input that is plain text makes a new entry each time that it is sent, so go by its words.
            return compact([turn.fields.get("input"), turn.fields.get("instructions")])
        entry = turn.context
        while entry.parent and entry not in self._questions and entry.item.get("role") != "user":
            entry = entry.parent
        question = self._questions.get(entry, entry)
        self._questions[turn.context] = question
        return question


def _stack_has_room(frames: int) -> bool:
    try:
        return frames == 0 or _stack_has_room(frames - 1)
    except RecursionError:
        return False


def slept_for_ever(response: Response) -> Finding:
    return _polled_for_ever(response, "sleeping for a year")


def _polled_for_ever(response: Response, after: str) -> Finding:
    what = f"the app polls for ever if a background response never finishes: it had not stopped after {after}"
    fix = "give up after a deadline or a number of polls, and cancel the response."
    return runaway_loop.finding(Defect(what=what, fix=fix), response.turn)
