"""How much of a URL counts when matching. The model's server may move, but another service's host and path are data."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from callsheet._exchange import RawExchange
from callsheet._json import text_at
from callsheet._wire.endpoints import endpoint_of, is_turn, other_api_path, speaks_api
from callsheet._wire.servers import is_loopback

_SERVER_PARAMETERS = ("api-version", "beta")
_USUAL_PREFIX = re.compile(r"(/api|/openai)?(/v1)?|.*/openai(/v1)?")
_API_OBJECTS = ("response", "conversation", "list")


class Address(NamedTuple):
    place: str
    query: Mapping[str, list[str]]


@lru_cache(maxsize=1024)
def address(url: str, *, any_host: bool) -> Address:
    """`any_host` is for the model's server, and leaves out its host and the prefix of its paths."""
    parts = urlsplit(url)
    query = parse_qs(parts.query, keep_blank_values=True, errors="surrogateescape")
    if any_host:
        endpoint = endpoint_of(url)
        path = endpoint.path if endpoint else other_api_path(url)
        if path:
            return Address(path, {name: values for name, values in query.items() if name not in _SERVER_PARAMETERS})
    if is_loopback(parts.hostname):
        host = "localhost"  # A local server gets another port in each run.
    else:
        host = re.sub(r"^.*@|:(80|443)$", "", parts.netloc.lower())
    return Address(f"{host}{parts.path or '/'}", query)


def went_to_api(exchanges: Sequence[RawExchange]) -> list[bool]:
    """For each exchange, whether it was with the Responses API, and not with a service whose path ends alike."""
    bases = [_base_of(exchange.url) if _looks_like_api(exchange) else None for exchange in exchanges]
    model_bases = {base for base, exchange in zip(bases, exchanges, strict=True) if base and _asks_a_model(exchange)}
    usual_bases = {base for base in set(bases) if base and _USUAL_PREFIX.fullmatch(urlsplit(base).path)}
    return [base in model_bases or base in usual_bases for base in bases]


def _looks_like_api(exchange: RawExchange) -> bool:
    reply = exchange.reply
    if not speaks_api(exchange.sent):
        return False
    if reply.status is None or reply.status >= 300 or reply.events is not None or not (reply.body or reply.raw):
        return True  # The reply says nothing against it.
    has_output = isinstance((reply.body or {}).get("output"), list)
    return has_output or (text_at(reply.body, "object") or "").startswith(_API_OBJECTS)


def _asks_a_model(exchange: RawExchange) -> bool:
    sent = exchange.sent
    return is_turn(sent) and ("model" in sent.fields or isinstance(sent.fields.get("prompt"), dict))


@lru_cache(maxsize=1024)
def _base_of(url: str) -> str:
    parts, endpoint = urlsplit(url), endpoint_of(url)
    prefix = parts.path.rstrip("/").removesuffix(endpoint.path if endpoint else "")
    return f"//{parts.netloc}{prefix}"
