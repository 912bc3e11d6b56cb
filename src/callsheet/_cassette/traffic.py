"""Whether two recordings hold the same traffic. The order of finishing, and the times, are chance."""

from collections import Counter
from collections.abc import Hashable, Sequence
from hashlib import blake2b
from itertools import groupby

from callsheet._cassette.format import Recording
from callsheet._cassette.matching.addresses import address
from callsheet._cassette.matching.form_fields import without_boundary
from callsheet._exchange import Items, RawExchange
from callsheet._json import Json, encoded
from callsheet._wire.endpoints import other_api_path, speaks_api
from callsheet._wire.items import answered_call, text_at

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
    essences = _Essences()
    if len(one.own_apps) != len(other.own_apps):
        return False
    return Counter(map(essences.of, one.exchanges)) == Counter(map(essences.of, other.exchanges))


class _Essences:
    """Digests, so that memory does not follow the size of each request."""

    def __init__(self) -> None:
        self._inputs: dict[Items, tuple[bytes, int]] = {}

    def of(self, exchange: RawExchange) -> Hashable:
        sent, reply = exchange.sent, exchange.reply
        fields = sent.fields
        if isinstance(fields, dict) and isinstance(fields.get("messages"), list) and other_api_path(sent.url):
            fields = fields | {"messages": _with_outputs_sorted(fields["messages"])}
        place, query = address(sent.url, any_host=speaks_api(sent))
        request = [sent.method, place, query, fields]
        headers = {name: value for name, value in reply.headers.items() if name not in _PER_REQUEST_HEADERS}
        events = [_without_times(frame) for frame in reply.events or ()]
        ending = [reply.error, text_at(reply.exception, "class"), reply.closed_early, reply.deadline is None]
        answer = [reply.status, reply.reason, reply.encoding, headers, _without_times(reply.body), events, ending]
        return (
            _digest(encoded([request, answer, exchange.in_teardown], sort=True)),
            self._input(sent.input_list) if sent.input_list else None,
            _digest(without_boundary(sent.raw or b"")),
            _digest(reply.raw or b""),
        )

    def _input(self, items: Items) -> tuple[bytes, int]:
        """A digest of all but the last run of outputs, and the sum of theirs, which is the same in any order."""
        unseen = []
        while items.parent and items not in self._inputs:
            unseen.append(items)
            items = items.parent
        before, outputs = self._inputs.get(items, (b"", 0))
        for node in reversed(unseen):
            item = _digest(encoded(node.item, sort=True))
            if answered_call(node.item):
                outputs += int.from_bytes(item)
            else:
                before, outputs = _digest(b"%b %d %b" % (before, outputs, item)), 0
            self._inputs[node] = before, outputs
        return before, outputs


def _digest(content: bytes) -> bytes:
    return blake2b(content, digest_size=20).digest()


def _with_outputs_sorted(messages: Sequence[Json]) -> list[Json]:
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
