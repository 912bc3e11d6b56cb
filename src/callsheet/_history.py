"""What users see of a run: thin views that hand out copies, so that nothing they do can change it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from callsheet._exchange import Pool, RawExchange, Reply
from callsheet._json import Json, JsonObject, clone, fingerprint
from callsheet._ledger import Issued, RawHistory
from callsheet._wire.bodies import JSON_HEADERS, STREAM_HEADERS, stream_reply
from callsheet._wire.items import arguments_of, list_at, name_of, result_of
from callsheet._wire.tools import DECLARING_ITEMS, flatten, lists_in

T = TypeVar("T")


class Listing(tuple[T, ...]):
    """A tuple that also equals a list with the same members, and looks like one."""

    __slots__ = ()
    __hash__ = tuple.__hash__

    def __eq__(self, other: object) -> bool:
        return tuple.__eq__(self, tuple(other) if isinstance(other, list) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return repr(list(self))


@dataclass(frozen=True, slots=True, repr=False)
class Exchange:
    """One HTTP request and its reply. `request` and `response` are fresh copies each time."""

    __module__ = "callsheet"

    _raw: RawExchange

    @property
    def method(self) -> str:
        return self._raw.method

    @property
    def url(self) -> str:
        return self._raw.url

    @property
    def request(self) -> Json:
        """The parsed body of the request, or None where it is not JSON."""
        return clone(self._raw.sent.body)

    @property
    def status(self) -> int | None:
        """The HTTP status, or None where no reply came."""
        return self._raw.status

    @property
    def response(self) -> Json:
        """The parsed body of the reply, or None where it is not JSON; for a stream, the final response."""
        return clone(self._raw.response)

    def __repr__(self) -> str:
        return repr(self._raw)


@dataclass(frozen=True, slots=True, repr=False)
class ToolCall:
    """A call that the model made and that was the app's to answer."""

    __module__ = "callsheet"

    name: str
    call_id: str
    turn: int
    _call: JsonObject
    _output: JsonObject | None

    @property
    def arguments(self) -> Json:
        """The parsed arguments; the text itself for a custom tool, or where it is not JSON."""
        return arguments_of(self._call)

    @property
    def output(self) -> Json:
        """The output as the app sent it, or None."""
        return None if self._output is None else clone(result_of(self._output))

    def __hash__(self) -> int:
        return hash((self.name, self.call_id, self.turn))

    def __repr__(self) -> str:
        fields = ("name", "call_id", "arguments", "output", "turn")
        return f"ToolCall({', '.join(f'{name}={getattr(self, name)!r}' for name in fields)})"


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens of a history."""

    __module__ = "callsheet"

    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0


class History:
    """The HTTP exchanges of a run, in order. It never changes."""

    __module__ = "callsheet"

    def __init__(self, exchanges: Iterable[Exchange] = ()) -> None:
        """`exchanges` are those of other histories. To make one from plain data, use `from_exchanges`."""
        self._exchanges = Listing(exchanges)
        self._raw = RawHistory(exchange._raw for exchange in self._exchanges)

    @classmethod
    def from_exchanges(cls, mappings: Iterable[Mapping[str, Any]]) -> "History":
        """A history from mappings of `method`, `url`, `request`, `status`, and `response` or `sse`.

        `request` and `response` are parsed JSON bodies; `sse` is the text of an event stream.
        """
        pool = Pool()
        return cls(Exchange(_exchange(mapping, index, pool)) for index, mapping in enumerate(mappings))

    @property
    def exchanges(self) -> Listing[Exchange]:
        return self._exchanges

    @property
    def calls(self) -> Listing[ToolCall]:
        """The model's calls to the app's tools, in order."""
        return self._calls

    @property
    def tools(self) -> Listing[JsonObject]:
        """Each distinct function tool that the app declared, those in namespaces included."""
        return Listing(map(clone, self._tools))

    @property
    def usage(self) -> Usage:
        """The tokens of all responses, each counted once however often it was fetched."""
        return Usage(*self._raw.tokens)

    @cached_property
    def _calls(self) -> Listing[ToolCall]:
        turns = self._raw.ledger.turns
        return Listing(_call(call, turn.number) for turn in turns if turn.response for call in turn.response.calls)

    @cached_property
    def _tools(self) -> list[JsonObject]:
        lists: dict[int, list[Json]] = {}
        for turn in self._raw.ledger.turns:
            declared = [list_at(turn.fields, "tools")]
            declared += [tools for new in turn.new if new.type in DECLARING_ITEMS for _, tools in lists_in(new.item)]
            lists.update((id(tools), tools) for tools in declared)
        found = (tool.definition for tools in lists.values() for tool in flatten(tools) if tool.type == "function")
        return list({fingerprint(definition): definition for definition in found}.values())

    def __eq__(self, other: object) -> bool:
        return self._exchanges == other._exchanges if isinstance(other, History) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._exchanges)

    def __reduce__(self) -> tuple[object, ...]:
        # The ledger is a long chain, which copying would follow by recursion.
        return History, (tuple(self._exchanges),)

    def __repr__(self) -> str:
        return f"<History of {len(self._exchanges)} exchanges>"


def public_history(exchanges: Iterable[RawExchange]) -> History:
    return History(map(Exchange, exchanges))


def raw_history(history: History) -> RawHistory:
    return history._raw


def _call(call: Issued, turn: int) -> ToolCall:
    return ToolCall(name_of(call.item), call.key or "", turn, call.item, call.output.item if call.output else None)


def _exchange(mapping: Mapping[str, Any], index: int, pool: Pool) -> RawExchange:
    if not isinstance(mapping, Mapping) or not all(isinstance(mapping.get(key), str) for key in ("method", "url")):
        raise ValueError(f"exchange {index} must be a mapping with a string for each of 'method' and 'url'")
    body, stream = mapping.get("response"), mapping.get("sse")
    status = mapping.get("status", None if body is None and stream is None else 200)
    if not isinstance(status, int | None) or not isinstance(stream, str | None):
        raise ValueError(f"exchange {index}: 'status' must be an int or None, and 'sse' a str or None")
    try:
        request = pool.request(mapping["method"].upper(), mapping["url"], clone(mapping.get("request")))
        if stream is not None:
            return RawExchange(request, stream_reply(status, STREAM_HEADERS, stream))
        return RawExchange(request, Reply(status, {} if body is None else JSON_HEADERS, clone(body)))
    except (TypeError, RecursionError) as error:
        raise ValueError(f"exchange {index} holds a body that is not plain JSON: {error}") from None
