"""What a turn of a script is made of. The `repr` of each part is Python that makes it again."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from json import dumps, loads
from typing import Any, Literal, get_args

from callsheet._json import JsonObject
from callsheet._simulator.links import FromOutput

HandlerFault = Literal["error", "lasting-error", "interrupt", "interrupt-after", "slow"]
_HANDLER_FAULTS: tuple[HandlerFault, ...] = get_args(HandlerFault)
_JOB = re.compile(r"main|\w+#[1-9]\d*")


@dataclass(frozen=True, repr=False)
class Call:
    """A call that the simulated model makes.

    Args:
        name: The tool's name, or for a built-in tool "shell", "apply_patch", "computer" or "tool_search". The call
            waits for a request that offers that tool. A name that no request has declared is played as written.
        arguments: A mapping is sent as JSON, and any value in it may be a `FromOutput`. A `str` is sent as it is, as
            malformed JSON or as a custom tool's input.
        namespace: Needed only where two namespaces have a tool of this name. An MCP server's label makes the call
            a request for approval.
        forever: Whether the model makes this call again in every later turn.
        by_program: Whether a program makes the call, under `programmatic_tool_calling`.
        fault: What befalls its handler, which `handlers` must name. With "error" it raises once, and with
            "lasting-error" on each try. With "interrupt" the user stops the message as it begins, and with
            "interrupt-after" as it returns. With "slow" it finishes after the others of its turn.
    """

    __module__ = "callsheet"

    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)
    _: KW_ONLY
    namespace: str | None = None
    forever: bool = False
    by_program: bool = False
    fault: HandlerFault | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not isinstance(self.arguments, Mapping | str):
            raise TypeError("Call takes a tool's name, and its arguments as a dict or as raw text")
        if self.fault is not None and self.fault not in _HANDLER_FAULTS:
            raise ValueError(f"Call: fault is one of {', '.join(map(repr, _HANDLER_FAULTS))}, not {self.fault!r}")
        try:
            self.text()
        except (TypeError, ValueError) as error:
            raise TypeError(f"the arguments of Call({self.name!r}) are not JSON: {error}") from None

    def text(self) -> str:
        """The arguments as they travel."""
        if isinstance(self.arguments, str):
            return self.arguments
        arguments = dict(self.arguments)
        return dumps(arguments, ensure_ascii=False, separators=(",", ":"), allow_nan=False, default=_unresolved)

    def __repr__(self) -> str:
        options = ""
        if self.namespace:
            options += f", namespace={self.namespace!r}"
        if self.forever:
            options += f", forever={self.forever!r}"
        if self.by_program:
            options += f", by_program={self.by_program!r}"
        if self.fault:
            options += f", fault={self.fault!r}"
        return f"Call({self.name!r}, {self.arguments!r}{options})"


def _unresolved(value: object) -> None:
    """A link stands for null until the director puts its value in its place."""
    if not isinstance(value, FromOutput):
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


@dataclass(frozen=True)
class Reasoning:
    """A reasoning item, which the app should carry forward with whatever follows it."""

    __module__ = "callsheet"


@dataclass(frozen=True, repr=False)
class Refusal:
    """A message in which the model declines.

    Args:
        text: The words of the message's `refusal` part.
    """

    __module__ = "callsheet"

    text: str = "I can't help with that."

    def __repr__(self) -> str:
        return f"Refusal({self.text!r})"


@dataclass(frozen=True, repr=False)
class Truncated:
    """A part that the limit on output tokens cuts short. The response is `incomplete`, and ends there.

    Args:
        part: Text, a `Call`, `Reasoning` or a `Refusal`. The first half of its text or its arguments is sent.
    """

    __module__ = "callsheet"

    part: str | Call | Reasoning | Refusal

    def __post_init__(self) -> None:
        if not isinstance(self.part, str | Call | Reasoning | Refusal):
            raise TypeError(f"Truncated takes text, a Call, Reasoning or a Refusal, not {self.part!r}")

    def __repr__(self) -> str:
        return f"Truncated({self.part!r})"


@dataclass(frozen=True, repr=False)
class Item:
    """Any output item.

    Args:
        item: It is sent as given. Only where it is of a known type and has no `id` does the server fill in what it
            lacks of its ids, its status and its opaque values.
    """

    __module__ = "callsheet"

    item: Mapping[str, Any]

    def __post_init__(self) -> None:
        if not isinstance(self.item, Mapping) or not isinstance(self.item.get("type"), str):
            raise TypeError("Item takes an output item as a dict with a type, as in Item({'type': 'compaction'})")
        try:
            self.copy()
        except (TypeError, ValueError) as error:
            raise TypeError(f"the Item of type {self.item['type']!r} is not JSON: {error}") from None

    def copy(self) -> JsonObject:
        copied: JsonObject = loads(dumps(dict(self.item), allow_nan=False))
        return copied

    def __repr__(self) -> str:
        return f"Item({dict(self.item)!r})"


@dataclass(frozen=True, repr=False)
class Running:
    """Has its turn's background response still running when the app polls it.

    Args:
        polls: How many polls find it unfinished. With None, it never finishes.
    """

    __module__ = "callsheet"

    polls: int | None = 2

    def __post_init__(self) -> None:
        if self.polls is not None and (type(self.polls) is not int or self.polls < 0):
            raise ValueError(f"Running takes a number of polls, or None for no end, not {self.polls!r}")

    def __repr__(self) -> str:
        return f"Running(polls={self.polls!r})"


Oddity = Literal["interleaved", "no-deltas", "empty-output"]
ODDITIES: tuple[Oddity, ...] = get_args(Oddity)


@dataclass(frozen=True, repr=False)
class OddStream:
    """Has its turn streamed as some gateways do it, and OpenAI does not.

    Args:
        oddity: "interleaved" mixes the events of parallel calls. "no-deltas" sends a call's arguments only in its
            last events. "empty-output" leaves `output` empty in the event that ends the response.
    """

    __module__ = "callsheet"

    oddity: Oddity

    def __post_init__(self) -> None:
        if self.oddity not in ODDITIES:
            raise ValueError(f"OddStream takes one of {', '.join(map(repr, ODDITIES))}, not {self.oddity!r}")

    def __repr__(self) -> str:
        return f"OddStream({self.oddity!r})"


@dataclass(frozen=True, repr=False)
class Picker:
    """Says which request is meant, whatever the order in which several arrive."""

    on: str | None = None
    unless: str | Sequence[str] = ()
    _: KW_ONLY
    job: str | None = None
    outputs: int | None = None
    skip: int = 0

    def __post_init__(self) -> None:
        name = type(self).__name__
        unless = tuple(self.unless) if isinstance(self.unless, list | tuple) else (self.unless,)
        object.__setattr__(self, "unless", unless)
        for text in unless if self.on is None else (self.on, *unless):
            if not (isinstance(text, str) and text):
                raise ValueError(f"{name} takes some text of the request for `on` and `unless`, not {text!r:.80}")
        if self.job is not None and not (isinstance(self.job, str) and _JOB.fullmatch(self.job)):
            raise ValueError(f"{name} takes a job such as 'say#2' or 'main', not {self.job!r:.80}")
        if type(self.skip) is not int or self.skip < 0:
            raise ValueError(f"{name} takes a number of requests for `skip`, not {self.skip!r:.80}")
        if self.outputs is not None and (type(self.outputs) is not int or self.outputs < 0):
            raise ValueError(f"{name} takes a number of tool outputs for `outputs`, not {self.outputs!r:.80}")
        if (unless or self.skip) and not is_picking(self):
            raise ValueError(f"{name} takes some text for `on`, a `job` or `outputs`, beside `unless` or `skip`")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({spelling_of(self)})"


def spelling_of(picker: Picker, variables: Mapping[str, str] | None = None) -> str:
    """`variables` has the name of one for each argument that is not to be spelt out."""
    arguments = {
        "on": picker.on,
        "unless": list(picker.unless) or None,
        "job": picker.job,
        "outputs": picker.outputs,
        "skip": picker.skip or None,
    }
    sources = {name: repr(value) for name, value in arguments.items() if value is not None}
    sources.update(variables or {})
    return ", ".join(f"{name}={source}" for name, source in sources.items())


def is_picking(picker: Picker) -> bool:
    """A `Slow` that picks its own request is no part of a turn."""
    return bool(picker.on or picker.job) or picker.outputs is not None


@dataclass(frozen=True, repr=False)
class Slow(Picker):
    """Has a response finish after that of a request which the app sends beside it.

    Args:
        on: Text that picks the request, for threads that send theirs in any order. The first request that holds it is
            slow, and gets whichever turn is due. Left out, the response is that of this part's own turn.
        unless: A text, or a list of them. A request that holds any is not picked, though it holds `on`.
        job: Picks the request by who sends it, where no text can. `"say#2"` is the second job, thread or task that a
            function named `say` starts in the block. `"main"` is the app itself.
        outputs: How many tool outputs the request's history holds. It is 0 for the first request of a loop.
        skip: How many requests that would be picked are passed over first.
    """

    __module__ = "callsheet"


@dataclass(frozen=True)
class HangUp:
    """Has the server close the WebSocket once its turn's response is complete."""

    __module__ = "callsheet"


Manner = Running | OddStream | Slow | HangUp
"""A part that says how its turn is delivered, and makes no item."""
Part = str | Call | Reasoning | Refusal | Truncated | Item | Manner
Parts = tuple[Part, ...]


def checked_parts(turn: object, where: str) -> Parts:
    """One part or a list of them, as a tuple. `where` names the turn, for the error if it is malformed."""
    parts = tuple(turn) if isinstance(turn, list | tuple) else (turn,)
    for part in parts:
        if not isinstance(part, Part):
            raise TypeError(
                f"{where}: {part!r:.80} is not text, Call(...), Reasoning(), Refusal(...), Truncated(...), Item(...), "
                "Running(...), OddStream(...), Slow() or HangUp()"
            )
        if isinstance(part, Slow) and is_picking(part) and len(parts) > 1:
            raise TypeError(f"{where}: {part!r:.80} picks its own request, so it can't be in a list of parts")
    return parts


def as_written(parts: Parts) -> Part | Sequence[Part]:
    return parts[0] if len(parts) == 1 else list(parts)


def whole(part: Part) -> Part:
    """The part as it would be had it not been cut short."""
    return part.part if isinstance(part, Truncated) else part
