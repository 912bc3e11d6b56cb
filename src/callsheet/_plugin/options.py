"""The command-line options, ini keys and marker arguments."""

import argparse
import math
from contextlib import suppress
from typing import Any, get_args

import pytest

from callsheet._settings import Mode, Settings, as_list

MARKER_OPTIONS = ("allow", "deny", "ignore", "redact", "passthrough", "keep_headers", "serve")
MARKER_HELP = f"callsheet({', '.join(MARKER_OPTIONS)}): replay or record this test's cassette, and check its tool loop."


def add_to(parser: pytest.Parser) -> None:
    group = parser.getgroup("callsheet", "tool loops on the OpenAI Responses API")
    group.addoption(
        "--callsheet",
        choices=get_args(Mode),
        default="replay",
        type=str.lower,
        metavar="MODE",
        help="replay (default): no request leaves the process. record: replay while the cassette matches, "
        "then go live. rerecord: all live. accept: offline, keep the recorded replies for edited requests, "
        "and move vcrpy cassettes.",
    )
    group.addoption("--callsheet-advice", action="store_true", help="show each piece of advice in full")
    group.addoption("--callsheet-prune", action="store_true", help="delete the cassettes that this run proves unused")
    group.addoption(
        "--callsheet-seconds",
        type=_seconds,
        metavar="SECONDS",
        help="how long each fuzzer searches, in place of its max_examples",
    )
    parser.addini("callsheet_dir", "the folder of cassettes, under the root directory", default="cassettes")
    parser.addini("callsheet_allow", "rules to silence, each as RULE or RULE:TOOL", "linelist")
    parser.addini("callsheet_deny", "advice that should fail the test", "linelist")
    parser.addini("callsheet_ignore", "what may vary between runs: a JSON path, or re:PATTERN, a line", "linelist")
    parser.addini("callsheet_redact", "what must not be stored: a JSON path, or re:PATTERN, a line", "linelist")
    parser.addini("callsheet_passthrough", "hosts to leave alone", "linelist")
    parser.addini("callsheet_keep_headers", "response headers to store besides the usual ones", "linelist")
    parser.addini("callsheet_models", "the project's models, each on a line as MODEL: REASON", "linelist")
    parser.addini("callsheet_max_output", "the most characters in a tool's output", "int", Settings.max_output)
    parser.addini("callsheet_placeholder_key", "in replay, set a stand-in API key before collection", "bool", False)


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"it must be a number above 0, not {text!r}")


def settings_from(config: pytest.Config) -> Settings:
    def words(key: str) -> list[str]:
        return [word for line in config.getini(key) for word in line.replace(",", " ").split()]

    try:
        settings = Settings(
            mode=config.option.callsheet,
            allow=words("callsheet_allow"),
            deny=words("callsheet_deny"),
            ignore=config.getini("callsheet_ignore"),
            redact=config.getini("callsheet_redact"),
            passthrough=words("callsheet_passthrough"),
            keep_headers=words("callsheet_keep_headers"),
            models=dict(map(_model, config.getini("callsheet_models"))),
            max_output=_max_output(config),
            seconds=config.option.callsheet_seconds,
            shows_advice=config.option.callsheet_advice,
        )
        _validate(settings)
    except ValueError as error:
        raise pytest.UsageError(f"callsheet: in {config.inipath or 'the options'}: {error}") from None
    return settings


def _model(line: str) -> tuple[str, str]:
    # Fine-tuned and local models have colons in their names, so the one that counts has a space after it.
    model, _, reason = line.partition(": ")
    if not reason.strip():
        raise ValueError(
            f"callsheet_models: {line!r} needs its reason, as in 'gpt-5.5: plans the trip in several steps'"
        )
    return model.strip(), reason.strip()


def _max_output(config: pytest.Config) -> int:
    with suppress(TypeError, ValueError, pytest.UsageError):
        characters = int(config.getini("callsheet_max_output"))
        if characters > 0:
            return characters
    raise ValueError("callsheet_max_output must be a positive number of characters")


def _validate(settings: Settings) -> None:
    """Refuse a typo now, once, and not in every test. Each check imports its code only if its option is set."""
    if settings.allow or settings.deny:
        from callsheet._rules import Policy

        Policy.of(settings.allow, settings.deny)
    if settings.ignore or settings.redact:
        from callsheet._redaction.selectors import Selectors

        Selectors(settings.ignore, "callsheet_ignore")
        Selectors(settings.redact, "callsheet_redact")
    if settings.passthrough:
        from callsheet._relay.hosts import Hosts

        Hosts(settings.passthrough)


def marker_options(item: "pytest.Item | pytest.Collector") -> dict[str, Any]:
    """The arguments of the markers on a test, its class and its module, added up. Of `serve`, the nearest counts."""
    merged: dict[str, Any] = {}
    for marker in item.iter_markers("callsheet"):
        if marker.args or "mode" in marker.kwargs:
            raise ValueError(
                "the marker takes no mode and no path, so that a committed test can't go live. "
                "Use --callsheet=MODE, or use_cassette(path)."
            )
        for name, value in marker.kwargs.items():
            if name not in MARKER_OPTIONS:
                raise ValueError(f"the marker has no argument {name!r}. It takes {', '.join(MARKER_OPTIONS)}.")
            if name == "serve":
                merged.setdefault(name, value)
                continue
            merged.setdefault(name, []).extend(as_list(value))
    return merged
