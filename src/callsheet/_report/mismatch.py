"""What a test is told when its requests and its cassette disagree. No message here exceeds 20 lines."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from os.path import commonprefix
from urllib.parse import urlsplit

from callsheet._cassette.matching.alignment import ABSENT
from callsheet._cassette.matching.compare import ADDRESS, Difference
from callsheet._edits import Edit
from callsheet._exchange import Request
from callsheet._json import Json, compact, to_bytes
from callsheet._python_source import string_or_pattern
from callsheet._redaction.selectors import spell
from callsheet._report.ignoring import selectors_for
from callsheet._settings import Selector
from callsheet._text import brief, counted, host_of, plain

_SHOWN = 3
_WIDTH = 100
_LEAD = 30  # characters of common text shown before the first that differs


def name_request(request: Request, turn: int | None) -> str:
    if turn is not None:
        return f"turn {turn}"
    return brief(f"{request.method} {host_of(request.url)}{urlsplit(request.url).path}", _WIDTH)


def changed(
    what: str, differences: Sequence[Difference], ignored: Sequence[Selector], is_echoed: Callable[[str], bool]
) -> list[str]:
    """`is_echoed` says whether a recorded reply holds some text."""
    if not differences:
        return [f"{what} differs from the recording in a value that is redacted"]
    first, *others = differences[:_SHOWN]
    lines = [f"{what} differs from the recording at {_place(first)}", *_both_values(first)]
    for difference in others:
        lines += [f"  and at {_place(difference)}", *_both_values(difference)]
    if len(differences) > _SHOWN:
        lines.append("  and in more places")
    return lines + _way_to_ignore(selectors_for(differences, is_echoed), ignored)


def edit_of(difference: Difference) -> Edit:
    recorded, sent = _spelling(difference.recorded), _spelling(difference.sent)
    start = len(commonprefix([recorded, sent]))  # noqa: RUF071
    end = len(commonprefix([recorded[start:][::-1], sent[start:][::-1]]))  # noqa: RUF071
    changed_parts = [text[start : len(text) - end] for text in (recorded, sent)]
    keys = [key for key in difference.path if not isinstance(key, int)]
    gist = sha256(to_bytes(compact([keys, difference.tool, changed_parts]))).hexdigest()
    return Edit(_place(difference), *_excerpts(difference), gist)


def not_recorded(what: str, sent: Request, *, played_before: bool) -> list[str]:
    if played_before:
        headline = f"{what} repeats a request whose recording has been played"
    else:
        headline = f"{what} is not in the recording"
    return [headline, f"    sent  {_gist(sent)}"]


def missing(what: str, sent: Request) -> list[str]:
    return [f"there is no cassette yet, and the test sent {what}", f"    sent  {_gist(sent)}"]


def unplayed(requests: Sequence[tuple[str, Request]]) -> list[str]:
    count = counted(len(requests), "recorded exchange")
    lines = [f"the test ended with {count} unplayed, from {requests[0][0]} on"]
    return lines + [f"    not sent  {what}: {_gist(request)}" for what, request in requests[:_SHOWN]]


def scrubbed(what: str) -> list[str]:
    return [
        f"{what} differs from the old cassette, and vcrpy's before_record_request would have changed it",
        "  If that hook hides a secret, name the secret in redact=. Then take the hook out of vcr_config.",
    ]


def cached_download(request: Request) -> list[str]:
    host = compact(host_of(request.url))
    return [f"  If that is a download which only a cold cache makes, leave its host alone: passthrough=[{plain(host)}]"]


def app_did_not_run(turn: str, visit: str) -> list[str]:
    return [
        f"{turn} was not sent: it was recorded while this process answered {visit}, which was replayed instead",
        "  So the app behind that address never ran. A new recording keeps it under test.",
        "  If that doesn't help, start the app and its workers before the block, as in a fixture of wider scope.",
    ]


def not_cancelled(what: str, seconds: float) -> list[str]:
    return [
        f"{what} was cancelled while recording, but this run was still waiting for it after {seconds:g} seconds",
        "  If the app's deadline has changed or gone, record again.",
    ]


def no_key() -> list[str]:
    return [
        "the app could not make an OpenAI client, and so never asked the model. The cassette that is there was kept",
        "  Recording needs a key: set OPENAI_API_KEY.",
    ]


def outage(what: str, failure: str) -> list[str]:
    return [
        f"{what} got {failure} while recording, so the cassette that is there was kept",
        "  If that was an outage or a bad key, record again once it is mended.",
        "  If the test means to meet this error, delete the cassette first.",
    ]


def _place(difference: Difference) -> str:
    if difference.path == (ADDRESS,):
        place = "the URL"
    elif difference.path:
        place = spell(difference.path)
    else:
        place = "the body"
    if difference.tool:
        place += f" (the output of {difference.tool})"
    return brief(place, 2 * _WIDTH)


def _way_to_ignore(selectors: list[Selector], ignored: Sequence[Selector]) -> list[str]:
    if not selectors:
        return []
    spelt = map(string_or_pattern, dict.fromkeys([*ignored, *selectors]))
    return [f"  If that is meant to vary: ignore=[{', '.join(spelt)}]"]


def _both_values(difference: Difference) -> list[str]:
    recorded, sent = _excerpts(difference)
    return [f"    recorded  {recorded}", f"    sent      {sent}"]


def _excerpts(difference: Difference) -> tuple[str, str]:
    """Long values are shown from shortly before they part."""
    recorded, sent = _spelling(difference.recorded), _spelling(difference.sent)
    if max(len(recorded), len(sent)) > _WIDTH:
        start = len(commonprefix([recorded, sent])) - _LEAD  # noqa: RUF071
        if start > 0:
            recorded, sent = f"...{recorded[start:]}", f"...{sent[start:]}"
    return brief(recorded, _WIDTH), brief(sent, _WIDTH)


def _spelling(value: Json) -> str:
    return "(nothing)" if value is ABSENT else compact(value)


def _gist(request: Request) -> str:
    """The newest part of a request."""
    newest = request.fields
    if request.input_list is not None and request.input_list.length > 0:
        newest = request.input_list.item
    elif isinstance(request.fields, dict):
        newest = request.fields.get("input", request.fields)
    if newest is None:
        return brief(f"{request.method} {request.url}", _WIDTH)
    return brief(compact(newest), _WIDTH)
