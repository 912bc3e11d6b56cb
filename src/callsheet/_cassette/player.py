"""Hands out each recorded exchange once, to the request that means the same."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from itertools import islice

from callsheet._cassette.compare import ADDRESS, Comparison, Difference, address
from callsheet._cassette.conversations import Aliases
from callsheet._cassette.redact import Redactor
from callsheet._cassette.selectors import Selectors, tool_names
from callsheet._exchange import Exchange, Request
from callsheet._json import fingerprint
from callsheet._wire.endpoints import endpoint_of, speaks_api

_DIFFERENCES_WEIGHED = 50
_NEXT_FEW = 8


class Player:
    """The recorded and the sent requests must come from one `Pool`: what is identical is then found by identity."""

    def __init__(self, exchanges: Sequence[Exchange], ignore: Selectors, redactor: Redactor) -> None:
        self.exchanges = exchanges
        self._ignore, self._redactor = ignore, redactor
        self._aliases = Aliases(exchanges)
        self._unplayed = dict(enumerate(exchanges))
        self._identical: dict[Hashable, list[int]] = defaultdict(list)
        for index, exchange in enumerate(exchanges):
            self._identical[_identity(exchange._sent)].append(index)

    @property
    def unplayed(self) -> list[Exchange]:
        return list(self._unplayed.values())

    def play(self, sent: Request, *, any_host: bool) -> Exchange | None:
        for reading in self._aliases.readings(sent):
            if (index := self._find(reading, any_host)) is not None:
                self._aliases.bind(sent, reading)
                return self._unplayed.pop(index)
        return None

    def can_play(self, sent: Request, *, any_host: bool) -> bool:
        return any(self._find(reading, any_host) is not None for reading in self._aliases.readings(sent))

    def _find(self, sent: Request, any_host: bool) -> int | None:
        for index in self._identical.get(_identity(sent), ()):
            if index in self._unplayed:
                return index
        # Only `ignore` can make inputs of different lengths match.
        length = sent.items and sent.items.length
        for same_length in (True, False) if self._ignore.root else (True,):
            for index, exchange in self._unplayed.items():
                recorded = exchange._sent
                if ((recorded.items and recorded.items.length) == length) is same_length and self._comparison.same(
                    recorded, sent, any_host=any_host
                ):
                    return index
        return None

    def nearest(self, sent: Request, *, any_host: bool) -> Exchange | None:
        """The unplayed exchange that `sent` was most likely meant to be."""

        def distance(exchange: Exchange) -> tuple[bool, bool, int]:
            found = self.differences(exchange._sent, sent, any_host=any_host)
            elsewhere = any(difference.path == (ADDRESS,) for difference in found)
            other_chain = any(difference.path == ("previous_response_id",) for difference in found)
            return elsewhere, other_chain, len(found)

        to_model = bool(endpoint_of(sent.url))
        candidates = [
            e for e in self._unplayed.values() if e.method == sent.method and bool(endpoint_of(e.url)) == to_model
        ]
        # Comparing costs the length of the conversation, so of the other lengths only the next few are tried.
        length = sent.items and sent.items.length
        alike = [e for e in candidates[_NEXT_FEW:] if (e._sent.items and e._sent.items.length) == length]
        return min(candidates[:_NEXT_FEW] + alike, key=distance, default=None)

    def learn_secrets(self, played: Iterable[tuple[Request, Request]]) -> None:
        """From recorded and sent pairs: what first gave one away may be a reply that is now replayed without it."""
        comparison = Comparison(self._ignore, self._redactor, tool_names(self.exchanges), self._redactor.learn_value)
        for recorded, sent in played:
            comparison.same(recorded, next(self._aliases.readings(sent)), any_host=True)

    def differences(self, recorded: Request, sent: Request, *, any_host: bool) -> list[Difference]:
        return list(islice(self._comparison.differences(recorded, sent, any_host=any_host), _DIFFERENCES_WEIGHED))

    @cached_property
    def _comparison(self) -> Comparison:
        return Comparison(self._ignore, self._redactor, tool_names(self.exchanges))


def _identity(request: Request) -> Hashable:
    place, query = address(request.url, any_host=speaks_api(request))
    fields = request.fields
    body = (
        frozenset(zip(fields, map(id, fields.values()), strict=True))
        if isinstance(fields, dict)
        else fingerprint(fields)
    )
    return request.method, place, (query and fingerprint(query)) or "", body, request.items, request.raw
