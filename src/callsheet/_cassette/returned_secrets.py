"""A secret that one tool returned and the model passed on to another, such as the token of a session.

The cassette has lost it in both places. But the first tool has just run again, so the second can get today's:

    login's output, recorded    {"token": "<redacted>"}
    login's output, today       {"token": "t-5150"}
    the next call, recorded     fetch(token="<redacted>")
    the next call, as played    fetch(token="t-5150")
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from callsheet._exchange import Items, Reply, Request
from callsheet._json import Json, list_at, text_at
from callsheet._redaction.json_text import parse_container, respell
from callsheet._redaction.secrets import may_name_secret
from callsheet._wire.events import with_deltas_changed
from callsheet._wire.items import REDACTED, answered_call

_WORD = re.compile(rf"""(?:{REDACTED}|[^\s"'<>])+""")
_ENDS_A_SENTENCE = ".,;)"


class _Returned(NamedTuple):
    """A secret in a tool's output."""

    name: str
    """The field that holds it."""
    recorded: str
    """The placeholder, or a word such as a URL that has the placeholder in it."""
    today: str


def has_lost_arguments(reply: Reply) -> bool:
    return any(REDACTED in (text_at(item, "arguments") or "") for item in list_at(reply.body, "output"))


def with_returned_secrets(reply: Reply, played: Iterable[tuple[Request, Request]]) -> Reply:
    """`played` has each recorded request so far, with the one that this run sent in its place."""
    returned = _returned_in(list(played))
    restored: dict[str, str] = {}  # The text of a call's arguments, by its text in the cassette.
    for item in list_at(reply.body, "output"):
        text = text_at(item, "arguments") or ""
        arguments = parse_container(text)
        if arguments is not None and REDACTED in text:
            restored[text] = respell(text, arguments, _restored(arguments, "", returned))
    events = None
    if reply.events is not None:
        frames = with_deltas_changed(reply.events, lambda text: restored.get(text, text))
        events = _with_arguments(tuple(frames), restored)
    return reply._replace(body=_with_arguments(reply.body, restored), events=events)


def _returned_in(played: list[tuple[Request, Request]]) -> list[_Returned]:
    recorded_outputs = _outputs_by_call(recorded for recorded, _ in played)
    todays_outputs = _outputs_by_call(sent for _, sent in played)
    returned: list[_Returned] = []
    for call_id, recorded in recorded_outputs.items():
        returned += _gaps_filled(recorded, todays_outputs.get(call_id), "")
    return returned


def _outputs_by_call(requests: Iterable[Request]) -> dict[str, Json]:
    outputs = {}
    seen: set[Items] = set()
    for request in requests:
        if request.input_list is None:
            continue
        for item in request.input_list.take_unseen(seen):
            call_id = answered_call(item)
            if call_id:
                outputs[call_id] = item.get("output")
    return outputs


def _gaps_filled(recorded: Json, today: Json, name: str) -> Iterator[_Returned]:
    """What `today` has in each place where `recorded` lost a secret. `name` is the field that holds both."""
    if isinstance(recorded, dict) and isinstance(today, dict):
        for key, child in recorded.items():
            child_name = name if key == "value" else key  # As in {"token": {"value": ...}}.
            yield from _gaps_filled(child, today.get(key), child_name)
    elif isinstance(recorded, list) and isinstance(today, list):
        for recorded_child, todays_child in zip(recorded, today, strict=False):
            yield from _gaps_filled(recorded_child, todays_child, name)
    elif isinstance(recorded, str) and isinstance(today, str) and REDACTED in recorded:
        yield from _gaps_filled_in_text(recorded, today, name)


def _gaps_filled_in_text(recorded: str, today: str, name: str) -> Iterator[_Returned]:
    parsed = parse_container(recorded)
    if parsed is not None:
        yield from _gaps_filled(parsed, parse_container(today), name)
    elif recorded == REDACTED:
        if may_name_secret(name):  # What `redact` selects is meant to stay out of the replay.
            yield _Returned(name, recorded, today)
    else:
        for recorded_word, todays_word in zip(_WORD.findall(recorded), _WORD.findall(today), strict=False):
            if REDACTED in recorded_word:
                yield _Returned(name, recorded_word.rstrip(_ENDS_A_SENTENCE), todays_word.rstrip(_ENDS_A_SENTENCE))


def _restored(value: Json, name: str, returned: list[_Returned]) -> Json:
    """A call's arguments, or their field `name`, with today's secrets."""
    if isinstance(value, dict):
        return {key: _restored(child, key, returned) for key, child in value.items()}
    if isinstance(value, list):
        return [_restored(child, name, returned) for child in value]
    candidates = [secret for secret in returned if secret.recorded == value]
    if value == REDACTED and not may_name_secret(name):
        candidates = [secret for secret in candidates if may_name_secret(secret.name)]
    if not candidates:
        return value
    # Nothing says which of several it was. The newest of the same name is the best guess.
    namesakes = [secret for secret in candidates if secret.name == name]
    return (namesakes or candidates)[-1].today


def _with_arguments(value: Json, restored: dict[str, str]) -> Json:
    """A copy of a body or of events, with each call's `arguments` restored. A `BareEvent` stays one."""
    if isinstance(value, list | tuple):
        return type(value)(_with_arguments(child, restored) for child in value)
    if not isinstance(value, dict):
        return value
    copy = type(value)({key: _with_arguments(child, restored) for key, child in value.items()})
    arguments = text_at(value, "arguments")
    if arguments in restored:
        copy["arguments"] = restored[arguments]
    return copy
