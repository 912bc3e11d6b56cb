"""Whether a new recording holds an outage. An app with a fallback passes its test during one, and must lose nothing."""

from collections import Counter
from collections.abc import Hashable, Sequence

from callsheet._cassette.matching.addresses import address
from callsheet._cassette.matching.form_fields import without_boundary
from callsheet._exchange import RawExchange, Request
from callsheet._json import fingerprint
from callsheet._wire.endpoints import is_turn, speaks_api
from callsheet._wire.events import event_of, is_terminal
from callsheet._wire.items import text_at

# The server is down or busy, or the key is missing, spent or revoked.
_UNAVAILABLE = frozenset({401, 402, 403, 407, 408, 429, *range(500, 600)})


def failure_of(exchange: RawExchange) -> str | None:
    """What went wrong, in a few words, if the server did not serve the request."""
    reply = exchange.reply
    if reply.error:
        return reply.error
    if reply.status in _UNAVAILABLE:
        return f"HTTP {reply.status}"
    if not is_turn(exchange.sent) or reply.closed_early:
        return None
    if reply.status == 404:  # The model is retired, or a tunnel is down.
        return "HTTP 404"
    if text_at(reply.body, "status") == "failed":
        return "a failed response"
    if reply.events is not None and not any(map(is_terminal, filter(None, map(event_of, reply.events)))):
        return "a stream with no end"
    if reply.status == 200 and reply.body is None and reply.events is None:
        return "no response in its reply"
    return None


def first_outage(earlier: Sequence[RawExchange], new: Sequence[RawExchange]) -> int | None:
    """The index of the first failure in `new` that no retry made good, unless `earlier` shows that it is meant."""
    failed_before = {_place(earlier[index]) for index in _lasting_failures(earlier)}
    served_before, served_now = _served(earlier), _served(new)
    for index in _lasting_failures(new):
        place = _place(new[index])
        if place not in failed_before or served_now[place] < served_before[place]:
            return index
    return None


def _lasting_failures(exchanges: Sequence[RawExchange]) -> list[int]:
    failures: dict[Hashable, int] = {}
    for index, exchange in enumerate(exchanges):
        if failure_of(exchange):
            failures.setdefault(_attempt(exchange.sent), index)
        elif failures:
            failures.pop(_attempt(exchange.sent), None)
    return list(failures.values())


def _attempt(sent: Request) -> Hashable:
    """What a request has in common with its retries."""
    return sent.method, sent.url, fingerprint(sent.fields), sent.items, without_boundary(sent.raw or b"")


def _served(exchanges: Sequence[RawExchange]) -> Counter[Hashable]:
    return Counter(_place(exchange) for exchange in exchanges if not failure_of(exchange))


def _place(exchange: RawExchange) -> Hashable:
    return exchange.method, address(exchange.url, any_host=speaks_api(exchange.sent)).place
