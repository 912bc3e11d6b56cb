"""The scripts of the faults that befall the app's own work: a handler's error, an interrupt, and a race."""

from collections.abc import Sequence
from dataclasses import replace

from callsheet._simulator.failures import Interrupt
from callsheet._simulator.parts import Call, HandlerFault
from callsheet._simulator.script import Move
from callsheet._simulator.tools import PlayableTool

_Scripts = list[list[Move]]
_Tools = Sequence[PlayableTool]

_TEXT = "Here is what I found."

HANDLER_FAULTS: dict[str, tuple[HandlerFault, ...]] = {
    "tool-error": ("error", "lasting-error"),
    "interrupt": ("interrupt", "interrupt-after"),
}


def tool_errors(tools: _Tools) -> _Scripts:
    return _in_a_handler(tools, "error") + _in_a_handler(tools, "lasting-error")


def interrupts(tools: _Tools) -> _Scripts:
    in_a_request: _Scripts = [[Interrupt()], [Interrupt(_TEXT)]]
    return _in_a_handler(tools, "interrupt") + _in_a_handler(tools, "interrupt-after") + in_a_request


def reorderings(tools: _Tools) -> _Scripts:
    return _in_a_handler(tools, "slow")[1:]  # A call that comes alone has nothing to race with.


def alone(tool: PlayableTool, fault: HandlerFault) -> Call:
    return replace(tool.telling_calls[0], fault=fault)


def _in_a_handler(tools: _Tools, fault: HandlerFault) -> _Scripts:
    """In one tool's handler: alone, before another call, and after one."""
    able = [tool for tool in tools if fault in tool.handler_faults]
    tool = min(able, key=lambda tool: tool.leaves_the_stage, default=None)
    if tool is None:
        return []
    hit, beside = alone(tool, fault), tool.telling_calls[1]
    return [[(hit,)], [(hit, beside)], [(beside, hit)]]
