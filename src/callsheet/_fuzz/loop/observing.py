"""Reads one run of a loop for the explorer: what the model was told, and how each call went."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from callsheet._fuzz.grounding.knowledge import Knowledge
from callsheet._fuzz.grounding.slots import scalars_of
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._fuzz.tracing.visits import OwnCode, Visit
from callsheet._json import JsonObject, text_at
from callsheet._simulator.director import Step
from callsheet._simulator.parts import Call, Truncated
from callsheet._simulator.script import calls_in
from callsheet._simulator.tools import PlayableTool
from callsheet._values import folded, likeness
from callsheet._wire.items import text_of, text_of_output


class PlayedCall(NamedTuple):
    tool: PlayableTool
    arguments: JsonObject
    call_id: str
    output: str | None

    @property
    def values(self) -> set[str]:
        """Those of its arguments, folded."""
        return {folded(value) for _, value in scalars_of(self.arguments)}


def played_calls(run: LoopRun) -> list[PlayedCall]:
    """The well-formed calls of a run, in order."""
    responses = run.block.relay.evidence().history.ledger.responses
    issued = {sent.key: sent for response in responses for sent in response.calls}

    played = []
    for step in run.director.steps:
        for call, key in _whole_calls_of(step):
            tool = step.offer.tool_for(call)
            arguments = None if tool is None else tool.arguments_of(call)
            if tool is None or arguments is None or key not in issued:
                continue
            output = issued[key].output
            played.append(PlayedCall(tool, arguments, key, None if output is None else text_of_output(output.item)))
    return played


def _whole_calls_of(step: Step) -> Iterator[tuple[Call, str]]:
    """Each with its key. A part that is cut short ends its response, and a failure's calls don't count."""
    if isinstance(step.move, tuple):
        uncut = takewhile(lambda part: not isinstance(part, Truncated), step.move)
        yield from zip(calls_in(tuple(uncut)), step.call_keys, strict=False)


def visits_by_call(
    calls: Sequence[PlayedCall], visits: Sequence[Visit], watched: Mapping[str, set[OwnCode]]
) -> list[list[Visit]]:
    """Handlers may run in any order, so each visit goes to the first call that has the most of its values."""
    by_call: list[list[Visit]] = [[] for _ in calls]
    values = [call.values for call in calls]
    waiting: dict[OwnCode, list[int]] = defaultdict(list)
    for index, call in enumerate(calls):
        for entry in watched.get(call.tool.name, ()):
            waiting[entry].append(index)

    for visit in visits:
        indexes = waiting[visit.entry]
        if indexes and not visit.is_nested:
            best = max(indexes, key=lambda index: likeness(values[index], visit.received))
            indexes.remove(best)
            by_call[best].append(visit)
    return by_call


def read_requests(run: LoopRun, knowledge: Knowledge) -> None:
    """After a call, a message in the user's role may hold an output, so only earlier ones count as the user's."""
    has_called = False
    for step in run.director.steps:
        knowledge.read_instructions(text_at(step.offer.fields, "instructions") or "")
        for value in _prompt_variables(step.offer.fields):
            knowledge.read_instructions(value)
        for item in step.offer.context.items():
            if item.get("role") == "user" and not has_called:
                knowledge.read_message(text_of(item.get("content")))
            elif "role" in item:
                knowledge.read_instructions(text_of(item.get("content")))
        has_called = has_called or bool(calls_in(step.move))


def _prompt_variables(fields: JsonObject) -> Iterator[str]:
    return (str(value) for _, value in scalars_of(fields.get("prompt")))
