"""The answers to built-in tools, whose shapes are documented, but whose refusal nobody has quoted."""

from collections.abc import Iterator

from callsheet._json import Json
from callsheet._ledger import Turn
from callsheet._python_source import sketch
from callsheet._rules.rule import Defect, rule
from callsheet._rules.subjects import MalformedItem
from callsheet._rules.wording import label, place, tool_of, with_article
from callsheet._text import brief
from callsheet._wire.items import REDACTED
from callsheet._wire.kinds import CALL_KINDS
from callsheet._wire.kinds.base import OneOf

_SHAPES = {kind.answer_type: kind.answer_shape for kind in CALL_KINDS if kind.answer_shape}


@rule("advice", on="turn")
def malformed_output(turn: Turn) -> Iterator[Defect]:
    """The answer to a built-in tool lacks a field that the API's documents require, or has it in another shape.

    A shell's `output` is a list with `stdout`, `stderr` and `outcome` for each command. A patch's `status` is
    `completed` or `failed`. A screenshot is an object, `approve` is a boolean, and a search's `tools` is a list. The
    API most likely refuses anything else, but no such reply is known.
    """
    for output in turn.new:
        shape = _SHAPES.get(output.type)
        if shape is None or output.role != "output" or output.issued:
            continue
        for name, wanted in shape.items():
            if _fits(output.item.get(name), wanted):
                continue
            sent = f"= {brief(output.item[name])}" if name in output.item else "is missing"
            yield Defect(
                what=f"turn {turn.number} answers {label(output)} with {with_article(output.type)} of the wrong shape",
                evidence=[f"{place(output)}.{name} {sent}"],
                fix="give it the documented shape:",
                example=sketch({"type": output.type, **_as_example(shape), ...: ...}),
                tool=tool_of(output),
                call_id=output.key,
                cause=output.type,
                subject=MalformedItem(output),
            )


def _fits(value: Json, wanted: Json) -> bool:
    """A plain value in a shape stands for any of its type."""
    if value == REDACTED:
        return True
    if isinstance(wanted, OneOf):
        return value in wanted
    if type(value) is not type(wanted):
        return False
    if isinstance(wanted, dict):
        return all(_fits(value.get(name), each) for name, each in wanted.items())
    if isinstance(wanted, list) and wanted:
        return all(_fits(element, wanted[0]) for element in value)
    return True


def _as_example(shape: Json) -> Json:
    if isinstance(shape, OneOf):
        return shape[0]
    if isinstance(shape, dict):
        return {name: _as_example(each) for name, each in shape.items()}
    return [_as_example(each) for each in shape] if isinstance(shape, list) else shape
