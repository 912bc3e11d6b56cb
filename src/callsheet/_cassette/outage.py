"""Whether a new recording holds an outage. An app with a fallback passes its test during one, and must lose nothing."""

from collections import Counter
from collections.abc import Hashable, Sequence

from callsheet._cassette.matching.addresses import address
from callsheet._cassette.matching.form_fields import without_boundary
from callsheet._exchange import RawExchange, Reply, Request
from callsheet._json import Json, fingerprint, text_at
from callsheet._wire.bodies import is_event_stream
from callsheet._wire.endpoints import endpoint_of, goes_to_a_model, is_turn, speaks_api
from callsheet._wire.events import event_of, is_terminal, parse_frames
from callsheet._wire.websocket import SOCKET_METHOD

# The server is down or busy, or the key is missing, spent or revoked.
_UNAVAILABLE = frozenset({401, 402, 403, 407, 408, 429, *range(500, 600)})


def failure_of(exchange: RawExchange) -> str | None:
    """What went wrong, in a few words, if the server did not serve the request."""
    reply = exchange.reply
    if reply.error:
        return reply.error
    if reply.status is None:
        return None
    if reply.status >= 400:
        return f"HTTP {reply.status}"
    if not goes_to_a_model(exchange.sent):
        return None
    if reply.status >= 300:  # Such as to a page that asks for a login.
        return f"HTTP {reply.status}"
    if exchange.sent.connection is not None and not is_turn(exchange.sent):
        return None  # To steer too late is no failure of the server.
    if reply.events is not None or is_event_stream(reply.headers):
        return _failure_of_stream(reply)
    if _reports_failure(exchange.response):
        return "a failed response"
    is_page = "html" in reply.headers.get("content-type", "")
    lacks_body = reply.body is None and not reply.closed_early
    if is_page or (lacks_body and is_turn(exchange.sent)):
        return "no response in its reply"
    return None


def first_outage(earlier: Sequence[RawExchange], new: Sequence[RawExchange]) -> int | None:
    """The index of the first failure in `new` that no retry made good, unless `earlier` shows that it is meant."""
    failed_before = {_destination(earlier[index]) for index in _lasting_failures(earlier)}
    served_before = _served_by_destination(earlier)
    served_now = _served_by_destination(new)
    for index in _lasting_failures(new):
        destination = _destination(new[index])
        if _may_be_an_answer(new[index]):
            # It counts only if a destination that used to serve requests now serves none.
            is_outage = served_before[destination] > 0 and served_now[destination] == 0
        else:
            # It is meant only if the earlier recording failed there too, and was served there no more often.
            is_outage = destination not in failed_before or served_now[destination] < served_before[destination]
        if is_outage:
            return index
    return None


def _may_be_an_answer(exchange: RawExchange) -> bool:
    """Whether a failure is such as the 404 for an order that doesn't exist, which a healthy service gives too."""
    if exchange.reply.error or exchange.status in _UNAVAILABLE:
        return False
    if exchange.method in ("POST", SOCKET_METHOD) and goes_to_a_model(exchange.sent):
        return False
    return exchange.status is not None and exchange.status >= 400


def _failure_of_stream(reply: Reply) -> str | None:
    frames = reply.events
    if frames is None:
        frames = parse_frames((reply.raw or b"").decode(errors="replace"))
    events = [event for event in map(event_of, frames) if event]
    if any(map(_reports_failure, [*events, reply.body])):
        return "a failed response"
    must_have_an_end = reply.events is not None and not reply.closed_early  # Other APIs' streams end in other ways.
    if must_have_an_end and not any(map(is_terminal, events)):
        return "a stream with no end"
    return None


def _reports_failure(value: Json) -> bool:
    """For a body, or an event."""
    if not isinstance(value, dict):
        return False
    return bool(value.get("error")) or text_at(value, "status") == "failed" or text_at(value, "type") == "error"


def _lasting_failures(exchanges: Sequence[RawExchange]) -> list[int]:
    """The index of the first attempt of each request that failed, and was not served when it was tried again."""
    failures: dict[Hashable, int] = {}
    for index, exchange in enumerate(exchanges):
        if failure_of(exchange):
            failures.setdefault(_attempt(exchange.sent), index)
        elif failures:
            failures.pop(_attempt(exchange.sent), None)
    return list(failures.values())


def _attempt(sent: Request) -> Hashable:
    """What a request has in common with its retries."""
    return sent.method, sent.url, fingerprint(sent.fields), sent.input_list, without_boundary(sent.raw or b"")


def _served_by_destination(exchanges: Sequence[RawExchange]) -> Counter[Hashable]:
    return Counter(_destination(exchange) for exchange in exchanges if not failure_of(exchange))


def _destination(exchange: RawExchange) -> Hashable:
    """Where a request went, in a form that is the same in each recording."""
    endpoint = endpoint_of(exchange.url)
    if endpoint and speaks_api(exchange.sent):
        return exchange.method, endpoint.kind  # The ids in its path are new each time.
    return exchange.method, address(exchange.url, any_host=goes_to_a_model(exchange.sent)).place
