"""Finds the unplayed exchange that stands at the same place in its conversation as an edited request."""

import re
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from callsheet._accepting.objections import objection_to
from callsheet._exchange import RawExchange, Request
from callsheet._json import Json, fingerprint, text_at
from callsheet._ledger import Ledger, Response, Turn
from callsheet._values import values_in
from callsheet._wire.endpoints import conversation_of, endpoint_of, is_turn, speaks_api
from callsheet._wire.items import answered_call, input_list, text_of
from callsheet._wire.websocket import SOCKET_METHOD

_WORD = re.compile(r"[^\W\u0e00-\u0eff\u2e80-\u9fff]+|\w")
"""In a script that has no spaces, each character counts as one."""
_MOST_RESPONSES = 200


class Counterpart(NamedTuple):
    recorded_index: int | None
    """That of the exchange, if just one fits."""
    objection: str | None = None
    """Why the request can't be accepted."""


class _Place(NamedTuple):
    """What a request follows."""

    endpoint: str
    calls: frozenset[str]
    """Those that it is the first to answer."""
    response_id: str | None
    response_text: str | None
    """Set where the app sends back only the words of that response. Several responses may have the same."""
    conversation: str | None

    def is_same_as(self, other: "_Place") -> bool:
        if self.endpoint != other.endpoint or self.calls != other.calls:
            return False
        if self.calls:
            return True
        has_same_words = self.response_text is not None and self.response_text == other.response_text
        return self.conversation == other.conversation and (self.response_id == other.response_id or has_same_words)


class _Run:
    """Follows the exchanges of one run."""

    def __init__(self) -> None:
        self.count = 0
        self._ledger = Ledger()
        self._open_calls: set[str] = set()
        """Those that the model made. An app may also send calls of its own, as examples."""
        self._said: deque[tuple[str, str | None]] = deque(maxlen=_MOST_RESPONSES)
        """The words and the id of each response, the latest first."""

    def preview(self, sent: Request) -> Turn | None:
        return self._ledger.preview(sent) if is_turn(sent) else None

    def place_of(self, sent: Request) -> _Place:
        endpoint = endpoint_of(sent.url)
        items = _input_of(sent)
        turn = self.preview(sent)
        response_id = text_at(sent.fields, "previous_response_id")
        response_text = None
        if turn and turn.follows:
            response_id = turn.follows.id
        elif response_id is None:
            response_text, response_id = self._response_quoted_in(items)
        return _Place(
            endpoint=f"{sent.method} {endpoint.path if endpoint else ''}",
            calls=frozenset(filter(None, map(answered_call, items))) & self._open_calls,
            response_id=response_id,
            response_text=response_text,
            conversation=conversation_of(sent),
        )

    def add(self, exchange: RawExchange) -> Turn | None:
        self.count += 1
        turn = self._ledger.add(exchange)
        if turn and turn.response:
            self._open_calls.difference_update(map(answered_call, _input_of(exchange.sent)))
            self._open_calls.update(call.key for call in turn.response.calls if call.key)
            if words := _words_of(turn.response).strip():
                self._said.appendleft((words, turn.response.id))
        return turn

    def _response_quoted_in(self, items: list[Json]) -> tuple[str | None, str | None]:
        """By the last message of the assistant's. The app may have labelled that, or cut it short."""
        last: Json = next((item for item in reversed(items) if text_at(item, "role") == "assistant"), {})
        quoted = text_of(last.get("content")).strip().rstrip(".\N{HORIZONTAL ELLIPSIS}")
        exact = (said for said in self._said if said[0].rstrip(".") == quoted)
        loose = (
            said for said in self._said if quoted and (said[0].rstrip(".") in quoted or said[0].startswith(quoted))
        )
        return next(chain(exact, loose), (None, None))


class Counterparts:
    def __init__(self, recorded: Sequence[RawExchange]) -> None:
        self._recorded = recorded
        self._today = _Run()
        self._turns: dict[int, Turn | None] = {}
        self._known_words: dict[int, tuple[Json, Counter[str]]] = {}

    def find(self, sent: Request, unplayed: Sequence[int], played: Callable[[int], list[RawExchange]]) -> Counterpart:
        """`played` gives this run's exchanges, from an index on."""
        if not can_be_accepted(sent):
            return Counterpart(None, "only a request that sends something to the Responses API may change")
        for exchange in played(self._today.count):
            self._today.add(exchange)
        place = self._today.place_of(sent)
        candidates = [index for index in unplayed if index in self._places and self._places[index].is_same_as(place)]
        if not candidates:
            return Counterpart(None, "no exchange that is left follows the same calls or response")
        first, *rivals = self._nearest(sent, candidates)
        rivals = [
            each for each in rivals if _identity(self._recorded[each].sent) != _identity(self._recorded[first].sent)
        ]
        rivals += self._with_far_nearer_fields(sent, first, candidates)
        if rivals:
            numbers = f"{first + 1} and {rivals[0] + 1}"
            return Counterpart(None, f"exchanges {numbers} are equally near it, so either reply might be the wrong one")
        objection = objection_to(self._recorded[first], self._turns[first], self._today.preview(sent))
        return Counterpart(first, objection)

    @cached_property
    def _places(self) -> dict[int, _Place]:
        run = _Run()
        places = {}
        for index, exchange in enumerate(self._recorded):
            if can_be_accepted(exchange.sent):
                places[index] = run.place_of(exchange.sent)
            self._turns[index] = run.add(exchange)
        return places

    def _nearest(self, sent: Request, candidates: list[int]) -> list[int]:
        """By their input, and then by their other fields."""
        with_its_input = [index for index in candidates if _has_same_input(self._recorded[index].sent, sent)]
        candidates = with_its_input or candidates
        for parts_of in (_input_of, _other_fields_of):
            if len(candidates) > 1:
                distances = self._distances(sent, candidates, parts_of)
                least = min(distances.values())
                candidates = [index for index in candidates if distances[index] == least]
        return candidates

    def _with_far_nearer_fields(self, sent: Request, nearest: int, candidates: list[int]) -> list[int]:
        """A request with one step's input and another step's instructions might be either."""
        if len(candidates) == 1:
            return []
        distances = self._distances(sent, candidates, _other_fields_of)
        return [index for index in candidates if 2 * distances[index] < distances[nearest]]

    def _distances(
        self, sent: Request, candidates: list[int], parts_of: Callable[[Request], list[Json]]
    ) -> dict[int, int]:
        """How many words only one of the two has."""
        words = self._words_in(parts_of(sent))
        by_parts: dict[tuple[int, ...], int] = {}
        distances = {}
        for index in candidates:
            parts = parts_of(self._recorded[index].sent)
            key = tuple(map(id, parts))
            if key not in by_parts:
                others = self._words_in(parts)
                by_parts[key] = (words - others).total() + (others - words).total()
            distances[index] = by_parts[key]
        return distances

    def _words_in(self, values: list[Json]) -> Counter[str]:
        words: Counter[str] = Counter()
        for value in values:
            if id(value) not in self._known_words:  # Holding `value` keeps its id its own.
                self._known_words[id(value)] = value, Counter(_WORD.findall(" ".join(values_in(value))))
            words.update(self._known_words[id(value)][1])
        return words


def can_be_accepted(sent: Request) -> bool:
    return sent.method in ("POST", SOCKET_METHOD) and isinstance(sent.fields, dict) and speaks_api(sent)


def _input_of(sent: Request) -> list[Json]:
    return sent.input_list.to_list() if sent.input_list else input_list(sent.fields.get("input"))


def _has_same_input(one: Request, other: Request) -> bool:
    return one.input_list is other.input_list and one.fields.get("input") == other.fields.get("input")


def _other_fields_of(sent: Request) -> list[Json]:
    return [value for key, value in sent.fields.items() if key != "input"]


def _words_of(response: Response) -> str:
    return "".join(text_of(issued.item.get("content")) for issued in response.output if issued.role == "message")


def _identity(request: Request) -> Hashable:
    """Requests that were the very same get their replies in the recorded order, as in replay."""
    return request.input_list, fingerprint(request.fields)
