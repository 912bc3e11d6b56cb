"""Record, replay, check and fuzz tool loops on the OpenAI Responses API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from callsheet._cassette.load import load
    from callsheet._errors import CassetteError, CassetteMismatch, FuzzFailure, LoopViolation, UnsupportedSchema
    from callsheet._finding import Finding
    from callsheet._fuzz.handler import afuzz_handler, fuzz_handler
    from callsheet._history import History
    from callsheet._rules import check, check_tools
    from callsheet._run.block import Run
    from callsheet._run.cassette import use_cassette
    from callsheet._schema import boundaries, from_schema, from_tool

__all__ = [
    "CassetteError",
    "CassetteMismatch",
    "Finding",
    "FuzzFailure",
    "History",
    "LoopViolation",
    "Run",
    "UnsupportedSchema",
    "afuzz_handler",
    "boundaries",
    "check",
    "check_tools",
    "from_schema",
    "from_tool",
    "fuzz_handler",
    "load",
    "use_cassette",
]

# pytest imports this package in every run, so each name is loaded on first use.
_HOMES = {
    "_cassette.load": ("load",),
    "_errors": ("CassetteError", "CassetteMismatch", "FuzzFailure", "LoopViolation", "UnsupportedSchema"),
    "_finding": ("Finding",),
    "_fuzz.handler": ("afuzz_handler", "fuzz_handler"),
    "_history": ("History",),
    "_rules": ("check", "check_tools"),
    "_run.block": ("Run",),
    "_run.cassette": ("use_cassette",),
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
