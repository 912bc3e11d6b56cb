"""Whether a tool's result sounds like an error. The API has no field for that."""

import re

from callsheet._json import Json

_ERROR_FIELDS = ("error", "errors", "err", "exception", "error_message")
_ERROR_WORDS = re.compile(
    r"(?i)\b(error|exception|invalid|unknown|not found|no such|failed|denied|unauthori[sz]ed|does not exist|must be)\b"
)


def sounds_like_an_error(value: Json) -> bool:
    """It is a guess, which may steer a search, word a report or silence a rule, but never fails a test."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not isinstance(value, dict):
        return isinstance(value, str) and bool(_ERROR_WORDS.search(value[:100]))
    if any(value.get(name) for name in _ERROR_FIELDS):
        return True
    return value.get("success") is False or value.get("ok") is False or value.get("status") in ("error", "failed")
