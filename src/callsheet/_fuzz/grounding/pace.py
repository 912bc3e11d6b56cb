"""Decides which tool gets the next attempt, and when the grounded search has done enough."""

from collections import deque
from collections.abc import Iterator, Sequence
from random import Random

from callsheet._fuzz.budget import Budget
from callsheet._fuzz.grounding.attempts import Attempt, Target
from callsheet._fuzz.grounding.explorer import Explorer
from callsheet._fuzz.reach.tally import Tally

_LEAST_RUNS = 12
_RUNS_PER_EXAMPLE = 1.0
_PATIENCE_PER_EXAMPLE = 0.1
_PATIENCE_PER_OPEN_TOOL = 0.03
_SHARE_FOCUSED = 0.5
"""Of runs, those that keep to a few tools. In the others, calls to one tool may undo what another needs."""
_MOST_IN_FOCUS = 3
_FEW_TARGETS = 12
"""With more, a tool whose every line has run gets only the likelier values."""
_SHARE_OF_THE_TIME = 0.6
"""With `seconds`, the rest is for Hypothesis."""


class Pace:
    def __init__(self, explorer: Explorer, budget: Budget, tally: Tally, *, cheapness: int) -> None:
        """`cheapness` is how many of these runs cost as much as one run of a whole loop."""
        self._explorer = explorer
        self._budget = budget
        self._tally = tally
        self._cheapness = cheapness
        self._runs = 0
        self._last_gain = (0, 0)
        """The explorer's gains, and the run by which it had made them."""
        self._turns: deque[Target] = deque()

    def allows_a_run(self) -> bool:
        """Counts the run, if it does."""
        if self._budget.seconds is not None:
            is_over = self._budget.has_spent(_SHARE_OF_THE_TIME)
        else:
            is_over = self._runs >= (_LEAST_RUNS + _RUNS_PER_EXAMPLE * self._budget.examples) * self._cheapness
        self._runs += 1
        return not is_over

    def attempts(self, targets: Sequence[Target], random: Random, most: int) -> Iterator[Attempt]:
        """Up to `most`, for one run. Tools take turns, and the turns go on from one run to the next."""
        self._turns += [target for target in targets if target not in self._turns]
        directed = [target for target in self._turns if target in targets]
        wandering = self._worth_wandering(targets)
        if len(wandering) > 1 and random.random() < _SHARE_FOCUSED:
            wandering = self._in_focus(wandering, random)
            directed = list(wandering)
            most = most // 2 + 1
        for _ in range(most):
            attempt = None
            if not wandering or random.random() < 0.6:
                attempt = self._next_directed(directed)
            if attempt is None and wandering:
                attempt = self._explorer.wandered(random.choice(wandering), targets, random)
            if attempt is None:
                return
            yield attempt

    def _in_focus(self, targets: list[Target], random: Random) -> list[Target]:
        """A tool that has given nothing but errors has the most to gain."""
        weights = [1 if self._tally.tools[target.name].has_result else 5 for target in targets]
        return list(dict.fromkeys(random.choices(targets, weights, k=random.randint(1, _MOST_IN_FOCUS))))

    def _next_directed(self, waiting: list[Target]) -> Attempt | None:
        while waiting:
            target = waiting.pop(0)
            is_thorough = len(self._turns) <= _FEW_TARGETS or self._tally.is_open(target.name)
            attempt = self._explorer.directed(target, is_thorough=is_thorough)
            if attempt is not None:
                waiting.append(target)
                self._turns.remove(target)
                self._turns.append(target)
                return attempt
        return None

    def _worth_wandering(self, targets: Sequence[Target]) -> list[Target]:
        if self._explorer.gains > self._last_gain[0]:
            self._last_gain = (self._explorer.gains, self._runs)
        open_targets = [target for target in targets if self._tally.is_open(target.name)]
        share = _PATIENCE_PER_EXAMPLE + _PATIENCE_PER_OPEN_TOOL * len(open_targets)
        is_patient = self._runs - self._last_gain[1] < share * self._budget.examples * self._cheapness
        return open_targets if is_patient or self._budget.seconds is not None else []
