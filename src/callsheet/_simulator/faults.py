"""What an unhealthy model or server does, by the names in `faults`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from callsheet._simulator.director import STRAY_TOOL
from callsheet._simulator.script import Call, Disconnect, HttpError, Move, Reasoning, Refusal, Truncated
from callsheet._simulator.tools import PlayableTool

Faults = bool | str | Iterable[str]
_Runs = list[list[Move]]

_SENDS = 3  # The SDK retries twice.


def _truncated(tools: Sequence[PlayableTool]) -> _Runs:
    call = tools[0].typical
    parts: list[Call | str | Reasoning] = [*(tool.typical for tool in tools), "Here is what I found.", Reasoning()]
    moves: list[Move] = [(Truncated(part),) for part in parts]
    return [[move] for move in [*moves, (call, Truncated(call))]]


def _malformed(tools: Sequence[PlayableTool]) -> _Runs:
    return [[(call,)] for tool in tools if tool.may_be_malformed for call in tool.malformed()]


def _endless(tools: Sequence[PlayableTool]) -> _Runs:
    """Each run is long, so not for every tool; but one or two may be those that end the run."""
    return [[(replace(tool.typical, forever=True),)] for tool in sorted(tools, key=lambda tool: tool.ends_runs)[:2]]


def _failing(*failures: HttpError | Disconnect) -> Callable[[Sequence[PlayableTool]], _Runs]:
    return lambda tools: [[failure] * times for failure in failures for times in (1, _SENDS)]


_FAULTS: dict[str, Callable[[Sequence[PlayableTool]], _Runs]] = {
    "truncated": _truncated,
    "malformed-arguments": _malformed,
    "unknown-tool": lambda tools: [[(Call(STRAY_TOOL),)], [(Call(STRAY_TOOL), tools[0].typical)]],
    "refusal": lambda tools: [[(Refusal(),)]],
    "rate-limit": _failing(HttpError(429)),
    "server-error": _failing(HttpError(500), HttpError(503)),
    "disconnect": _failing(Disconnect()),
    "endless-calls": _endless,
}


def fault_names(faults: Faults | None) -> list[str]:
    if isinstance(faults, bool | None):
        return list(_FAULTS) if faults else []
    names = {faults} if isinstance(faults, str) else set(faults)
    if unknown := names - _FAULTS.keys():
        raise ValueError(f"faults may hold {', '.join(map(repr, _FAULTS))}, not {min(map(repr, unknown))}")
    return [name for name in _FAULTS if name in names]


def faulty_runs(names: Iterable[str], tools: Sequence[PlayableTool]) -> _Runs:
    """Each way in which these faults show, as the turns that it takes."""
    return [run for name in names for run in _FAULTS[name](tools)]
