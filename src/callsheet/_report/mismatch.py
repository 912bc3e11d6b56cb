"""What a test is told when its requests and its cassette disagree. No message here exceeds 20 lines."""

import re
from collections.abc import Sequence
from os.path import commonprefix
from urllib.parse import urlsplit

from callsheet._cassette.matching.compare import ABSENT, ADDRESS, Difference
from callsheet._exchange import Request
from callsheet._json import Json, compact
from callsheet._redaction.selectors import Key, Wild, spell
from callsheet._settings import Selector
from callsheet._text import brief, counted, plain

_SHOWN = 3
_WIDTH = 100
_LEAD = 30  # characters of common text shown before the first that differs


def name_request(request: Request, turn: int | None) -> str:
    if turn is not None:
        return f"turn {turn}"
    url = urlsplit(request.url)
    return brief(f"{request.method} {url.netloc}{url.path}", _WIDTH)


def changed(what: str, differences: Sequence[Difference], ignored: Sequence[Selector]) -> list[str]:
    if not differences:
        return [f"{what} differs from the recording in a value that is redacted"]
    lines = [f"{what} differs from the recording at {_place(differences[0])}"]
    for index, difference in enumerate(differences[:_SHOWN]):
        recorded, sent = _excerpts(difference.recorded, difference.sent)
        lines += [f"  and at {_place(difference)}"] if index else []
        lines += [f"    recorded  {recorded}", f"    sent      {sent}"]
    if len(differences) > _SHOWN:
        lines.append("  and in more places")
    paths = [_path_to_ignore(difference) for difference in differences]
    if None not in paths:
        selectors = ", ".join(map(_source, dict.fromkeys([*ignored, *filter(None, paths)])))
        lines.append(f"  If that is meant to vary: ignore=[{selectors}]")
    elif differences[0].path in ((), (ADDRESS,)):
        lines.append('  If part of it is meant to vary, match that part: ignore=[re.compile(r"...")]')
    return lines


def not_recorded(what: str, sent: Request, *, played_before: bool) -> list[str]:
    cause = "repeats a request whose recording has been played" if played_before else "is not in the recording"
    return [f"{what} {cause}", f"    sent  {_gist(sent)}"]


def missing(what: str, sent: Request) -> list[str]:
    return [f"there is no cassette yet, and the test sent {what}", f"    sent  {_gist(sent)}"]


def unplayed(requests: Sequence[tuple[str, Request]]) -> list[str]:
    count = counted(len(requests), "recorded exchange")
    lines = [f"the test ended with {count} unplayed, from {requests[0][0]} on"]
    return lines + [f"    not sent  {what}: {_gist(request)}" for what, request in requests[:_SHOWN]]


def cached_download(request: Request) -> list[str]:
    host = compact(urlsplit(request.url).netloc.rpartition("@")[2])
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
    path = "the URL" if difference.path == (ADDRESS,) else spell(difference.path) if difference.path else "the body"
    return brief(f"{path} (the output of {difference.tool})" if difference.tool else path, 2 * _WIDTH)


def _path_to_ignore(difference: Difference) -> str | None:
    path = difference.path
    if path in ((), (ADDRESS,)) or (path[:1] == ("input",) and len(path) == 2):
        return None
    if difference.tool and re.fullmatch(r"[\w-]+", difference.tool):
        inside: list[Key | Wild] = [Wild.ANY if isinstance(key, int) else key for key in path[3:]]
        return f"output:{spell([difference.tool, *inside])}"
    return spell(path)


def _source(selector: Selector) -> str:
    text = compact(selector) if isinstance(selector, str) else f"re.compile({selector.pattern!r}{_flags(selector)})"
    return text if text.isprintable() else ascii(selector)


def _flags(pattern: re.Pattern[str]) -> str:
    flags = re.RegexFlag(pattern.flags) & ~re.UNICODE
    return f", {flags!r}" if flags else ""


def _excerpts(recorded: Json, sent: Json) -> list[str]:
    """Both values, from shortly before they part."""
    texts = ["(nothing)" if value is ABSENT else compact(value) for value in (recorded, sent)]
    start = max(len(commonprefix(texts)) - _LEAD, 0) if max(map(len, texts)) > _WIDTH else 0  # noqa: RUF071
    return [brief(f"...{text[start:]}" if start else text, _WIDTH) for text in texts]


def _gist(request: Request) -> str:
    """The newest part of a request."""
    if request.items and request.items.length:
        newest = request.items.item
    else:
        newest = request.fields.get("input", request.fields) if isinstance(request.fields, dict) else request.fields
    return brief(f"{request.method} {request.url}" if newest is None else compact(newest), _WIDTH)
