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
    """The exchanges in a file's list of `records`, each of which messages call a `noun`.

    `modified` dates a file that says nothing of its age.
    """
    if not isinstance(records, list):
        raise Unusable(f"this looks like a {format} file, but its {noun} list is missing. Is it cut short?")
    pool = Pool()
    exchanges = []
    credentials = []
    recorded_at = None
    for number, record in enumerate(records, 1):
        try:
            interaction = read(record)
            exchanges.append(_exchange(interaction, pool))
        except Unusable as error:
            raise Unusable(f"{noun} {number} {error}") from None
        credentials.append((interaction.url, interaction.request.headers))
        if recorded_at is None:
            recorded_at = moment(interaction.time)
        if recorded_at is None:
            recorded_at = moment(interaction.response.headers.get("date"))
    if recorded_at is None:
        recorded_at = modified
    return Imported(format, tuple(exchanges), recorded_at.replace(microsecond=0), credentials)


def _exchange(interaction: Interaction, pool: Pool) -> RawExchange:
    request = _request(interaction.method, interaction.url, interaction.request.content, pool)
    response = interaction.response
    headers = {name: value for name, value in response.headers.items() if name not in _DESCRIBE_THE_WIRE}
    return RawExchange(request, parse_reply(interaction.url, interaction.status, headers, response.content))


def _request(method: Json, url: Json, content: bytes, pool: Pool) -> Request:
    if not isinstance(method, str) or not isinstance(url, str):
        raise Unusable("has a request with no method or no URL. Is the file cut short?")
    try:
        path = urlsplit(url).path
    except ValueError:
        raise Unusable("has a URL that can't be parsed") from None
    method = method.strip().upper()
    if not content:
        return Request(method, url)
    body = parse_or(content)
    if body is not None:
        return pool.request(method, url, body)
    if content.lstrip().startswith(b"{") and path.endswith("/responses"):
        # If this were kept as bytes, the rules would pass a turn that they never read.
        raise Unusable("has a request to the model whose JSON is cut, spoilt or nested too deeply")
    return Request(method, url, raw=content)


def required_object(record: Json, key: str) -> dict[str, Json]:
    found = record.get(key) if isinstance(record, dict) else None
    if not isinstance(found, dict):
        raise Unusable(f"has no {key}. Is the file cut short?")
    return found


def headers_from(pairs: Iterable[tuple[Json, Json]]) -> dict[str, str]:
    """Headers by their names in lower case. The values of a repeated one are joined with commas."""
    headers: dict[str, str] = {}
    for name, value in pairs:
        key = _text(name).lower()
        if key in headers:
            headers[key] += f", {_text(value)}"
        else:
            headers[key] = _text(value)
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
    """The time in an ISO 8601 or an HTTP date. One with no zone is taken to be in UTC."""
    if not isinstance(value, str):
        return None
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            parsed = parse(value)
            if parsed.tzinfo is None:
                return parsed.replace(tzinfo=UTC)
            return parsed.astimezone(UTC)
    return None
