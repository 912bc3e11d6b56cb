"""Decides what the model does at each request: the script's next turn if the request can take it, or a default.

A script's turns are not tied to requests by number, since an app also sends requests that its author doesn't think of,
such as a guardrail's. So the next turn waits, and the model plays a default, until a request comes that it fits.
"""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from callsheet._json import JsonObject
from callsheet._simulator.declarations import Declarations
from callsheet._simulator.failures import Disconnect, Failed, Failure
from callsheet._simulator.fault_names import fault_in
from callsheet._simulator.links import has_links, resolved
from callsheet._simulator.offer import Offer
from callsheet._simulator.parts import Call, Item, Manner, Part, Parts, Refusal, Slow, Truncated, as_written, whole
from callsheet._simulator.picking import Waiting
from callsheet._simulator.script import (
    Cue,
    Move,
    ScriptTurn,
    TurnFor,
    calls_in,
    is_endless,
    move_in,
    move_of,
    parts_of,
    picks_its_request,
)
from callsheet._simulator.tools import PlayableTool
from callsheet._tracebacks import libraries_on_stack
from callsheet._wire.items import awaits_an_output

Answerer = Callable[[JsonObject], ScriptTurn | None]

FINAL_ANSWER = "Done."

_SOUNDS_FINAL = re.compile(
    r"final|finish|submit|(^|[_-])(done|end|stop|exit|answer|respond|reply)($|[_-])", re.IGNORECASE
)


class Step(NamedTuple):
    """What one request offered, and what the model did."""

    offer: Offer
    move: Move
    scripted: bool
    as_written: Move
    """The move as a script has it: with each `FromOutput`, and without what a bare `Disconnect` was given to cut."""
    call_keys: list[str]
    """For each call of the move, what its output will name it by. The server fills these in."""
    fault: tuple[str, str] | None = None
    """That of a scripted move, as `fault_in` gives it."""
    senders: frozenset[str] = frozenset()
    """For a fault, the libraries through which its request was sent. The app's framework is among them."""
    picked_by: Slow | None = None
    job: str | None = None
    """The one that sent its request, as `Slow` names it. None if that is unknown."""
    turn_for: TurnFor | None = None

    @property
    def is_slow(self) -> bool:
        return self.picked_by is not None or any(isinstance(part, Slow) for part in parts_of(self.move))


class Director:
    is_by_hand = True
    """Whether someone wrote the script, and so expects all of it to be played."""

    def __init__(self, moves: Iterable[Cue], answer: Answerer | None = None) -> None:
        self.pending: deque[Move] = deque()
        self._slow_parts: Waiting[Slow] = Waiting()
        self._turns_for: Waiting[TurnFor] = Waiting()
        self.current_job: Callable[[], str | None] = lambda: None
        self.steps: list[Step] = []
        """What was played, less the replies of `answer`."""
        self.passed_over: list[tuple[Part | Failure, str]] = []
        """What could not befall the request that it met, each with what that request lacked."""
        self.heard = False
        """Whether any of the script has met a request."""
        self.listeners: list[Callable[[Step], None]] = []
        """Each hears of a step as it is played, on the thread and in the task that sent the request."""
        self._answer = answer
        self.declarations: set[Declarations] = set()
        """Those of every request so far."""
        self.tool_names: set[str] = set()
        self.argument_names: set[frozenset[str]] = set()
        """Those of each tool that has been declared."""
        self.times_forced: Counter[tuple[str | None, str]] = Counter()
        self.cue(moves)

    @property
    def unplayed(self) -> list[Cue]:
        return [*self.pending, *self._turns_for.pickers, *((slow,) for slow in self._slow_parts.pickers)]

    @property
    def is_endless(self) -> bool:
        """Whether the model has reached a call that it makes for ever."""
        return any(is_endless(step.move) for step in self.steps)

    def cue(self, moves: Iterable[Cue]) -> None:
        """Add to the end of the script."""
        for move in moves:
            if isinstance(move, TurnFor):
                self._turns_for.add(move)
            elif isinstance(slow := picks_its_request(move), Slow):
                self._slow_parts.add(slow)
            else:
                self.pending.append(move)

    def direct(self, offer: Offer, request_body: Callable[[], JsonObject]) -> Step:
        """The body comes as a function, since only `answer` needs it, and it is dear to copy."""
        if offer.declarations not in self.declarations:
            self.declarations.add(offer.declarations)
            self.tool_names |= offer.declarations.names
            self.argument_names |= offer.declarations.argument_names
        if self._answer is not None:
            reply = self._answer(request_body())
            if reply is not None:
                return self._step(offer, move_of(reply, "the reply of answer="), scripted=False)

        job = None if offer.is_served else self.current_job()
        turn_for = self._turns_for.take_for(offer, job)
        if turn_for is not None:
            self.pending.appendleft(move_in(turn_for))
        move = None if offer.is_aside and turn_for is None else self._scripted_move(offer)
        slow = self._slow_parts.take_for(offer, job)
        self.heard |= move is not None or slow is not None
        step = self._step(
            offer,
            self._default_move(offer) if move is None else move,
            scripted=move is not None,
            job=job,
            picked_by=slow,
            turn_for=turn_for,
        )
        self.steps.append(step)
        for listener in self.listeners:
            listener(step)
        return step

    def _step(
        self,
        offer: Offer,
        written: Move,
        *,
        scripted: bool,
        job: str | None = None,
        picked_by: Slow | None = None,
        turn_for: TurnFor | None = None,
    ) -> Step:
        parts = parts_of(written)
        if isinstance(written, Disconnect) and not parts and offer.streams:
            parts = self._cut_off(offer)
        parts = tuple(_with_links_followed(offer, part) for part in parts)
        move = _with_parts(written, parts)
        fault = fault_in(move, offer.tool_for) if scripted else None
        senders = libraries_on_stack() if fault else frozenset()
        return Step(offer, move, scripted, written, [], fault, senders, picked_by, job, turn_for)

    def _cut_off(self, offer: Offer) -> Parts:
        """What the model had begun to send when the connection was lost."""
        for tool in offer.ready_tools:
            if self._may_choose(tool):
                return (tool.typical,)
        return (FINAL_ANSWER,)

    def _scripted_move(self, offer: Offer) -> Move | None:
        """Takes the script's next turn, unless that must wait."""
        while self.pending and isinstance(self.pending[0], Failure) and self._passes_over(offer, self.pending[0]):
            self.pending.popleft()
        if not self.pending:
            return None
        move = self.pending[0]
        parts = parts_of(move)
        if isinstance(move, Failure) and not parts:
            return self.pending.popleft()

        if _is_text_for_another_request(offer, parts):
            # If only text is left, this may be the one request that it was written for, so it has had its chance.
            if not any(calls_in(waiting) for waiting in self.pending):
                self.heard = True
            return None
        if not self._can_take(offer, parts):
            return None

        self.pending.popleft()
        if is_endless(move):
            repeated = tuple(call for call in calls_in(move) if call.forever)
            self.pending = deque([repeated])
        if not offer.allows_several:
            parts, later = _parted_at_second_call(parts)
            if later and not isinstance(move, Failure):
                self._defer(later)
        return _with_parts(move, self._fitted(offer, parts))

    def _passes_over(self, offer: Offer, piece: Part | Failure) -> bool:
        """To wait would hold up the rest of the script, for a request that many apps never send."""
        lack = offer.what_it_lacks(piece)
        if lack is not None:
            self.passed_over.append((piece, lack))
            self.heard = True
        return lack is not None

    def _can_take(self, offer: Offer, parts: Parts) -> bool:
        calls = calls_in(parts)
        if calls:
            return all(self._can_call(offer, call) for call in calls)
        return not offer.must_call or _only_says_how(parts) or any(map(_can_follow_a_demand_to_call, parts))

    def _can_call(self, offer: Offer, call: Call) -> bool:
        if call.by_program and not offer.declarations.runs_programs:
            return False
        if offer.tool_for(call) is not None:
            return True
        # A name that no request has declared is a model's invention, which fits wherever it may choose a function.
        may_choose = any(not tool.kind.is_built_in for tool in offer.tools) and not offer.forces_one
        return may_choose and call.name not in self.tool_names

    def _defer(self, parts: Parts) -> None:
        self.pending.appendleft(parts)

    def _fitted(self, offer: Offer, parts: Parts) -> Parts:
        if _only_says_how(parts):
            parts += self._default_move(offer)
        parts = tuple(part for part in parts if not (isinstance(part, Manner) and self._passes_over(offer, part)))
        return _with_forced_item(offer, tuple(_in_wanted_format(offer, part) for part in parts))

    def _default_move(self, offer: Offer) -> Parts:
        if not offer.must_call:
            return _with_forced_item(offer, (offer.conformed(FINAL_ANSWER),))
        tool = self._tool_when_forced(offer.ready_tools or offer.tools)
        self.times_forced[tool.namespace, tool.name] += 1
        return (tool.typical,)

    def _tool_when_forced(self, tools: Sequence[PlayableTool]) -> PlayableTool:
        """Any of the tools may be the one that ends the run, so each gets its turn, the likeliest first."""
        fewest = min(self.times_forced[tool.namespace, tool.name] for tool in tools)
        least_forced = [tool for tool in tools if self.times_forced[tool.namespace, tool.name] == fewest]
        for tool in least_forced:
            if _SOUNDS_FINAL.search(tool.name):
                return tool
        return least_forced[0]

    def _may_choose(self, tool: PlayableTool) -> bool:
        return tool.can_generate


def _with_parts(move: Move, parts: Parts) -> Move:
    if isinstance(move, tuple):
        return parts
    if isinstance(move, Disconnect | Failed) and parts:
        return replace(move, part=as_written(parts))
    return move


def _only_says_how(parts: Parts) -> bool:
    """Such a turn leaves it to the model what to say."""
    return bool(parts) and all(isinstance(part, Manner) for part in parts)


def _can_follow_a_demand_to_call(part: Part) -> bool:
    """A model that must call can still refuse, or run out of tokens."""
    if isinstance(part, Item):
        return awaits_an_output(dict(part.item))
    return isinstance(part, Refusal | Truncated)


def _parted_at_second_call(parts: Parts) -> tuple[Parts, Parts]:
    call_places = [index for index, part in enumerate(parts) if isinstance(whole(part), Call)]
    second = call_places[1] if len(call_places) > 1 else len(parts)
    return parts[:second], parts[second:]


def _with_forced_item(offer: Offer, parts: Parts) -> Parts:
    """Where `tool_choice` forces a hosted tool, its item comes before the answer."""
    if not offer.must_use_a_hosted_tool or any(isinstance(part, Item) for part in parts):
        return parts
    return (offer.hosted[0], *parts)


def _with_links_followed(offer: Offer, part: Part) -> Part:
    """Raises `BrokenLink` if an output lacks what a link names."""
    call = whole(part)
    if not isinstance(call, Call) or not has_links(call.arguments):
        return part
    call = replace(call, arguments=resolved(call.arguments, offer.outputs_of))
    return Truncated(call) if isinstance(part, Truncated) else call


def _is_text_for_another_request(offer: Offer, parts: Parts) -> bool:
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
