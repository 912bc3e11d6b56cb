"""One request and its reply, as plain immutable data.

Each request of a tool loop repeats the conversation so far. Requests therefore hold their `input` as a node of a
shared tree, so that memory, and any work that is remembered per node, grows with the items and not with their square.
"""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from hashlib import blake2b
from operator import is_
from typing import NamedTuple
from urllib.parse import urlsplit

from callsheet._identity_cache import cached_by_identity
from callsheet._json import Json, JsonObject, encoded, parse_or
from callsheet._origins.stopwatch import Stamp

CANCELLED = "Cancelled"
"""`Reply.error` where the app stopped waiting: its task was cancelled, or its run ended."""


class Items:
    """A list of input items: `parent`'s, then `item`. Within one `Pool`, equal lists are the same object.

    It is a node of a tree, and has no `__len__`. An empty one is true, so `if request.input_list` asks whether there
    is one.
    """

    __slots__ = ("item", "length", "parent")

    def __init__(self, parent: "Items | None" = None, item: Json = None) -> None:
        self.parent = parent
        self.item = item
        self.length: int = parent.length + 1 if parent else 0

    def to_list(self, start: int = 0) -> list[Json]:
        """The items from index `start` on, at a cost that follows their number."""
        items = []
        node = self
        while node.parent and node.length > start:
            items.append(node.item)
            node = node.parent
        return items[::-1]

    def split(self, known: Container["Items"]) -> tuple["Items", list["Items"]]:
        """The longest start of this list that is `known`, or else the empty one; and the nodes after it, in order."""
        rest = []
        node = self
        while node.parent and node not in known:
            rest.append(node)
            node = node.parent
        rest.reverse()
        return node, rest

    def take_unseen(self, seen: set["Items"]) -> list[Json]:
        """The items after the longest start that has been `seen`. They are then seen too."""
        _, unseen = self.split(seen)
        seen.update(unseen)
        return [node.item for node in unseen]

    def __reduce__(self) -> tuple[object, ...]:
        # Copying or pickling node by node would recurse once per item.
        return _rebuild, (self.to_list(),)


class Pool:
    """Makes equal items, and lists that start alike, share memory."""

    def __init__(self) -> None:
        self.empty = Items()
        self._values: dict[bytes, Json] = {}
        self._shared_ids: set[int] = set()
        self._bodies: dict[tuple[str | int, ...], JsonObject] = {}
        self._children: dict[tuple[Items, int], Items] = {}
        self._adopted: dict[Items, Items] = {}

    def share(self, value: Json) -> Json:
        """The first value seen that equals `value`."""
        return value if id(value) in self._shared_ids else self._first_with(_digest_of(value), value)

    def _first_with(self, digest: bytes, value: Json) -> Json:
        first = self._values.setdefault(digest, value)
        self._shared_ids.add(id(first))
        return first

    def extend(self, items: Items, more: Iterable[Json]) -> Items:
        for item in map(self.share, more):
            key = (items, id(item))
            if key not in self._children:
                self._children[key] = Items(items, item)
            items = self._children[key]
        return items

    def adopt(self, items: Items, change: Callable[[Items], Json]) -> Items:
        """This pool's list for one from any pool. `change` gives each item, and is asked once for each node."""
        start, rest = items.split(self._adopted)
        own = self._adopted.get(start, self.empty)
        for node in rest:
            own = self._adopted[node] = self.extend(own, [change(node)])
        return own

    def request(self, method: str, url: str, body: Json) -> "Request":
        """A request with a parsed JSON body, or with none."""
        if not isinstance(body, dict):
            return Request(method, url, body)
        items = None
        if isinstance(body.get("input"), list):
            items = self.extend(self.empty, body["input"])
        return Request(method, url, self.fields(body), items)

    def fields(self, body: JsonObject) -> JsonObject:
        """A body without its `input` list, and with shared values. Equal bodies in one order give one object."""
        fields = {key: self._field(key, value) for key, value in without_input_list(body).items()}
        return self._bodies.setdefault((*fields, *map(id, fields.values())), fields)

    def _field(self, key: str, value: Json) -> Json:
        if id(value) in self._shared_ids or not _is_list_of_objects(value):
            return self.share(value)
        # A list may repeat most of an earlier one, as `messages` does in other APIs.
        whole, *of_elements = _digests_of_tools(value) if key == "tools" else _digests_of_list(value)
        elements = list(map(self._first_with, of_elements, value))
        return self._first_with(whole, value if all(map(is_, elements, value)) else elements)


def _is_list_of_objects(value: Json) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _digest_of(value: Json) -> bytes:
    return blake2b(encoded(value, sort=True), digest_size=20).digest()


def _digests_of_list(values: list[Json]) -> list[bytes]:
    """Its own, and then that of each element."""
    return [_digest_of(values), *map(_digest_of, values)]


_digests_of_tools = cached_by_identity(_digests_of_list)


def without_input_list(body: JsonObject) -> JsonObject:
    """An `input` that is text stays."""
    return {key: value for key, value in body.items() if key != "input" or not isinstance(value, list)}


def _rebuild(items: list[Json]) -> Items:
    pool = Pool()
    return pool.extend(pool.empty, items)


@dataclass(frozen=True, slots=True, eq=False)
class Request:
    """What was sent. Its values are shared with other requests: never change them."""

    method: str
    url: str
    fields: Json = None
    """The parsed JSON body, less its `input` where that is a list."""
    input_list: Items | None = None
    """`input`, where it is a list."""
    raw: bytes | None = None
    """A body that is not JSON."""
    connection: int | None = None
    """For a message on a WebSocket, the number of that socket within the run, from 1."""

    @property
    def body(self) -> Json:
        if self.input_list is None:
            return self.fields
        return {**self.fields, "input": self.input_list.to_list()}


class Reply(NamedTuple):
    """What came back. Its values may be shared with other replies: never change them."""

    status: int | None = None
    """None where no reply came."""
    headers: Mapping[str, str] = {}
    body: Json = None
    """The parsed body from the Responses API; for a stream, the response as its last event left it."""
    events: tuple[JsonObject | str, ...] | None = None
    """The frames of a Responses stream: a parsed event each or, for any other frame, its text."""
    raw: bytes | None = None
    """Any other body, byte for byte."""
    error: str | None = None
    """The name of the httpx error that came in place of the reply, or cut it short."""
    error_text: str | None = None
    """Its message, which a handler may pass on to the model."""
    closed_early: bool = False
    """The app closed the body before its end."""
    reason: str | None = None
    """The words after the status, where they are not the usual ones."""
    encoding: str | None = None
    """How the body was compressed, where the app's client did not decompress it."""
    exception: JsonObject | None = None
    """The error in full, where it was not one of httpx's."""
    deadline: int | None = None
    """How many seconds into its run the app gave up waiting, where it did."""
    is_stale: bool = False
    """Whether it was recorded for another request than the one that it now answers."""
    close_code: int | None = None
    """The code with which the server closed the WebSocket, in or after this reply. `error_text` has its reason."""
    arrivals: tuple[int, ...] = ()
    """For each event of a recorded reply, how many events had come on its WebSocket before."""


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class RawExchange:
    """One request and its reply, with their values shared. Users see it through an `Exchange`, which gives copies."""

    sent: Request
    reply: Reply
    in_teardown: bool = False
    stamp: Stamp | None = None
    """When it was sent. Only a cassette's exchanges have one, and only from format 3 on."""

    @property
    def method(self) -> str:
        return self.sent.method

    @property
    def url(self) -> str:
        return self.sent.url

    @property
    def status(self) -> int | None:
        return self.reply.status

    @property
    def response(self) -> Json:
        """The parsed body of the reply, from whichever service."""
        if self.reply.raw:
            return parse_or(self.reply.raw)
        return self.reply.body

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, RawExchange):
            return NotImplemented
        return self._content() == other._content()

    def __hash__(self) -> int:
        return hash((self.method, self.url, self.status))

    def __repr__(self) -> str:
        # The query and the bodies may hold secrets, and pytest prints reprs.
        return f"<Exchange {self.method} {urlsplit(self.url).path} {self.status}>"

    def _content(self) -> tuple[object, ...]:
        response = self.response
        received = (self.reply.raw or None) if response is None else response
        return self.method, self.url, self.sent.body, self.sent.raw, self.status, received, self.reply.events
