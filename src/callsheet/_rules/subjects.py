"""How one defect hides those that only follow from it.

A wrong `call_id` makes an output unknown, leaves its call open, and ends the run with that call unanswered. That is
one mistake, so it should be one finding. A defect names what it is about in `Defect.subject`, and what it accounts for
in `Defect.explains`. A defect is dropped if an earlier one has explained its subject.

"Earlier" means in an earlier turn, or else earlier in `catalogue.RULES`. In a turn, its lists of tools are judged
first. The rules on the whole run come last.
"""

from dataclasses import dataclass
from typing import Generic, TypeVar

from callsheet._ledger import Entry, Issued, Response, Turn

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Subject(Generic[T_co]):
    """Two subjects are equal if they are of one class, and are about the same thing."""

    about: T_co


class OpenCall(Subject[Issued | str | None]):
    """A call has no output in some context. It is about `identity_of` that call."""


class UnansweredCall(Subject[Issued | None]):
    """A call has no output in the whole run."""


class OrphanOutput(Subject[Entry]):
    """An output has no call in its context."""


class MalformedItem(Subject[Entry]):
    """Something is wrong with an item's own type or fields."""


class LostReasoning(Subject[Response | None]):
    """The reasoning of a response was parted from its other items."""


class RepeatedId(Subject[str | None]):
    """An item id is in a context twice."""


class ResentItems(Subject[Turn]):
    """A turn sends items that its context already has."""


class ChangedPrompt(Subject[Turn]):
    """A turn lacks something that the request before it had."""


class BadSchema(Subject[str | None]):
    """The API refuses the parameters of the tool with this name."""


class NestedTool(Subject[str | None]):
    """The tool with this name is written as Chat Completions has it."""


class WrongModel(Subject[str]):
    """The model with this name should not be used."""


def identity_of(entry: Entry) -> Issued | str | None:
    """What stands for a call, or for an output's call, in every turn that holds it."""
    return entry.origin or entry.key
