"""Decides what the model does at each request: the script's next turn if the request can take it, or a default."""

import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from callsheet._json import JsonObject
from callsheet._simulator.offer import Offer
from callsheet._simulator.script import Call, Failure, Move, Part, Reasoning, Truncated, Turn, calls_in, move_of, whole
from callsheet._simulator.tools import PlayableTool

Answerer = Callable[[JsonObject], Turn | None]

FINAL_ANSWER = "Done."
STRAY_TOOL = "no_such_tool"
"""The name that the `unknown-tool` fault calls."""

_SOUNDS_FINAL = re.compile(
    r"final|finish|submit|(^|[_-])(done|end|stop|exit|answer|respond|reply)($|[_-])", re.IGNORECASE
)


class Step(NamedTuple):
    offer: Offer
    move: Move
    scripted: bool


class Director:
    def __init__(self, moves: Iterable[Move], answer: Answerer | None = None) -> None:
        self.pending = deque(moves)
        self.steps: list[Step] = []
        """What was played, less the replies of `answer`."""
        self.heard = False
        """Whether any of the script has met a request."""
        self._answer = answer
        self._declared: set[str] = set()
        self._tried: Counter[str] = Counter()

    @property
    def is_endless(self) -> bool:
        """Whether the model has reached a call that it makes for ever."""
        return any(call.forever for step in self.steps for call in calls_in(step.move))

    def direct(self, offer: Offer, request: Callable[[], JsonObject]) -> Step:
        self._declared.update(tool.name for tool in offer.declared)
        if self._answer and (reply := self._answer(request())) is not None:
            return Step(offer, move_of(reply, "the reply of answer="), scripted=False)
        if self.pending and self._can_take(offer, self.pending[0]):
            self.heard = True
            step = Step(offer, self._fitted(offer, self._take(offer)), scripted=True)
        else:
            step = Step(offer, self._default(offer), scripted=False)
        self.steps.append(step)
        return step

    def _can_take(self, offer: Offer, move: Move) -> bool:
        if offer.is_aside or isinstance(move, Failure):
            return not offer.is_aside
        if calls := calls_in(move):
            return all(self._can_call(offer, call) for call in calls)
        if not offer.declared and any(isinstance(part, str) and offer.conformed(part) != part for part in move):
            # A guardrail's verdict has a format, and this text is not meant for it.
            self.heard |= not any(map(calls_in, self.pending))
            return False
        return not offer.must_call or any(not isinstance(part, str | Reasoning) for part in move)

    def _can_call(self, offer: Offer, call: Call) -> bool:
        if call.name in self._declared:
            return bool(offer.tool_for(call))
        return bool(offer.tools) and not offer.forces_one

    def _take(self, offer: Offer) -> Move:
        move = self.pending.popleft()
        if isinstance(move, Failure):
            return move
        if endless := tuple(call for call in calls_in(move) if call.forever):
            self.pending = deque([endless])
        places = [index for index, part in enumerate(move) if isinstance(whole(part), Call)]
        if len(places) > 1 and not offer.allows_several:
            self._defer(move[places[1] :])
            return move[: places[1]]
        return move

    def _defer(self, parts: tuple[Part, ...]) -> None:
        self.pending.appendleft(parts)

    def _fitted(self, offer: Offer, move: Move) -> Move:
        def fitted(part: Part) -> Part:
            if isinstance(part, Truncated) and isinstance(part.part, str):
                return replace(part, part=offer.conformed(part.part))
            return offer.conformed(part) if isinstance(part, str) else part

        return move if isinstance(move, Failure) else tuple(map(fitted, move))

    def _default(self, offer: Offer) -> Move:
        if not offer.must_call:
            return (offer.conformed(FINAL_ANSWER),)
        tool = self._forced(offer.tools)
        self._tried[tool.name] += 1
        return (tool.typical,)

    def _forced(self, tools: Sequence[PlayableTool]) -> PlayableTool:
        """Any of the tools may be the one that ends the run, so each gets its turn, the likeliest first."""
        return min(tools, key=lambda tool: (self._tried[tool.name], not _SOUNDS_FINAL.search(tool.name)))

    def cut_off(self, offer: Offer) -> tuple[Part, ...]:
        """What the model had begun to send when the connection was lost."""
        return next(((tool.typical,) for tool in offer.tools if self._may_choose(tool)), (FINAL_ANSWER,))

    def _may_choose(self, tool: PlayableTool) -> bool:
        return tool.can_generate


class FuzzDirector(Director):
    """Plays a generated script, which must never make a healthy model do what it would not.

    A hand-written one may: its author knows the app.
    """

    def __init__(
        self, moves: Iterable[Move], answer: Answerer | None, exclude: Collection[str], final: Collection[str]
    ) -> None:
        """`final` names the tools at which the app means to stop, and so to answer nothing called beside them."""
        super().__init__(moves, answer)
        self._exclude, self._final = exclude, final
        self.knew_better = False
        """Whether a default differed from the one that `simulate` would play."""

    def _can_call(self, offer: Offer, call: Call) -> bool:
        if call.name == STRAY_TOOL:
            return super()._can_call(offer, call)
        return bool((tool := offer.tool_for(call)) and tool.accepts(call))

    def _defer(self, parts: tuple[Part, ...]) -> None:
        pass  # More rounds could pass `max_rounds`.

    def _fitted(self, offer: Offer, move: Move) -> Move:
        if isinstance(move, Failure):
            return move
        if any(call.name in self._final for call in calls_in(move)):
            move = tuple(p for p in move if not isinstance(call := whole(p), Call) or call.name in self._final)
        if not offer.may_reason:
            move = tuple(part for part in move if not isinstance(whole(part), Reasoning)) or (FINAL_ANSWER,)
        return super()._fitted(offer, move)

    def _may_choose(self, tool: PlayableTool) -> bool:
        return tool.can_generate and tool.name not in self._exclude

    def _forced(self, tools: Sequence[PlayableTool]) -> PlayableTool:
        if not (allowed := [tool for tool in tools if tool.name not in self._exclude]):
            raise ValueError(f"tool_choice forces a call to {tools[0].name!r}, which exclude names")
        # Going through the rest first could pass a sound app's cap on rounds.
        ending = [
            tool for tool in allowed if (tool.name in self._final or tool.ends_runs) and not self._tried[tool.name]
        ]
        tool = super()._forced(ending or allowed)
        self.knew_better |= bool(tool.values) or tool is not super()._forced(tools)
        return tool
