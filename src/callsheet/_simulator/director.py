"""Decides what the model does at each request: the script's next turn if the request can take it, or a default.

A script's turns are not tied to requests by number, since an app also sends requests that its author doesn't think of,
such as a guardrail's. So the next turn waits, and the model plays a default, until a request comes that it fits.
"""

import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from callsheet._json import JsonObject
from callsheet._simulator.links import BrokenLink, has_links, resolved
from callsheet._simulator.offer import Offer
from callsheet._simulator.script import (
    Call,
    Failure,
    Move,
    Part,
    Reasoning,
    ScriptTurn,
    Truncated,
    calls_in,
    is_endless,
    move_of,
    whole,
)
from callsheet._simulator.tools import PlayableTool

Answerer = Callable[[JsonObject], ScriptTurn | None]

FINAL_ANSWER = "Done."
STRAY_TOOL = "no_such_tool"
"""The name that the `unknown-tool` fault calls."""

_SOUNDS_FINAL = re.compile(
    r"final|finish|submit|(^|[_-])(done|end|stop|exit|answer|respond|reply)($|[_-])", re.IGNORECASE
)


class Step(NamedTuple):
    """What one request offered, and what the model did."""

    offer: Offer
    move: Move
    scripted: bool
    as_written: Move
    """The move, with each `FromOutput` that its script had."""


class Director:
    def __init__(self, moves: Iterable[Move], answer: Answerer | None = None) -> None:
        self.pending = deque(moves)
        self.steps: list[Step] = []
        """What was played, less the replies of `answer`."""
        self.heard = False
        """Whether any of the script has met a request."""
        self._answer = answer
        self._ever_declared: set[str] = set()
        self._times_forced: Counter[str] = Counter()

    @property
    def is_endless(self) -> bool:
        """Whether the model has reached a call that it makes for ever."""
        return any(is_endless(step.move) for step in self.steps)

    def cue(self, moves: Iterable[Move]) -> None:
        """Add to the end of the script."""
        self.pending.extend(moves)

    def direct(self, offer: Offer, request_body: Callable[[], JsonObject]) -> Step:
        """The body comes as a function, since only `answer` needs it, and it is dear to copy."""
        self._ever_declared.update(tool.name for tool in offer.declared)
        if self._answer is not None:
            reply = self._answer(request_body())
            if reply is not None:
                return self._step(offer, move_of(reply, "the reply of answer="), scripted=False)

        move = self._scripted_move(offer)
        if move is None:
            step = self._step(offer, self._default_move(offer), scripted=False)
        else:
            self.heard = True
            step = self._step(offer, move, scripted=True)
        self.steps.append(step)
        return step

    def cut_off(self, offer: Offer) -> tuple[Part, ...]:
        """What the model had begun to send when the connection was lost."""
        for tool in offer.tools:
            if self._may_choose(tool):
                return (tool.typical,)
        return (FINAL_ANSWER,)

    def _step(self, offer: Offer, move: Move, *, scripted: bool) -> Step:
        if isinstance(move, Failure):
            return Step(offer, move, scripted, move)
        return Step(offer, tuple(_with_links_followed(offer, part) for part in move), scripted, move)

    def _scripted_move(self, offer: Offer) -> Move | None:
        """Takes the script's next turn, unless that must wait."""
        if not self.pending or offer.is_aside:
            return None
        move = self.pending[0]
        if isinstance(move, Failure):
            return self.pending.popleft()

        if _is_text_for_another_request(offer, move):
            # If only text is left, this may be the one request that it was written for, so it has had its chance.
            if not any(calls_in(waiting) for waiting in self.pending):
                self.heard = True
            return None
        if not self._can_take(offer, move):
            return None

        self.pending.popleft()
        if is_endless(move):
            repeated = tuple(call for call in calls_in(move) if call.forever)
            self.pending = deque([repeated])
        if not offer.allows_several:
            move = self._up_to_second_call(move)
        return self._fitted(offer, move)

    def _can_take(self, offer: Offer, parts: tuple[Part, ...]) -> bool:
        calls = calls_in(parts)
        if calls:
            return all(self._can_call(offer, call) for call in calls)
        # A model that must call can still refuse, or run out of tokens.
        is_plain_answer = all(isinstance(part, str | Reasoning) for part in parts)
        return not (offer.must_call and is_plain_answer)

    def _can_call(self, offer: Offer, call: Call) -> bool:
        if call.name in self._ever_declared:
            return offer.tool_for(call) is not None
        # A name that no request has declared is a model's invention, which fits wherever it may choose a tool.
        return bool(offer.tools) and not offer.forces_one

    def _up_to_second_call(self, parts: tuple[Part, ...]) -> tuple[Part, ...]:
        call_places = [index for index, part in enumerate(parts) if isinstance(whole(part), Call)]
        if len(call_places) < 2:
            return parts
        second = call_places[1]
        self._defer(parts[second:])
        return parts[:second]

    def _defer(self, parts: tuple[Part, ...]) -> None:
        self.pending.appendleft(parts)

    def _fitted(self, offer: Offer, parts: tuple[Part, ...]) -> tuple[Part, ...]:
        return tuple(_in_wanted_format(offer, part) for part in parts)

    def _default_move(self, offer: Offer) -> Move:
        if not offer.must_call:
            return (offer.conformed(FINAL_ANSWER),)
        tool = self._tool_when_forced(offer.tools)
        self._times_forced[tool.name] += 1
        return (tool.typical,)

    def _tool_when_forced(self, tools: Sequence[PlayableTool]) -> PlayableTool:
        """Any of the tools may be the one that ends the run, so each gets its turn, the likeliest first."""
        fewest = min(self._times_forced[tool.name] for tool in tools)
        least_forced = [tool for tool in tools if self._times_forced[tool.name] == fewest]
        for tool in least_forced:
            if _SOUNDS_FINAL.search(tool.name):
                return tool
        return least_forced[0]

    def _may_choose(self, tool: PlayableTool) -> bool:
        return tool.can_generate


def _with_links_followed(offer: Offer, part: Part) -> Part:
    """Raises `BrokenLink` if an output lacks what a link names."""
    call = whole(part)
    if not isinstance(call, Call) or not has_links(call.arguments):
        return part
    call = replace(call, arguments=resolved(call.arguments, offer.outputs_of))
    return Truncated(call) if isinstance(part, Truncated) else call


def _is_text_for_another_request(offer: Offer, parts: tuple[Part, ...]) -> bool:
    """Whether a request with no tools, such as a guardrail's, wants a format that this text doesn't have."""
    if offer.declared or calls_in(parts):
        return False
    return any(isinstance(part, str) and offer.conformed(part) != part for part in parts)


def _in_wanted_format(offer: Offer, part: Part) -> Part:
    if isinstance(part, str):
        return offer.conformed(part)
    if isinstance(part, Truncated) and isinstance(part.part, str):
        return Truncated(offer.conformed(part.part))
    return part


class FuzzDirector(Director):
    """Plays a generated script, which must never make a healthy model do what it would not.

    A hand-written script may do that, since its author knows the app.
    """

    def __init__(self, answer: Answerer | None, *, exclude: Collection[str], final: Collection[str]) -> None:
        """`final` names the tools at which the app means to stop, and so to answer nothing called beside them."""
        super().__init__((), answer)
        self._exclude = exclude
        self._final = final
        self.knew_better = False
        """Whether a default differed from the one that `simulate` would play."""

    def _scripted_move(self, offer: Offer) -> Move | None:
        if self.pending and offer.tools:
            self._drop_calls_that_lead_nowhere(offer)
        return super()._scripted_move(offer)

    def _drop_calls_that_lead_nowhere(self, offer: Offer) -> None:
        """A link leads nowhere if the call that it follows went another way this time."""
        while self.pending:
            move = self.pending[0]
            if isinstance(move, Failure):
                return
            parts = tuple(part for part in move if self._leads_somewhere(offer, part))
            if len(parts) == len(move) or calls_in(parts):
                self.pending[0] = parts
                return
            self.pending.popleft()

    def _leads_somewhere(self, offer: Offer, part: Part) -> bool:
        if not isinstance(part, Call) or not has_links(part.arguments):
            return True
        tool = offer.tool_for(part)
        try:
            call = replace(part, arguments=resolved(part.arguments, offer.outputs_of))
        except BrokenLink:
            return False
        return tool is None or tool.accepts(call)

    def _can_call(self, offer: Offer, call: Call) -> bool:
        if call.name == STRAY_TOOL:
            return super()._can_call(offer, call)
        tool = offer.tool_for(call)
        return tool is not None and (has_links(call.arguments) or tool.accepts(call))

    def _defer(self, parts: tuple[Part, ...]) -> None:
        """They are dropped, since more rounds could pass `max_rounds`."""

    def _fitted(self, offer: Offer, parts: tuple[Part, ...]) -> tuple[Part, ...]:
        if any(call.name in self._final for call in calls_in(parts)):
            parts = tuple(part for part in parts if not self._is_call_to_go_on(part))
        if not offer.may_reason:
            parts = tuple(part for part in parts if not isinstance(whole(part), Reasoning))
            if not parts:
                parts = (FINAL_ANSWER,)
        return super()._fitted(offer, parts)

    def _is_call_to_go_on(self, part: Part) -> bool:
        call = whole(part)
        return isinstance(call, Call) and call.name not in self._final

    def _may_choose(self, tool: PlayableTool) -> bool:
        return tool.can_generate and tool.name not in self._exclude

    def _tool_when_forced(self, tools: Sequence[PlayableTool]) -> PlayableTool:
        candidates = [tool for tool in tools if tool.name not in self._exclude]
        if not candidates:
            raise ValueError(f"tool_choice forces a call to {tools[0].name!r}, which exclude names")
        # Going through the other tools first could pass a sound app's cap on rounds.
        endings = [tool for tool in candidates if self._is_untried_ending(tool)]
        if endings:
            candidates = endings
        tool = super()._tool_when_forced(candidates)
        if tool.values or tool is not super()._tool_when_forced(tools):
            self.knew_better = True
        return tool

    def _is_untried_ending(self, tool: PlayableTool) -> bool:
        is_ending = tool.name in self._final or tool.ends_runs
        return is_ending and self._times_forced[tool.name] == 0
