"""What an unhealthy model or server does, by the names in `faults`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from callsheet._simulator.director import STRAY_TOOL
from callsheet._simulator.script import Call, Disconnect, HttpError, Move, Reasoning, Refusal, Truncated
from callsheet._simulator.tools import PlayableTool

Faults = bool | str | Iterable[str]
_Scripts = list[list[Move]]

_SDK_ATTEMPTS = 3  # The SDK retries twice.


def _truncated(tools: Sequence[PlayableTool]) -> _Scripts:
    calls = [tool.typical for tool in tools]
    parts: list[Call | str | Reasoning] = [*calls, "Here is what I found.", Reasoning()]
    scripts: _Scripts = [[(Truncated(part),)] for part in parts]
    scripts.append([(calls[0], Truncated(calls[0]))])
    return scripts


def _malformed(tools: Sequence[PlayableTool]) -> _Scripts:
    scripts: _Scripts = []
    for tool in tools:
        if tool.may_be_malformed:
            scripts += [[(call,)] for call in tool.malformed()]
    return scripts


def _unknown_tool(tools: Sequence[PlayableTool]) -> _Scripts:
    stray = Call(STRAY_TOOL)
    return [[(stray,)], [(stray, tools[0].typical)]]


def _refusal(tools: Sequence[PlayableTool]) -> _Scripts:
    return [[(Refusal(),)]]


def _endless(tools: Sequence[PlayableTool]) -> _Scripts:
    """Each of these runs is long, so only two tools get one. A single tool might be one at which the app stops."""
    endings_last = sorted(tools, key=lambda tool: tool.ends_runs)
    return [[(replace(tool.typical, forever=True),)] for tool in endings_last[:2]]


def _failing(*failures: HttpError | Disconnect) -> Callable[[Sequence[PlayableTool]], _Scripts]:
    """Each failure once, and often enough to use up the SDK's retries."""
    scripts: _Scripts = []
    for failure in failures:
        scripts.append([failure])
        scripts.append([failure] * _SDK_ATTEMPTS)
    return lambda tools: scripts


_FAULTS: dict[str, Callable[[Sequence[PlayableTool]], _Scripts]] = {
    "truncated": _truncated,
    "malformed-arguments": _malformed,
    "unknown-tool": _unknown_tool,
    "refusal": _refusal,
    "rate-limit": _failing(HttpError(429)),
    "server-error": _failing(HttpError(500), HttpError(503)),
    "disconnect": _failing(Disconnect()),
    "endless-calls": _endless,
}


def fault_names(faults: Faults | None) -> list[str]:
    """The `faults` argument, checked, and in an order that doesn't depend on the user's."""
    if faults is True:
        return list(_FAULTS)
    if faults is False or faults is None:
        return []
    names = {faults} if isinstance(faults, str) else set(faults)
    unknown = names - _FAULTS.keys()
    if unknown:
        raise ValueError(f"faults may hold {', '.join(map(repr, _FAULTS))}, not {min(map(repr, unknown))}")
    return [name for name in _FAULTS if name in names]


def faulty_scripts(names: Iterable[str], tools: Sequence[PlayableTool]) -> _Scripts:
    """Each way in which these faults show, as the turns that it takes."""
    return [script for name in names for script in _FAULTS[name](tools)]
