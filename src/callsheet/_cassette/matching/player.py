"""Hands out each recorded exchange once, to the request that means the same.

Most requests are identical to their recording, and are found by a key. For any other, the player compares the next few
that are unplayed, then those that share its rarest words, and only then all the rest.
"""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from callsheet._cassette.binding.bindings import Bindings
from callsheet._cassette.format import Recording
from callsheet._cassette.matching import format1
from callsheet._cassette.matching.addresses import address, went_to_api
from callsheet._cassette.matching.alignment import ABSENT
from callsheet._cassette.matching.compare import ADDRESS, Comparison, Difference
from callsheet._cassette.matching.conversations import Aliases
from callsheet._cassette.matching.shortlist import Shortlist
from callsheet._exchange import Request
from callsheet._json import compact, fingerprint
from callsheet._origins.stopwatch import Stamp
from callsheet._redaction.redactor import Redactor
from callsheet._redaction.selectors import Selectors
from callsheet._wire.endpoints import endpoint_of, speaks_api
from callsheet._wire.servers import is_from_sdk

_DIFFERENCES_WEIGHED = 50
_NEXT_FEW = 8


class Sender(NamedTuple):
    """Who sent a request and when, as far as that says how to match it."""

    headers: Mapping[str, str]
    is_aiohttp: bool
    stamp: Stamp | None = None
    is_served: bool = False

    @property
    def is_sdk(self) -> bool:
        """Headers are slow to read, and a request that is identical to its recording never needs them."""
        return is_from_sdk(self.headers)


class Player:
    """The recorded and the sent requests must come from one `Pool`: what is identical is then found by identity."""

    def __init__(self, recording: Recording | None, ignore: Selectors, redactor: Redactor) -> None:
        self.exchanges = recording.exchanges if recording else ()
        self._is_format_1 = recording is not None and recording.version == 1
        self._is_foreign = recording is not None and recording.is_foreign
        self._ignore = ignore
        self._redactor = redactor
        self.bindings = Bindings(
            recording.made if recording and recording.has_stamps else None,
            () if self._is_format_1 else ignore.patterns,
        )
        self._aliases = Aliases(self.exchanges)
        self._went_to_api = went_to_api(self.exchanges)
        self._kinds_of_host = sorted(set(self._went_to_api), reverse=True)
        # A plain dict gets slow to iterate as its first keys are removed.
        self._unplayed = OrderedDict((index, exchange.sent) for index, exchange in enumerate(self.exchanges))
        self._shortlist: Shortlist | None = None
        self._inputs = {recorded.input_list for recorded in self._unplayed.values()}
        self._identical: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, recorded in self._unplayed.items():
            self._identical[_identity(recorded, any_host=self._went_to_api[index])].append(index)

    @property
    def unplayed(self) -> list[int]:
        """Indexes into `exchanges`."""
        return list(self._unplayed)

    def play(self, sent: Request, sender: Sender) -> int | None:
        """The index of the exchange that answers `sent`, which is then used up."""
        for guess in self._aliases.guesses(sent):
            index = self._find_identical(guess)
            if index is None:
                index = self._first_match(guess, sender, self._candidates(guess))
            if index is not None:
                self._aliases.bind(sent, guess)
                self._use_up(index)
                return index
        return None

    def play_anyway(self, index: int, sent: Request, sender: Sender) -> None:
        """Use up an exchange that `sent` doesn't match. The values that the two have in common are bound."""
        self._begin_comparison(index, sender)
        found = list(self._comparison.differences(self._unplayed[index], sent, any_host=True))
        # A value may have moved, or may lie in an item whose shape has changed.
        self.bindings.updated(
            " ".join(compact(each.recorded) for each in found if each.recorded is not ABSENT),
            " ".join(compact(each.sent) for each in found if each.sent is not ABSENT),
        )
        self.bindings.tentative.keep()
        self._use_up(index)

    def _use_up(self, index: int) -> None:
        del self._unplayed[index]
        if self._shortlist:
            self._shortlist.remove(index)

    def can_likely_play(self, sent: Request, sender: Sender) -> bool:
        """It is often asked in vain, so it does not search the whole cassette."""
        for guess in self._aliases.guesses(sent):
            if self._find_identical(guess) is not None:
                return True
            likely = islice(self._candidates(guess), 2 * _NEXT_FEW)
            if self._first_match(guess, sender, likely, binds=False) is not None:
                return True
        return False

    def would_match(self, index: int, sent: Request, sender: Sender) -> bool:
        """Even if that exchange has been played."""
        has_its_length = _length(self.exchanges[index].sent) == _length(sent)
        return has_its_length and self._first_match(sent, sender, [index], binds=False) is not None

    def nearest(self, sent: Request, sender: Sender) -> int | None:
        """The unplayed exchange that `sent` was most likely meant to be."""

        def distance(index: int) -> tuple[bool, bool, int]:
            found = self.differences(index, self._unplayed[index], sent, sender)
            elsewhere = any(difference.path == (ADDRESS,) for difference in found)
            other_chain = any(difference.path == ("previous_response_id",) for difference in found)
            return elsewhere, other_chain, len(found)

        to_api = bool(endpoint_of(sent.url))
        candidates = [
            index
            for index, recorded in self._unplayed.items()
            if recorded.method == sent.method and bool(endpoint_of(recorded.url)) == to_api
        ]
        # Comparing costs the length of the conversation, so of the other lengths only the next few are tried.
        alike = [index for index in candidates[_NEXT_FEW:] if _length(self._unplayed[index]) == _length(sent)]
        return min(candidates[:_NEXT_FEW] + alike, key=distance, default=None)

    def differences(self, index: int, recorded: Request, sent: Request, sender: Sender) -> list[Difference]:
        """`recorded` is the request of exchange `index`, or a redacted copy of it."""
        self._begin_comparison(index, sender)
        found = self._comparison.differences(recorded, sent, any_host=self._is_any_host(index, sent, sender))
        differences = list(islice(found, _DIFFERENCES_WEIGHED))
        self.bindings.tentative.undo()
        return differences

    def learn_secrets(self, played: Iterable[tuple[Request, Request]]) -> None:
        """From recorded and sent pairs: what first gave one away may be a reply that is now replayed without it."""
        comparison = Comparison(self._ignore, self._redactor, self.exchanges, self.bindings, self._redactor.learn_value)
        self.bindings.begin_comparison(None, None)
        for recorded, sent in played:
            guess = next(self._aliases.guesses(sent))
            if not comparison.same(recorded, guess, any_host=True):  # It stopped at the first difference.
                list(comparison.differences(recorded, guess, any_host=True))
        self.bindings.tentative.undo()

    def _find_identical(self, sent: Request) -> int | None:
        if sent.input_list not in self._inputs:
            return None
        for any_host in self._kinds_of_host if speaks_api(sent) else (False,):
            indexes = self._identical.get(_identity(sent, any_host=any_host))
            while indexes:
                if indexes[0] in self._unplayed:
                    return indexes[0]
                indexes.popleft()
        return None

    def _candidates(self, sent: Request) -> Iterator[int]:
        length = _length(sent)
        for index in self._likeliest_first(sent):
            if _length(self._unplayed[index]) == length:
                yield index
        if self._ignore.root:  # Only `ignore` can make inputs of different lengths match.
            yield from (index for index, recorded in self._unplayed.items() if _length(recorded) != length)

    def _likeliest_first(self, sent: Request) -> Iterator[int]:
        yield from islice(self._unplayed, _NEXT_FEW)
        if len(self._unplayed) > _NEXT_FEW:
            self._shortlist = self._shortlist or Shortlist(self._unplayed)
            yield from self._shortlist.for_request(sent, self.bindings.recorded_words)
            yield from islice(self._unplayed, _NEXT_FEW, None)

    def _first_match(
        self, sent: Request, sender: Sender, candidates: Iterable[int], *, binds: bool = True
    ) -> int | None:
        first = None
        for index in candidates:
            if self._matches(index, sent, sender):
                first = index
                break
        if binds and first is not None:
            self.bindings.tentative.keep()
        else:
            self.bindings.tentative.undo()
        return first

    def _matches(self, index: int, sent: Request, sender: Sender) -> bool:
        recorded = self.exchanges[index].sent
        any_host = self._is_any_host(index, sent, sender)
        self._begin_comparison(index, sender)
        if self._comparison.same(recorded, sent, any_host=any_host):
            return True
        if not self.may_be_respelt(sender):
            return False
        return self._comparison.same(recorded, format1.respelt(sent, recorded), any_host=any_host)

    def may_be_respelt(self, sender: Sender) -> bool:
        """Format 1 has an aiohttp request in another spelling than the one that is sent."""
        return self._is_format_1 and sender.is_aiohttp

    def _begin_comparison(self, index: int, sender: Sender) -> None:
        self.bindings.begin_comparison(self.exchanges[index].stamp, sender.stamp)

    def _is_any_host(self, index: int, sent: Request, sender: Sender) -> bool:
        return (self._went_to_api[index] and speaks_api(sent)) or sender.is_served or sender.is_sdk

    @cached_property
    def _comparison(self) -> Comparison:
        return Comparison(self._ignore, self._redactor, self.exchanges, self.bindings, was_filtered=self._is_foreign)


def _length(request: Request) -> int | None:
    return request.input_list.length if request.input_list else None


def _identity(request: Request, *, any_host: bool) -> Hashable:
    place, query = address(request.url, any_host=any_host)
    body: Hashable
    if isinstance(request.fields, dict):
        body = frozenset(zip(request.fields, map(id, request.fields.values()), strict=True))
    else:
        body = fingerprint(request.fields)
    return request.method, place, fingerprint(query) if query else "", body, request.input_list, request.raw
