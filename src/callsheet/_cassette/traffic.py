"""Whether two recordings hold the same traffic. The order of finishing, and the times, are chance."""

from collections import Counter
from collections.abc import Hashable, Sequence
from hashlib import blake2b
from itertools import groupby
from typing import NamedTuple

from callsheet._cassette.format import Recording
from callsheet._cassette.matching.addresses import address
from callsheet._cassette.matching.form_fields import without_boundary
from callsheet._exchange import Items, RawExchange, Reply, Request
from callsheet._json import Json, encoded, text_at
from callsheet._wire.endpoints import other_api_path, speaks_api
from callsheet._wire.items import answered_call

_PER_REQUEST_HEADERS = (
    "age",
    "date",
    "expires",
    "last-modified",
    "openai-processing-ms",
    "retry-after",
    "retry-after-ms",
    "x-request-id",
)
_TIMES = ("created_at", "completed_at", "expires_at")


def is_same_traffic(one: Recording, other: Recording) -> bool:
    if len(one.own_apps) != len(other.own_apps):
        return False
    digests = _Digests()
    return Counter(map(digests.of, one.exchanges)) == Counter(map(digests.of, other.exchanges))


class _InputDigest(NamedTuple):
    """Stands for an `input`. Tools may finish in any order, so outputs that are next to each other may too."""

    ordered: bytes = b""
    """A digest of all but the outputs at the end."""
    last_outputs: int = 0
    """The sum of those outputs' digests, which is the same in any order."""

    def followed_by(self, item: Json) -> "_InputDigest":
        item_digest = _digest(encoded(item, sort=True))
        if answered_call(item):
            return _InputDigest(self.ordered, self.last_outputs + int.from_bytes(item_digest))
        return _InputDigest(_digest(b"%b %d %b" % (self.ordered, self.last_outputs, item_digest)))


class _Digests:
    """Reduces exchanges to digests, so that memory does not follow the size of each request."""

    def __init__(self) -> None:
        self._inputs: dict[Items, _InputDigest] = {}

    def of(self, exchange: RawExchange) -> Hashable:
        """Equal for two exchanges that differ only by chance."""
        sent, reply = exchange.sent, exchange.reply
        parsed_parts = [_essence_of_request(sent), _essence_of_reply(reply), exchange.in_teardown]
        return (
            _digest(encoded(parsed_parts, sort=True)),
            self._of_input(sent.input_list),
            _digest(without_boundary(sent.raw or b"")),
            _digest(reply.raw or b""),
        )

    def _of_input(self, items: Items | None) -> _InputDigest | None:
        if items is None:
            return None
        start, rest = items.split(self._inputs)
        digest = self._inputs.get(start, _InputDigest())
        for node in rest:
            digest = digest.followed_by(node.item)
            self._inputs[node] = digest
        return digest


def _essence_of_request(sent: Request) -> Json:
    """All that counts in a request, but for its `input` list and a body that is not JSON."""
    fields = sent.fields
    if isinstance(fields, dict) and isinstance(fields.get("messages"), list) and other_api_path(sent.url):
        fields = fields | {"messages": _with_outputs_sorted(fields["messages"])}
    place, query = address(sent.url, any_host=speaks_api(sent))
    return [sent.method, place, query, fields, sent.connection]


def _essence_of_reply(reply: Reply) -> Json:
    """All that counts in a reply, but for a body that is kept as bytes."""
    headers = {name: value for name, value in reply.headers.items() if name not in _PER_REQUEST_HEADERS}
    events = [_without_times(frame) for frame in reply.events or ()]
    ending = [
        reply.error,
        text_at(reply.exception, "class"),
        reply.closed_early,
        reply.deadline is None,
        reply.is_stale,
        reply.close_code,
    ]
    return [reply.status, reply.reason, reply.encoding, headers, _without_times(reply.body), events, ending]


def _digest(content: bytes) -> bytes:
    return blake2b(content, digest_size=20).digest()


def _with_outputs_sorted(messages: Sequence[Json]) -> list[Json]:
    """The `messages` of Chat Completions, with each run of tool messages in the order of their calls' ids."""
    ordered: list[Json] = []
    for _, run in groupby(messages, key=lambda message: answered_call(message) is None):
        ordered += sorted(run, key=lambda message: answered_call(message) or "")
    return ordered


def _without_times(value: Json) -> Json:
    """A body from the API, or an event that carries one."""
    if not isinstance(value, dict):
        return value
    kept = {key: child for key, child in value.items() if key not in _TIMES}
    if "response" in kept:
        kept["response"] = _without_times(kept["response"])
    return kept
