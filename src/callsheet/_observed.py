"""What a simulation saw beside the wire: the runs of handlers, the user's messages, and the faults that it played.

Each says when it happened by how many exchanges had begun. So with `began=2`, exchanges 0 and 1 came before it.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from callsheet._json import Json, JsonObject
from callsheet._values import values_in, words_in


class Line(NamedTuple):
    file: str
    number: int


class Site(NamedTuple):
    """Where a run was asked for. Runs from one site are made by the same step of the app."""

    nearest: Line | None = None
    """It may lie in a framework."""
    users: Line | None = None


@dataclass(eq=False)
class Handler:
    name: str
    tools: set[str] = field(default_factory=set)
    """One function may serve several, as do the closures of one factory."""
    may_be_a_helper: bool = False
    """Whether it only computes a value, and is not named after its tool. The tool may then have no function at all."""


Ending = Literal["running", "returned", "raised", "deferred"]
"""A run is `deferred` if it gave back work that is yet to be done, such as a coroutine."""


@dataclass(eq=False)
class HandlerRun:
    """Its values may hold secrets that no request has shown, so no report prints them.

    Only its log changes it, and only before it is part of a history.
    """

    handler: Handler
    site: Site
    callers: tuple[int, ...]
    """The numbers of the last few lines that led to the site. They tell two uses of one dispatcher apart."""
    began: int
    message: int
    """How many of the user's messages had begun."""

    arguments: JsonObject
    """By parameter, as far as they are plain data."""
    objects: tuple[int, ...] = ()
    """A number for each of its other arguments, such as `self`. The same object has the same number."""
    is_at_defaults: bool = False
    """Whether it has parameters, and was given nothing for any of them."""
    has_the_call: bool = False
    """Whether it was given the whole call, to take the arguments out itself."""

    within: int | None = None
    """When the handler began inside which this one ran, if any. It can then serve only the calls made since."""

    ending: Ending = "running"
    result: Json = None
    """None where it can't be read, or was changed before the app sent it."""
    found_nothing: bool = False
    """Whether it returned None, from a function that can also return a value."""
    error: str = ""
    """The name of what it raised."""

    @cached_property
    def given(self) -> frozenset[str]:
        """The values among its arguments, folded."""
        return frozenset(values_in(self.arguments))


@dataclass(frozen=True, kw_only=True)
class Fault:
    name: str
    """As in `faults`."""
    what: str
    """A sentence for the transcript."""
    exchange: int
    """The index of the one that it befell, or that made the call whose handler it befell."""
    message: int
    """How many of the user's messages had begun."""
    call_id: str | None = None

    @property
    def is_harmless(self) -> bool:
        """Whether the app must finish the message all the same."""
        return self.name in ("reorder", "odd-stream")


@dataclass(frozen=True, kw_only=True)
class Message:
    number: int
    """From 1."""
    text: str | None
    """None where the app asks a question of its own."""
    began: int
    ended: int | None = None
    error: str | None = None
    """The name of what it ended in."""


@dataclass(frozen=True)
class Habits:
    """What the app has done in other trials, where all was well. It can only silence a rule."""

    own_sites: frozenset[tuple[Handler, Site]] = frozenset()
    """Where it runs a handler for itself."""
    own_words: frozenset[str] = frozenset()
    """Those that it puts into arguments or outputs by itself, as a default or a template does."""
    own_outputs: frozenset[tuple[str, frozenset[str], str]] = frozenset()
    """A tool, the values of the first call of a trial, and its output."""
    passes_arguments_on: bool = False
    """Whether any handler has been given a value that the model chose."""
    dropped_values: frozenset[str] = frozenset()
    """Those that it leaves out of a call, as it may an invalid one."""
    resent_tools: frozenset[str] = frozenset()
    """Those whose calls it has sent back with their arguments."""
    deferred_tools: frozenset[str] = frozenset()
    """Those whose calls it answers only at the user's next message, as when it asks for approval."""
    kept_messages: frozenset[str] = frozenset()
    """The texts that it doesn't pass on to the model as the user's, such as a command."""
    repeats_messages: bool = False

    def may_have_made(self, value: str) -> bool:
        return words_in([value]) <= self.own_words


@dataclass(frozen=True)
class Observed:
    handlers: tuple[Handler, ...] = ()
    runs: tuple[HandlerRun, ...] = ()
    """In the order that they began."""
    messages: tuple[Message, ...] = ()
    faults: tuple[Fault, ...] = ()
    habits: Habits = Habits()
    may_hedge: bool = False
    """Whether the app may have sent requests together. One worker can take those from a queue in turn."""

    @cached_property
    def watched_tools(self) -> set[str]:
        return {tool for handler in self.handlers for tool in handler.tools}

    @cached_property
    def spoilt_messages(self) -> list[Message]:
        """Those that a fault hit, or that ended in an error. The app may roll such a message back."""
        hit = {fault.message for fault in self.faults if not fault.is_harmless}
        return [message for message in self.messages if message.number in hit or message.error]

    def is_in_a_spoilt_message(self, exchange: int) -> bool:
        return any(
            message.began <= exchange and (message.ended is None or exchange < message.ended)
            for message in self.spoilt_messages
        )


NOTHING_OBSERVED = Observed()
