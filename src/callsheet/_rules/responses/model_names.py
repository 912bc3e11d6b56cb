"""Which model a request asks for."""

import re
from collections.abc import Iterator
from functools import lru_cache

from callsheet._json import text_at
from callsheet._ledger import Turn
from callsheet._rules.rule import Defect, rule
from callsheet._rules.subjects import WrongModel
from callsheet._settings import Settings
from callsheet._text import brief
from callsheet._wire.items import REDACTED

TABLE_DATE = "2026-12-25"
SHUTDOWNS = {
    "2026-02-12": "codex-mini-latest",
    "2026-07-23": "computer-use-preview gpt-5-chat-latest gpt-5.1-codex",
    "2026-08-10": "gpt-5.2-chat-latest",
    "2026-10-23": "gpt-3.5-turbo gpt-4 gpt-4-0613 gpt-4-turbo gpt-4.1-nano gpt-4o-2024-05-13 o1 o3-mini o4-mini",
    "2026-12-11": "gpt-5 gpt-5-mini gpt-5-nano gpt-5-pro o3 o3-pro",
    "2027-01-14": "gpt-4.1 gpt-4.1-mini gpt-4o gpt-4o-mini",
    "2027-04-01": "gpt-5.1 gpt-5.3-codex gpt-5.4-nano",
}
_SHUTDOWN_OF = {model: date for date, models in SHUTDOWNS.items() for model in models.split()}
_SNAPSHOT = re.compile(r"-\d{4}-\d\d-\d\d$")


@rule("broken", on="settings")
def unapproved_model(turn: Turn, settings: Settings) -> Iterator[Defect]:
    """`callsheet_models` lists the project's models, and this is not one.

    The setting holds lines of `model: reason`, so that each choice of model is made once and says why. A request for
    any other is a stray default or a leftover. Names must match exactly. Without the setting, any model will do.
    """
    if not settings.models:
        return
    model = text_at(turn.fields, "model")
    if model and model not in settings.models and REDACTED not in model:
        yield Defect(
            what=f"turn {turn.number} asks for {brief(model)}, which callsheet_models doesn't list",
            evidence=[f"listed  {name}: {reason}" for name, reason in list(settings.models.items())[:8]],
            fix="use one of those, or add a line to callsheet_models:",
            example=f"{brief(model)}: why this model",
            cause=model,
            explains=[WrongModel(model)],
        )


@rule("advice", on="turn")
def retired_model(turn: Turn) -> Iterator[Defect]:
    """The model has a shutdown date.

    A cassette replays for ever, so it can hide that the real API no longer serves its model. The dates come from a
    table in this release, and are never compared with today's: a test gives the same result on any day.
    `GET /v1/models` has the current ones. Azure keeps its own dates, so requests to it are not judged.
    """
    model = text_at(turn.fields, "model")
    if not model:
        return
    date = _shutdown_date(model)
    if date and not _is_azure(turn.request.url):
        yield Defect(
            what=f"turn {turn.number} asks for {brief(model)}, whose shutdown date is {date}",
            evidence=[f"as known on {TABLE_DATE}"],
            fix="move to a current model, and record again.",
            cause=model,
            subject=WrongModel(model),
        )


@lru_cache(maxsize=64)
def _shutdown_date(model: str) -> str | None:
    """A snapshot that has no date of its own goes with its model."""
    return _SHUTDOWN_OF.get(model) or _SHUTDOWN_OF.get(_SNAPSHOT.sub("", model))


def _is_azure(url: str) -> bool:
    return ".azure.com" in url or "api-version=" in url
