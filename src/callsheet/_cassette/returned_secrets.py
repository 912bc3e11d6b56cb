"""A secret that one tool returned and the model passed on to another, such as the token of a session.

The cassette has lost it in both places. But the first tool has just run again, so the second can get today's.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from callsheet._exchange import Reply, Request
from callsheet._json import Json, JsonObject
from callsheet._redaction.json_text import parse_container, respell
from callsheet._redaction.secrets import may_name_secret
from callsheet._wire.events import Frame
from callsheet._wire.items import REDACTED, answered_call, list_at, text_at

_WORD = re.compile(rf"""(?:{REDACTED}|[^\s"'<>])+""")


class _Returned(NamedTuple):
    name: str
    recorded: str
    today: str


def has_lost_arguments(reply: Reply) -> bool:
    return any(REDACTED in (text_at(item, "arguments") or "") for item in list_at(reply.body, "output"))


def with_returned_secrets(reply: Reply, played: Iterable[tuple[Request, Request]]) -> Reply:
    """`played` has each recorded request so far, with the one that this run sent in its place."""
    returned = list(_returned_in(played))
    restored: dict[str, str] = {}
    for item in list_at(reply.body, "output"):
        text = text_at(item, "arguments") or ""
        arguments = parse_container(text)
        if arguments is not None and REDACTED in text:
            restored[text] = respell(text, arguments, _restored(arguments, "", returned))
    events = None if reply.events is None else _with_deltas(_with_arguments(reply.events, restored), restored)
    return replace(reply, body=_with_arguments(reply.body, restored), events=events)


def _returned_in(played: Iterable[tuple[Request, Request]]) -> Iterator[_Returned]:
    seen = set()
    recorded_outputs: dict[str | None, Json] = {}
    todays_outputs: dict[str | None, Json] = {}
    for pair in played:
        for request, outputs in zip(pair, (recorded_outputs, todays_outputs), strict=True):
            new_items = []
            node = request.input_list
            while node and node.parent and (id(outputs), node) not in seen:
                seen.add((id(outputs), node))
                new_items.append(node.item)
                node = node.parent
            outputs.update((answered_call(item), item.get("output")) for item in new_items[::-1] if answered_call(item))
    for call_id, recorded in recorded_outputs.items():
        yield from _gaps_filled(recorded, todays_outputs.get(call_id), "")


def _gaps_filled(recorded: Json, today: Json, name: str) -> Iterator[_Returned]:
    if isinstance(recorded, dict) and isinstance(today, dict):
        for key, child in recorded.items():
            yield from _gaps_filled(child, today.get(key), name if key == "value" else key)
    elif isinstance(recorded, list) and isinstance(today, list):
        for pair in zip(recorded, today, strict=False):
            yield from _gaps_filled(*pair, name)
    elif isinstance(recorded, str) and isinstance(today, str) and REDACTED in recorded:
        if (parsed := parse_container(recorded)) is not None:
            yield from _gaps_filled(parsed, parse_container(today), name)
        elif recorded == REDACTED:
            if may_name_secret(name):  # What `redact` selects is meant to stay out of the replay.
                yield _Returned(name, recorded, today)
        else:
            for was, now in zip(_WORD.findall(recorded), _WORD.findall(today), strict=False):
                if REDACTED in was:
                    yield _Returned(name, was.rstrip(".,;)"), now.rstrip(".,;)"))


def _restored(value: Json, name: str, returned: list[_Returned]) -> Json:
    if isinstance(value, dict):
        return {key: _restored(child, key, returned) for key, child in value.items()}
    if isinstance(value, list):
        return [_restored(child, name, returned) for child in value]
    alike = [secret for secret in returned if secret.recorded == value]
    if value == REDACTED and not may_name_secret(name):
        alike = [secret for secret in alike if may_name_secret(secret.name)]
    # Nothing says which of several it was. The newest of the same name is the best guess.
    namesakes = [secret for secret in alike if secret.name == name] or alike
    return namesakes[-1].today if namesakes else value


def _with_arguments(value: Json, restored: dict[str, str]) -> Json:
    if isinstance(value, list | tuple):
        return type(value)(_with_arguments(child, restored) for child in value)
    if not isinstance(value, dict):
        return value
    changed = type(value)({key: _with_arguments(child, restored) for key, child in value.items()})
    if (arguments := text_at(value, "arguments")) in restored:
        changed["arguments"] = restored[arguments]
    return changed


def _with_deltas(frames: tuple[Frame, ...], restored: dict[str, str]) -> tuple[Frame, ...]:
    """The frames are copies. A call's first delta gets all of its arguments."""
    deltas: dict[str | None, list[JsonObject]] = {}
    for frame in frames:
        if isinstance(frame, dict) and "arguments" in str(frame.get("type")) and text_at(frame, "delta") is not None:
            deltas.setdefault(text_at(frame, "item_id"), []).append(frame)
    for first, *others in deltas.values():
        whole = "".join(frame["delta"] for frame in [first, *others])
        if whole in restored:
            first["delta"] = restored[whole]
            for frame in others:
                frame["delta"] = ""
    return frames
