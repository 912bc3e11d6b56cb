"""Record, replay, check and fuzz tool loops on the OpenAI Responses API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from callsheet._cassette.load import load
    from callsheet._errors import CassetteError, CassetteMismatch, FuzzFailure, LoopViolation, UnsupportedSchema
    from callsheet._finding import Finding
    from callsheet._fuzz.handler import afuzz_handler, fuzz_handler
    from callsheet._fuzz.loop import afuzz_loop, fuzz_loop
    from callsheet._history import History
    from callsheet._model.parts import Call, Disconnect, HttpError, Reasoning, Refusal, Truncated
    from callsheet._model.scripts import scripts
    from callsheet._rules import check, check_tools
    from callsheet._run.block import Run
    from callsheet._run.cassette import use_cassette
    from callsheet._run.simulation import simulate
    from callsheet._schema import boundaries, from_schema, from_tool

__all__ = [
    "Call",
    "CassetteError",
    "CassetteMismatch",
    "Disconnect",
    "Finding",
    "FuzzFailure",
    "History",
    "HttpError",
    "LoopViolation",
    "Reasoning",
    "Refusal",
    "Run",
    "Truncated",
    "UnsupportedSchema",
    "afuzz_handler",
    "afuzz_loop",
    "boundaries",
    "check",
    "check_tools",
    "from_schema",
    "from_tool",
    "fuzz_handler",
    "fuzz_loop",
    "load",
    "scripts",
    "simulate",
    "use_cassette",
]

# pytest imports this package in every run, so each name is loaded on first use.
_HOMES = {
    "_cassette.load": ("load",),
    "_errors": ("CassetteError", "CassetteMismatch", "FuzzFailure", "LoopViolation", "UnsupportedSchema"),
    "_finding": ("Finding",),
    "_fuzz.handler": ("afuzz_handler", "fuzz_handler"),
    "_fuzz.loop": ("afuzz_loop", "fuzz_loop"),
    "_history": ("History",),
    "_model.parts": ("Call", "Disconnect", "HttpError", "Reasoning", "Refusal", "Truncated"),
    "_model.scripts": ("scripts",),
    "_rules": ("check", "check_tools"),
    "_run.block": ("Run",),
    "_run.cassette": ("use_cassette",),
    "_run.simulation": ("simulate",),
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
