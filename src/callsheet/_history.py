"""What users see of a run: thin views that hand out copies, so that nothing they do can change it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from callsheet._exchange import Pool, RawExchange, Reply
from callsheet._json import Json, JsonObject, clone, fingerprint, list_at
from callsheet._ledger import Issued, RawHistory, Turn
from callsheet._observed import NOTHING_OBSERVED, Observed
from callsheet._wire.bodies import JSON_HEADERS, STREAM_HEADERS, stream_reply
from callsheet._wire.items import arguments_of, name_of, result_of
from callsheet._wire.tools import DECLARING_ITEMS, flatten, lists_in

T = TypeVar("T")


class Listing(tuple[T, ...]):
    """A tuple that also equals a list with the same members, and looks like one."""

    __slots__ = ()
    __hash__ = tuple.__hash__

    def __eq__(self, other: object) -> bool:
        if isinstance(other, list):
            other = tuple(other)
        return tuple.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return repr(list(self))


@dataclass(frozen=True, slots=True, repr=False)
class Exchange:
    """One request and its reply. `request` and `response` are fresh copies each time.

    A message on a WebSocket is a request too. Its `method` is `"WS"`.
    """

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

    @property
    def connection(self) -> int | None:
        """The number of the WebSocket that carried it, from 1, or None for HTTP."""
        return self._raw.sent.connection

    def __repr__(self) -> str:
        return repr(self._raw)


@dataclass(frozen=True, slots=True, repr=False)
class ToolCall:
    """A call that the model made and that was the app's to answer.

    Attributes:
        name: The tool's name. For a built-in tool, it is the type, such as `"shell"`.
        call_id: What pairs the call with its output.
        turn: The number of the turn in which the model made it, from 1.
    """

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
        return (
            f"ToolCall(name={self.name!r}, call_id={self.call_id!r}, arguments={self.arguments!r}, "
            f"output={self.output!r}, turn={self.turn!r})"
        )


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens of a history, as the server counted them.

    Attributes:
        input_tokens: The tokens that the model read.
        output_tokens: The tokens that it wrote, reasoning included.
        total_tokens: Both together.
    """

    __module__ = "callsheet"

    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0


class History:
    """The exchanges of a run, in order. It never changes."""

    __module__ = "callsheet"

    def __init__(self, exchanges: Iterable[Exchange] = ()) -> None:
        """Make a history from parts of others. To make one from plain data, use `from_exchanges`.

        Args:
            exchanges: Exchanges from any histories, such as `history.exchanges[:2]`, in the order that they were sent.
        """
        self._exchanges = Listing(exchanges)
        self._raw = RawHistory(exchange._raw for exchange in self._exchanges)

    @classmethod
    def from_exchanges(cls, mappings: Iterable[Mapping[str, Any]]) -> "History":
        """Make a history from plain data. The data is copied.

        Args:
            mappings: One for each exchange, in the order that they were sent. `method` and `url` are required strings.
                `request` is the parsed JSON body. The reply is either `response`, a parsed JSON body, or `sse`, the
                text of an event stream. `status` is 200 by default, or None where there is no reply.

        Raises:
            ValueError: A mapping lacks `method` or `url`, or has a value of the wrong type.
        """
        pool = Pool()
        return cls(Exchange(_raw_exchange(mapping, index, pool)) for index, mapping in enumerate(mappings))

    @property
    def exchanges(self) -> Listing[Exchange]:
        """Every request with its reply, to the model or to any other server."""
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
        calls: list[ToolCall] = []
        for turn in self._raw.ledger.turns:
            if turn.response:
                calls.extend(_tool_call(call, turn.number) for call in turn.response.calls)
        return Listing(calls)

    @cached_property
    def _tools(self) -> list[JsonObject]:
        # Most turns declare the very same list, so each list is read once.
        lists_by_id: dict[int, tuple[str, list[Json]]] = {}
        for turn in self._raw.ledger.turns:
            for path, tools in _tool_lists_of(turn):
                lists_by_id[id(tools)] = path, tools
        distinct = {}
        for path, tools in lists_by_id.values():
            for tool in flatten(tools, path):
                if tool.type == "function":
                    distinct[fingerprint(tool.definition)] = tool.definition
        return list(distinct.values())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, History):
            return NotImplemented
        return self._exchanges == other._exchanges

    def __hash__(self) -> int:
        return hash(self._exchanges)

    def __reduce__(self) -> tuple[object, ...]:
        # The ledger is a long chain, which copying would follow by recursion.
        return public_history, (self._raw.exchanges, self._raw.observed)

    def __repr__(self) -> str:
        return f"<History of {len(self._exchanges)} exchanges>"


def public_history(exchanges: Iterable[RawExchange], observed: Observed = NOTHING_OBSERVED) -> History:
    history = History(map(Exchange, exchanges))
    history._raw.observed = observed
    return history


def raw_history(history: History) -> RawHistory:
    return history._raw


def _tool_call(call: Issued, turn: int) -> ToolCall:
    output = call.output.item if call.output else None
    return ToolCall(name_of(call.item), call.key or "", turn, call.item, output)


def _tool_lists_of(turn: Turn) -> Iterator[tuple[str, list[Json]]]:
    yield "tools", list_at(turn.fields, "tools")
    for entry in turn.new:
        if entry.type in DECLARING_ITEMS:
            yield from lists_in(entry.item)


def _raw_exchange(mapping: Mapping[str, Any], index: int, pool: Pool) -> RawExchange:
    if not isinstance(mapping, Mapping) or not all(isinstance(mapping.get(key), str) for key in ("method", "url")):
        raise ValueError(f"exchange {index} must be a mapping with a string for each of 'method' and 'url'")
    body = mapping.get("response")
    stream = mapping.get("sse")
    has_reply = body is not None or stream is not None
    status = mapping.get("status", 200 if has_reply else None)
    if not isinstance(status, int | None) or not isinstance(stream, str | None):
        raise ValueError(f"exchange {index}: 'status' must be an int or None, and 'sse' a str or None")
    try:
        request = pool.request(mapping["method"].upper(), mapping["url"], clone(mapping.get("request")))
        if stream is not None:
            return RawExchange(request, stream_reply(status, STREAM_HEADERS, stream))
        headers = {} if body is None else JSON_HEADERS
        return RawExchange(request, Reply(status, headers, clone(body)))
    except (TypeError, RecursionError) as error:
        raise ValueError(f"exchange {index} holds a body that is not plain JSON: {error}") from None
