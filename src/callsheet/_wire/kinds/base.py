"""What a kind of item must say about itself."""

import math
from collections.abc import Iterator
from functools import lru_cache
from hashlib import sha256
from typing import ClassVar

from callsheet._json import Json, JsonObject

Event = tuple[str, JsonObject]
"""Its type, less the "response." that all begin with, and its own fields."""

KINDS: dict[str, "ItemKind"] = {}
"""By the item's type. Each class that names an `item_type` is here."""

_MOST_DELTAS = 8
_USUAL_DELTA = 4  # Characters.


class OneOf(tuple[str, ...]):
    """In the shape of an answer, the only values that a field may have."""


class ItemKind:
    """A type of item that a response can hold."""

    item_type: str
    id_prefix: str
    has_status = True
    has_call_id = False
    events_name_the_item = True
    """Whether its events have an `item_id`."""

    def __init_subclass__(cls) -> None:
        if "item_type" in vars(cls):
            KINDS[cls.item_type] = cls()

    def sealed_fields(self, item_id: str, moment: str) -> JsonObject:
        """Its opaque values, which differ from one moment of a stream to the next."""
        return {}

    def blank_fields(self, item: JsonObject) -> JsonObject:
        """The fields that have no content yet when the item is added to a stream."""
        return {}

    def events(self, item: JsonObject) -> Iterator[Event]:
        """What a stream says between adding the item and calling it done."""
        return iter(())

    def included_fields(self, item: JsonObject, include: list[Json]) -> JsonObject:
        """Those that it has only where the request's `include` asks for them."""
        return {}

    def citation(self, item: JsonObject, text: str) -> JsonObject | None:
        """The annotation with which a message of this text refers to what the item found."""
        return None

    def sequel(self, item: JsonObject) -> JsonObject | None:
        """The item with which the server itself follows this one, if it does."""
        return None


class CallKind(ItemKind):
    """A call that the client answers."""

    answer_type: str
    tool_types: tuple[str, ...] = ()
    """The types under which its tool is declared."""
    answer_shape: ClassVar[JsonObject] = {}
    """An example of the fields that its answer requires, where no other rule checks them."""
    has_call_id = True
    is_built_in = True
    """Whether the API defines the tool, so that its arguments are never malformed or cut short."""
    takes_text = False
    """Whether a call holds free text. To the generator, that is one argument named `input`."""
    takes_any_name = False
    """Whether a tool of any name may stand in its namespace."""
    comes_alone = False
    """Whether no response is known to hold two such calls."""
    has_handler = True
    """Whether the app does the work, and doesn't only permit it."""

    def is_run_by_client(self, definition: JsonObject) -> bool:
        return True

    def names(self, definition: JsonObject) -> list[str]:
        """What a script calls the tools of this declaration. With none, the simulated model never calls it."""
        return [self.item_type.removesuffix("_call")]

    def namespace(self, definition: JsonObject) -> str | None:
        return None

    def schema(self, definition: JsonObject) -> JsonObject:
        """That of the arguments to generate. Where the app will carry them out, it allows only harmless ones."""
        raise NotImplementedError

    def story(self) -> list[JsonObject]:
        """The arguments of some calls that make sense only in this order."""
        return []

    def fields(self, name: str, arguments: Json, definition: JsonObject) -> JsonObject:
        """What a call's item holds, but for its ids and its status. `arguments` is text unless `is_built_in`."""
        raise NotImplementedError


class HostedKind(ItemKind):
    """The trace of a tool that the server runs. The app answers nothing, and only carries it on."""

    tool_types: tuple[str, ...]

    def is_run_by_server(self, definition: JsonObject) -> bool:
        return True

    def examples(self, definition: JsonObject) -> list[JsonObject]:
        """Items that a use of this tool leaves, without their ids and their status."""
        raise NotImplementedError

    def needs_reasoning(self, item: JsonObject) -> bool:
        """Whether only a model that reasons leaves this example."""
        return False


@lru_cache(maxsize=256)  # Every simulation gives out the same ids.
def encrypted(item_id: str, moment: str) -> str:
    return "gAAAAAB" + sha256(item_id.encode()).hexdigest() + sha256(moment.encode()).hexdigest()[:8]


def deltas(kind: str, text: str, fields: JsonObject) -> Iterator[Event]:
    """At least two wherever the text allows, since an app that keeps just one must not pass."""
    size = min(_USUAL_DELTA, len(text) // 2)
    size = max(size, math.ceil(len(text) / _MOST_DELTAS), 1)
    padding = {} if kind == "refusal" else {"obfuscation": "sim"}
    for start in range(0, len(text), size):
        yield f"{kind}.delta", {**fields, "delta": text[start : start + size], **padding}


def spelt_out(kind: str, holder: Json, key: str) -> Iterator[Event]:
    """The text at `holder[key]` in pieces, and then whole."""
    text = holder.get(key)
    if isinstance(text, str):
        yield from deltas(kind, text, {})
        yield f"{kind}.done", {key: text}


def record(**properties: Json) -> JsonObject:
    """The schema of an object that has all these properties, and no others."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
