"""What goes wrong, by the names in `faults`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from callsheet._simulator import app_faults
from callsheet._simulator.failures import ContextOverflow, Disconnect, Expired, Failed, Failure, HttpError, SocketLimit
from callsheet._simulator.fuzz_director import STRAY_TOOL
from callsheet._simulator.offer import Offer
from callsheet._simulator.parts import ODDITIES, Call, HangUp, OddStream, Part, Reasoning, Refusal, Running, Truncated
from callsheet._simulator.script import Move
from callsheet._simulator.tools import PlayableTool

Faults = bool | str | Iterable[str]
_Scripts = list[list[Move]]
_Tools = Sequence[PlayableTool]

SDK_ATTEMPTS = 3  # The SDK retries twice.
_TEXT = "Here is what I found."

STUCK = Running(polls=None)
MOST_EVENTS = 36
"""In the stream of `long_turn`, with a tool whose calls have the usual events."""


class _Fault(NamedTuple):
    scripts: Callable[[_Tools], _Scripts]
    """Each way in which it shows, as the turns that it takes."""
    only_by_name: bool = False
    piece: Part | Failure | None = None
    """Where it can befall only some requests, a piece of its scripts to ask them about."""
    needs_a_next_message: bool = False
    """Whether most of its harm shows only then, so that a single loop gets it only by name."""


def _truncated(tools: _Tools) -> _Scripts:
    calls = [tool.typical for tool in tools if not tool.kind.is_built_in]
    parts: list[Call | str | Reasoning] = [*calls, _TEXT, Reasoning()]
    scripts: _Scripts = [[(Truncated(part),)] for part in parts]
    if calls:
        scripts.append([(calls[0], Truncated(calls[0]))])
    return scripts + [[(Truncated(longer),)] for longer in map(_with_a_long_text, calls) if longer]


def _with_a_long_text(call: Call) -> Call | None:
    """The cut then falls in its last text, so an app that closes the JSON itself has a call that it can run."""
    arguments = {} if isinstance(call.arguments, str) else dict(call.arguments)
    texts = [name for name, value in arguments.items() if isinstance(value, str)]
    if not texts:
        return None
    return replace(call, arguments=arguments | {texts[-1]: "a" * 2 * len(repr(arguments))})


def _malformed(tools: _Tools) -> _Scripts:
    scripts: _Scripts = []
    for tool in tools:
        if tool.may_be_malformed:
            scripts += [[(call,)] for call in tool.malformed()]
    return scripts


def _unknown_tool(tools: _Tools) -> _Scripts:
    if all(tool.kind.is_built_in for tool in tools):
        return []
    stray = Call(STRAY_TOOL)
    return [[(stray,)], [(stray, tools[0].typical)]]


def _endless(tools: _Tools) -> _Scripts:
    """Each of these runs is long, so only two tools get one. A single tool might be one at which the app stops."""
    endings_last = sorted(tools, key=lambda tool: tool.ends_runs)
    return [[(replace(tool.typical, forever=True),)] for tool in endings_last[:2]]


def _retried(*failures: Failure) -> _Scripts:
    """Each failure once, and often enough to use up the SDK's retries."""
    scripts: _Scripts = []
    for failure in failures:
        scripts.append([failure])
        scripts.append([failure] * SDK_ATTEMPTS)
    return scripts


def _disconnect(tools: _Tools) -> _Scripts:
    return [*_retried(Disconnect()), [Disconnect(_TEXT)]]


def _odd_stream(tools: _Tools) -> _Scripts:
    calls = (tools[0].typical, tools[0].untypical)
    scripts: _Scripts = [[(OddStream(oddity), *calls)] for oddity in ODDITIES]
    return [*scripts, [(OddStream("empty-output"), _TEXT)]]


def long_turn(tools: _Tools) -> list[Part]:
    """A turn whose stream has every sort of place at which to be cut."""
    return [Reasoning(), "One moment.", tools[0].typical, tools[0].untypical]


_FAULTS = {
    "tool-error": _Fault(app_faults.tool_errors, needs_a_next_message=True),
    "interrupt": _Fault(app_faults.interrupts, needs_a_next_message=True),
    "reorder": _Fault(app_faults.reorderings),
    "truncated": _Fault(_truncated),
    "malformed-arguments": _Fault(_malformed),
    "unknown-tool": _Fault(_unknown_tool),
    "refusal": _Fault(lambda tools: [[(Refusal(),)]]),
    "rate-limit": _Fault(lambda tools: _retried(HttpError(429))),
    "server-error": _Fault(lambda tools: _retried(HttpError(500), HttpError(503))),
    "disconnect": _Fault(_disconnect),
    "hang-up": _Fault(lambda tools: [[(tools[0].typical, HangUp())]], piece=HangUp()),
    "socket-limit": _Fault(lambda tools: [[SocketLimit()]], piece=SocketLimit()),
    "failed": _Fault(lambda tools: [[Failed()], [Failed(_TEXT)]]),
    "expired": _Fault(lambda tools: [[Expired()]], piece=Expired()),
    "context-overflow": _Fault(lambda tools: [[ContextOverflow()]], piece=ContextOverflow()),
    "odd-stream": _Fault(_odd_stream, only_by_name=True, piece=OddStream("interleaved")),
    "stuck": _Fault(lambda tools: [[(STUCK,)]], only_by_name=True, piece=STUCK),
    "endless-calls": _Fault(_endless),
}


OF_THE_APP = ("tool-error", "interrupt", "reorder")
"""The faults that befall the app's own work, and not the model."""
OF_A_SOCKET = ("hang-up", "socket-limit")


def fault_names(faults: Faults | None, *, in_a_conversation: bool = False, is_served: bool = False) -> list[str]:
    """The `faults` argument, checked, and in an order that doesn't depend on the user's.

    An app that `is_served` may be in another process, where no fault of its own work can reach it.
    """
    if faults is True:
        out_of_reach = OF_THE_APP if is_served else ()
        usual = {name: fault for name, fault in _FAULTS.items() if not fault.only_by_name and name not in out_of_reach}
        return [name for name, fault in usual.items() if in_a_conversation or not fault.needs_a_next_message]
    if faults is False or faults is None:
        return []
    names = {faults} if isinstance(faults, str) else set(faults)
    unknown = names - _FAULTS.keys()
    if unknown:
        raise ValueError(f"faults may hold {', '.join(map(repr, _FAULTS))}, not {min(map(repr, unknown))}")
    if is_served and not names.isdisjoint(OF_THE_APP):
        raise ValueError(f"the fault {min(names.intersection(OF_THE_APP))!r} can't be played in another process")
    return [name for name in _FAULTS if name in names]


def faulty_scripts(names: Iterable[str], tools: _Tools) -> _Scripts:
    return [script for name in names for script in _FAULTS[name].scripts(tools)]


def what_it_needs(name: str, offer: Offer) -> str | None:
    """What a request must have for this fault to befall it, if this one doesn't."""
    piece = _FAULTS[name].piece
    return None if piece is None else offer.what_it_lacks(piece)
