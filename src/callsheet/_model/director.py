"""Decides what the model does at each request: the script's next turn if the request can take it, or a default."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from callsheet._json import JsonObject
from callsheet._model.offer import Offer
from callsheet._model.parts import Call, Failure, Move, Part, Reasoning, Truncated, Turn, calls_in, move_of, whole
from callsheet._model.tools import PlayableTool

Answerer = Callable[[JsonObject], Turn | None]

FINAL_ANSWER = "Done."
STRAY_TOOL = "no_such_tool"
"""The name that the `unknown-tool` fault calls."""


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
        if isinstance(move, Failure):
            return True
        if calls := calls_in(move):
            return all(self._can_call(offer, call) for call in calls)
        if not offer.declared and any(isinstance(part, str) and offer.conformed(part) != part for part in move):
            self.heard = True  # A guardrail's verdict has a format, and this text is not meant for it.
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
        # Any of the tools may be the one that ends the run, so each gets its turn.
        tool = min(self._choices(offer), key=lambda tool: self._tried[tool.name])
        self._tried[tool.name] += 1
        return (tool.typical,)

    def _choices(self, offer: Offer) -> Collection[PlayableTool]:
        return offer.tools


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

    def _choices(self, offer: Offer) -> Collection[PlayableTool]:
        if choices := [tool for tool in offer.tools if tool.name not in self._exclude]:
            return choices
        raise ValueError(f"tool_choice forces a call to {offer.tools[0].name!r}, which exclude names")
