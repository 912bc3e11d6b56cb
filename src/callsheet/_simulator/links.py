"""How a script says "this part of that call's output", for an id that the app makes anew in each run."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from callsheet._json import Json, parse_or


@dataclass(frozen=True, init=False, repr=False)
class FromOutput:
    """A value in a `Call`'s arguments that is copied from an earlier output, as a model would copy it.

    It reads the latest output of the tool that has such a part. That output must belong to an earlier turn.

    Args:
        tool: The name of the tool whose output it reads.
        path: The keys and indexes that lead to the value, in an output that is JSON.
        pattern: A regular expression to search the text with, at `path` or else in the whole output. The value is its
            first group, or all of the match if it has none.
        back: How many such outputs to pass over, counting back from the latest.
        convert: `int`, `float` or `str`, where the argument has another type than the value in the output.
    """

    __module__ = "callsheet"

    tool: str
    path: tuple[str | int, ...]
    pattern: str | None
    back: int
    convert: type | None

    def __init__(
        self, tool: str, *path: str | int, pattern: str | None = None, back: int = 0, convert: type | None = None
    ) -> None:
        if not isinstance(tool, str) or not all(isinstance(step, str | int) for step in path):
            raise TypeError("FromOutput takes a tool's name, then keys and indexes, as in FromOutput('create', 'id')")
        if type(back) is not int or back < 0:
            raise ValueError(f"FromOutput: back must be a whole number, 0 or more, not {back!r}")
        if convert not in (None, int, float, str):
            raise ValueError(f"FromOutput: convert must be int, float or str, not {convert!r}")
        if pattern is not None:
            re.compile(pattern)  # A mistake should raise here, where it was written.
        for name, value in {"tool": tool, "path": path, "pattern": pattern, "back": back, "convert": convert}.items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        arguments = [repr(step) for step in (self.tool, *self.path)]
        if self.pattern is not None:
            arguments.append(f"pattern={self.pattern!r}")
        if self.back:
            arguments.append(f"back={self.back}")
        if self.convert is not None:
            arguments.append(f"convert={self.convert.__name__}")
        return f"FromOutput({', '.join(arguments)})"


class BrokenLink(AssertionError):
    """No output has what a `FromOutput` names."""


def part_of(output: str, link: FromOutput) -> Json:
    """What `link` names in one output, or None."""
    value: Json = output
    try:
        if link.path:
            value = parse_or(output)
        for step in link.path:
            value = None if isinstance(value, str) else value[step]
        if link.pattern is not None:
            found = re.search(link.pattern, value)
            value = found and found[min(found.re.groups, 1)]
        if link.convert is not None and value is not None:
            value = link.convert(value)
    except (LookupError, TypeError, ValueError, OverflowError):
        return None
    return value


def has_links(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(has_links, value.values()))
    if isinstance(value, list | tuple):
        return any(map(has_links, value))
    return isinstance(value, FromOutput)


def resolved(value: Any, outputs_of: Callable[[str], Iterable[str]]) -> Json:
    """A copy with a value in the place of each link. `outputs_of` gives a tool's outputs, the latest first."""
    if isinstance(value, Mapping):
        return {key: resolved(child, outputs_of) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [resolved(child, outputs_of) for child in value]
    if not isinstance(value, FromOutput):
        return value
    parts = (part_of(output, value) for output in outputs_of(value.tool))
    for part in islice((part for part in parts if part is not None), value.back, None):
        return part
    raise BrokenLink(
        f"the script's {value!r} can't be played: no output of {value.tool!r} in the request's context has that part.\n"
        "  Fix: call that tool in an earlier turn of the script, and check the path against what it returns."
    )
