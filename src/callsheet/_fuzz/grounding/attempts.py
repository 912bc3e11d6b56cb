"""What the explorer proposes, and what it is shown."""

from dataclasses import dataclass
from functools import cached_property

from callsheet._fuzz.tracing.visits import Visit
from callsheet._json import JsonObject
from callsheet._schema.generator import Generator
from callsheet._schema.tools import ToolSpec


@dataclass(frozen=True, eq=False)
class Target:
    """A tool to ground."""

    spec: ToolSpec
    generator: Generator

    @property
    def name(self) -> str:
        return self.spec.name


@dataclass(frozen=True, eq=False)
class Attempt:
    target: Target
    arguments: JsonObject
    """They are shared with other attempts: never change them."""
    after: tuple["Attempt", ...] = ()
    """Calls to make first, for the state that they leave."""


@dataclass(frozen=True, eq=False)
class Observation:
    """One call that was made."""

    target: Target
    arguments: JsonObject
    output: str | None
    """None if there was none, as after a crash."""
    visits: list[Visit]
    """The handler's, and those of what it handed to other threads. There are none if it is not watched."""

    @cached_property
    def reads(self) -> frozenset[str]:
        lines = [line for visit in self.visits for line in visit.lines()]
        return frozenset(name for own, line in lines for name in own.source.reads.get(line, ()))

    @cached_property
    def writes(self) -> frozenset[str]:
        lines = [line for visit in self.visits for line in visit.lines()]
        return frozenset(name for own, line in lines for name in own.source.writes.get(line, ()))
