"""Record, replay, check and fuzz tool loops on the OpenAI Responses API."""

from importlib import import_module
from typing import TYPE_CHECKING

from callsheet._origins.makers import watch as _watch

if TYPE_CHECKING:
    from callsheet._blocks.block import Run
    from callsheet._blocks.cassette import use_cassette
    from callsheet._blocks.simulation import simulate
    from callsheet._errors import CassetteError, CassetteMismatch, FuzzFailure, LoopViolation, UnsupportedSchema
    from callsheet._finding import Finding
    from callsheet._fuzz.conversation.api import afuzz_conversation, fuzz_conversation
    from callsheet._fuzz.handler.api import afuzz_handler, fuzz_handler
    from callsheet._fuzz.loop.api import afuzz_loop, fuzz_loop
    from callsheet._fuzz.reach.result import Reach
    from callsheet._guard.effects import EffectRefused
    from callsheet._guard.timeouts import TimedOut
    from callsheet._history import Exchange, History, ToolCall, Usage
    from callsheet._importers.detect import load
    from callsheet._relay.failures import PlayedFailure
    from callsheet._rules import check, check_tools
    from callsheet._schema import boundaries, from_schema, from_tool
    from callsheet._simulator.failures import (
        ContextOverflow,
        Disconnect,
        Expired,
        Failed,
        HttpError,
        Interrupt,
        SocketLimit,
    )
    from callsheet._simulator.links import FromOutput
    from callsheet._simulator.parts import Call, HangUp, Item, OddStream, Reasoning, Refusal, Running, Slow, Truncated
    from callsheet._simulator.script import Script, TurnFor
    from callsheet._simulator.strategy import scripts

__all__ = [
    "Call",
    "CassetteError",
    "CassetteMismatch",
    "ContextOverflow",
    "Disconnect",
    "EffectRefused",
    "Exchange",
    "Expired",
    "Failed",
    "Finding",
    "FromOutput",
    "FuzzFailure",
    "HangUp",
    "History",
    "HttpError",
    "Interrupt",
    "Item",
    "LoopViolation",
    "OddStream",
    "PlayedFailure",
    "Reach",
    "Reasoning",
    "Refusal",
    "Run",
    "Running",
    "Script",
    "Slow",
    "SocketLimit",
    "TimedOut",
    "ToolCall",
    "Truncated",
    "TurnFor",
    "UnsupportedSchema",
    "Usage",
    "afuzz_conversation",
    "afuzz_handler",
    "afuzz_loop",
    "boundaries",
    "check",
    "check_tools",
    "from_schema",
    "from_tool",
    "fuzz_conversation",
    "fuzz_handler",
    "fuzz_loop",
    "load",
    "scripts",
    "simulate",
    "use_cassette",
]

# An app makes ids and folders before any cassette is open. The plugin stops this in a run that has no test of ours.
_watch.start()

# pytest imports this package in every run, so each name is loaded on first use.
_HOMES = {
    "_importers.detect": ("load",),
    "_errors": ("CassetteError", "CassetteMismatch", "FuzzFailure", "LoopViolation", "UnsupportedSchema"),
    "_finding": ("Finding",),
    "_fuzz.conversation.api": ("afuzz_conversation", "fuzz_conversation"),
    "_fuzz.handler.api": ("afuzz_handler", "fuzz_handler"),
    "_fuzz.loop.api": ("afuzz_loop", "fuzz_loop"),
    "_fuzz.reach.result": ("Reach",),
    "_simulator.links": ("FromOutput",),
    "_guard.effects": ("EffectRefused",),
    "_guard.timeouts": ("TimedOut",),
    "_history": ("Exchange", "History", "ToolCall", "Usage"),
    "_relay.failures": ("PlayedFailure",),
    "_simulator.parts": ("Call", "HangUp", "Item", "OddStream", "Reasoning", "Refusal", "Running", "Slow", "Truncated"),
    "_simulator.failures": (
        "ContextOverflow",
        "Disconnect",
        "Expired",
        "Failed",
        "HttpError",
        "Interrupt",
        "SocketLimit",
    ),
    "_simulator.script": ("Script", "TurnFor"),
    "_simulator.strategy": ("scripts",),
    "_rules": ("check", "check_tools"),
    "_blocks.block": ("Run",),
    "_blocks.cassette": ("use_cassette",),
    "_blocks.simulation": ("simulate",),
    "_schema": ("boundaries", "from_schema", "from_tool"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = value = getattr(import_module(f"{__name__}.{home}"), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
