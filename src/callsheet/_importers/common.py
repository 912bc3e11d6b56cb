"""What the importers share: from a recorded HTTP message to an exchange."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from urllib.parse import urlsplit

from callsheet._exchange import Pool, RawExchange, Request
from callsheet._json import Json, parse_or
from callsheet._redaction.redactor import Redactor
from callsheet._wire.bodies import parse_reply

_DESCRIBE_THE_WIRE = ("content-encoding", "content-length", "transfer-encoding")


class Unusable(Exception):
    """Why a file can't be imported. Whoever knows its name adds that."""


@dataclass(frozen=True)
class Imported:
    format: str
    exchanges: tuple[RawExchange, ...]
    recorded_at: datetime
    credentials: Sequence[tuple[str, Mapping[str, str]]] = ()
    """Each request's URL and headers, which the exchanges don't keep."""

    def redacted(self, redactor: Redactor) -> tuple[RawExchange, ...]:
        for url, headers in self.credentials:
            redactor.learn(url, headers)
        return redactor.exchanges(self.exchanges)


class Message(NamedTuple):
    headers: dict[str, str]
    content: bytes
    """Decompressed."""


class Interaction(NamedTuple):
    method: Json
    url: Json
    request: Message
    status: int | None
    response: Message
    time: Json = None


def collect(format: str, noun: str, records: Json, read: Callable[[Json], Interaction], modified: datetime) -> Imported:
    """The exchanges in a file's list of `records`. `modified` dates a file that says nothing of its age."""
    if not isinstance(records, list):
        raise Unusable(f"this looks like a {format} file, but its {noun} list is missing. Is it cut short?")
    pool, exchanges, credentials, recorded_at = Pool(), [], [], None
    for number, record in enumerate(records, 1):
        try:
            interaction = read(record)
            exchanges.append(_exchange(interaction, pool))
        except Unusable as error:
            raise Unusable(f"{noun} {number} {error}") from None
        credentials.append((interaction.url, interaction.request.headers))
        recorded_at = recorded_at or moment(interaction.time) or moment(interaction.response.headers.get("date"))
    return Imported(format, tuple(exchanges), (recorded_at or modified).replace(microsecond=0), credentials)


def _exchange(interaction: Interaction, pool: Pool) -> RawExchange:
    method, url, request, status, response, _ = interaction
    if not isinstance(method, str) or not isinstance(url, str):
        raise Unusable("has a request with no method or no URL. Is the file cut short?")
    try:
        urlsplit(url)
    except ValueError:
        raise Unusable("has a URL that can't be parsed") from None
    body = parse_or(request.content)
    sent = Request(method.strip().upper(), url, raw=request.content or None)
    if body is not None:
        sent = pool.request(sent.method, url, body)
    headers = {name: value for name, value in response.headers.items() if name not in _DESCRIBE_THE_WIRE}
    exchange = RawExchange(sent, parse_reply(url, status, headers, response.content))
    if sent.raw and sent.raw.lstrip().startswith(b"{") and urlsplit(url).path.endswith("/responses"):
        # Passing over it would call a turn clean that was never read.
        raise Unusable("has a request to the model whose JSON is cut, spoilt or nested too deeply")
    return exchange


def part(record: Json, key: str) -> dict[str, Json]:
    if not isinstance(found := record.get(key) if isinstance(record, dict) else None, dict):
        raise Unusable(f"has no {key}. Is the file cut short?")
    return found


def headers_from(pairs: Iterable[tuple[Json, Json]]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for name, value in pairs:
        key, text = _text(name).lower(), _text(value)
        headers[key] = f"{headers[key]}, {text}" if key in headers else text
    return headers


def _text(value: Json) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def status_from(value: Json) -> int | None:
    """An HTTP status; None for 0 and -1, which recorders write where no reply came."""
    if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) <= 3:
        value = int(value)
    if type(value) is not int or value > 999:
        raise Unusable("has a response with no status. Is the file cut short?")
    return value if value >= 100 else None


def moment(value: Json) -> datetime | None:
    for parse in (datetime.fromisoformat, parsedate_to_datetime) if isinstance(value, str) else ():
        with suppress(ValueError, OverflowError):
            parsed = parse(value)
            return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
    return None
