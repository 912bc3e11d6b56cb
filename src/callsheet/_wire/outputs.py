"""Whether a tool's result sounds like an error. The API has no field for that."""

import re

from callsheet._json import Json

_ERROR_FIELDS = ("error", "errors", "err", "exception", "error_message")
_ERROR_WORDS = re.compile(
    r"(?i)\b(error|exception|invalid|unknown|not found|no such|failed|denied|unauthori[sz]ed|does not exist|must be)\b"
)
_NOT_YET = re.compile(r"(?i)\b(pending|queued|running|in.progress|busy|unavailable|timed?.?out|retry|try again)\b")
_STATE_FIELD = re.compile(r"(?i)status|state|code|ready|done")


def sounds_like_an_error(value: Json) -> bool:
    """It is a guess, which may steer a search, word a report or silence a rule, but never fails a test."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not isinstance(value, dict):
        return isinstance(value, str) and bool(_ERROR_WORDS.search(value[:100]))
    if any(value.get(name) for name in _ERROR_FIELDS):
        return True
    return value.get("success") is False or value.get("ok") is False or value.get("status") in ("error", "failed")


def invites_a_retry(value: Json) -> bool:
    """An error, nothing found, or not yet. None is no such result, since many a tool that worked gives that."""
    if sounds_like_an_error(value) or value is False or value in ([], {}, ""):
        return True
    if not isinstance(value, dict):
        return isinstance(value, str) and bool(_NOT_YET.search(value[:100]))
    states = [state for name, state in value.items() if _STATE_FIELD.search(name)]
    return any(map(_is_an_unfinished_state, states))


def _is_an_unfinished_state(state: Json) -> bool:
    if type(state) is int:
        return 400 <= state < 600
    return state is False or (isinstance(state, str) and bool(_NOT_YET.search(state) or _ERROR_WORDS.search(state)))
