"""A request as the model reads it. Two spellings of one prompt come out equal.

Only what is known to reach the prompt is kept, so that a field which the API adds later can't look like a change.
"""

import re
from typing import NamedTuple

from callsheet._json import Json, JsonObject, fingerprint, object_at, text_at
from callsheet._ledger import Entry
from callsheet._wire.items import REDACTED, name_of, payload_of

_WORD = re.compile(r"[^\W\d]+")
_READ_IN_A_PART = ("type", "image_url", "file_id", "file_url", "file_data", "filename", "detail")
_READ_IN_A_TOOL = ("description", "parameters", "format")


class AsRead(NamedTuple):
    """One item of a prompt."""

    kind: str
    """Such as `user message`, or `function_call for get_weather`."""
    text: str


def as_read(entry: Entry) -> AsRead:
    item = entry.item
    if entry.role == "message":
        # The API takes either of these roles for the other.
        role = "developer" if is_instruction(entry) else item.get("role")
        return AsRead(f"{role} message", content_as_text(item.get("content")))
    if entry.role == "call":
        return AsRead(f"{entry.type} for {name_of(item)}", _as_text(payload_of(item)))
    if entry.role == "output":
        return AsRead(entry.type, content_as_text(item.get("output")))
    return AsRead(entry.type, "")


def content_as_text(content: Json) -> str:
    """A string or a list of parts, as one text."""
    if isinstance(content, list):
        return "".join(map(_part_as_text, content))
    return _as_text(content)


def _part_as_text(part: Json) -> str:
    if not isinstance(part, dict):
        return _as_text(part)
    for key in ("text", "refusal"):
        text = text_at(part, key)
        if text is not None:
            return text
    return fingerprint({key: part[key] for key in _READ_IN_A_PART if part.get(key) not in (None, "auto")})


def _as_text(value: Json) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else fingerprint(value)


def tool_as_text(definition: JsonObject) -> str:
    """What a tool tells the model, besides its name. A hosted tool's settings and credentials are not in this."""
    return fingerprint({key: definition[key] for key in _READ_IN_A_TOOL if definition.get(key)})


def format_as_text(fields: JsonObject) -> str:
    """A request's `text.format`."""
    answer_format = object_at(fields.get("text"), "format")
    if not answer_format or answer_format.get("type") == "text":
        return ""
    return fingerprint({key: value for key, value in answer_format.items() if value is not None and key != "strict"})


def is_instruction(entry: Entry) -> bool:
    return entry.role == "message" and entry.item.get("role") in ("system", "developer")


def is_question(entry: Entry) -> bool:
    return entry.role == "message" and entry.item.get("role") == "user"


def is_answer(entry: Entry) -> bool:
    return entry.role == "message" and entry.item.get("role") == "assistant"


def differ(old: str, new: str) -> bool:
    """Whether two texts are known to differ. Where only one lost something to redaction, they may not."""
    return old != new and old.count(REDACTED) == new.count(REDACTED)


def is_edit(old: str, new: str) -> bool:
    """Whether `new` is `old` with changes, and not another text: they share half of the shorter one's words."""
    old_words = set(_WORD.findall(old))
    new_words = set(_WORD.findall(new))
    shortest = min(len(old_words), len(new_words))
    if not shortest:
        return bool(old and new) and old_words == new_words  # Both may be a bare number or a date.
    return 2 * len(old_words & new_words) >= shortest
