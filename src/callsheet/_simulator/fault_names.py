"""Which fault a move is, and how a report says what it did."""

from collections.abc import Callable

from callsheet._simulator.app_faults import HANDLER_FAULTS
from callsheet._simulator.failures import (
    ContextOverflow,
    Disconnect,
    Expired,
    Failed,
    HttpError,
    Interrupt,
    SocketLimit,
)
from callsheet._simulator.parts import Call, HangUp, Refusal, Truncated
from callsheet._simulator.script import Move, calls_in, is_endless, is_stuck
from callsheet._simulator.tools import PlayableTool

ToolFor = Callable[[Call], PlayableTool | None]


def fault_in(move: Move, tool_for: ToolFor) -> tuple[str, str] | None:
    """Its name in `faults`, and a sentence. Slowness is left out, as is a fault of a handler, which may never run."""
    match move:
        case Interrupt(after=None):
            return "interrupt", "the user stopped the message during this request"
        case Interrupt(after=events):
            return "interrupt", f"the user stopped the message after {events} of this stream's events"
        case HttpError(status):
            return "rate-limit" if status == 429 else "server-error", f"the server answered {status}"
        case Disconnect():
            return "disconnect", "the connection was lost"
        case Failed():
            return "failed", "the response failed"
        case Expired():
            return "expired", "the server forgot the previous response, for good"
        case ContextOverflow():
            return "context-overflow", "the input was too long"
        case SocketLimit():
            return "socket-limit", "the WebSocket reached its limit of 60 minutes"
    if HangUp() in move:
        return "hang-up", "the server closed the WebSocket after this response"
    if any(isinstance(part, Truncated) for part in move):
        return "truncated", "the response ran out of tokens"
    if any(isinstance(part, Refusal) for part in move):
        return "refusal", "the model refused"
    if is_endless(move):
        return "endless-calls", "the model began to call for ever"
    if is_stuck(move):
        return "stuck", "the response never finished"
    for call in calls_in(move):
        tool = tool_for(call)
        if tool is None:
            return "unknown-tool", "the model called a tool that doesn't exist"
        if isinstance(call.arguments, str) and not tool.is_custom:
            return "malformed-arguments", "the model sent malformed arguments"
    return None


def interrupts(move: Move) -> bool:
    return isinstance(move, Interrupt) or any(call.fault in HANDLER_FAULTS["interrupt"] for call in calls_in(move))


def breaks_a_handler(move: Move) -> bool:
    return any(call.fault in HANDLER_FAULTS["tool-error"] for call in calls_in(move))


def may_spoil_a_message(move: Move, tool_for: ToolFor) -> bool:
    return fault_in(move, tool_for) is not None or interrupts(move) or breaks_a_handler(move)
