"""The JSON paths and patterns of `ignore` and `redact`.

A path is parsed into steps, and is followed by a cursor while a value is walked. `input[*].output` starts as the cursor
`(("input", ANY, "output"),)`. Entering "input" and then 2 leaves `(("output",),)`. Entering "output" leaves `((),)`,
which selects that place. Entering any other key leaves `()`, and nothing beneath it can be selected.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum

from callsheet._exchange import Items, RawExchange
from callsheet._json import Json, compact, list_at
from callsheet._settings import Selector, as_list

JSON_IN_TEXT = ("arguments", "output")
"""The fields whose text is JSON as often as not."""

QUERY = "?"
"""The first step of a path to a parameter in the URL."""


class Wild(Enum):
    """A step that stands for any one key, or for any number of levels."""

    ANY = "*"
    DESCEND = ".."


Key = str | int
Steps = tuple[Key | Wild, ...]
Cursor = tuple[Steps, ...]
"""What is left of each path at some place in a value. An empty remainder selects that place."""

_NAME = r"""[^.\[\]\s*?$'"][^.\[\]*]*"""
_STEP = re.compile(
    rf"""
    (?P<descend>\.\.)
    | \.? (?:
          (?P<any>\*|\[\*\])
        | \[ (?P<index>\d+) \]
        | (?P<name>{_NAME})
        | \[ (?P<double_quoted>"(?:[^"\\]|\\.)*") \]
        | \[' (?P<single_quoted>[^']*) '\]
    )
    """,
    re.VERBOSE,
)
_PLAIN_KEY = re.compile(r"[\w-]+")
_TOOL = re.compile(r"output:([\w-]+)")
_PATTERN_PREFIX = "re:"


def enter(cursor: Cursor, key: Key) -> Cursor:
    """The cursor one level down, at `key`."""
    if not cursor:
        return cursor
    inside: list[Steps] = []
    for steps in cursor:
        if steps and steps[0] is Wild.DESCEND:
            inside.append(steps)  # The rest of the path may start deeper down, as well as here.
            steps = steps[1:]
        if not steps:
            inside.append(steps)  # All that is inside a selected place is selected.
        elif steps[0] == key or (steps[0] is Wild.ANY and key != QUERY):
            inside.append(steps[1:])
    return tuple(dict.fromkeys(inside))


def selects(cursor: Cursor) -> bool:
    """Whether a path ends at the cursor's place."""
    return () in cursor


def spell(keys: Iterable[Key | Wild]) -> str:
    """A path as users write it."""
    text = ""
    for key in keys:
        text += _spell_step(key, after=text)
    return text or "$"


def _spell_step(key: Key | Wild, after: str) -> str:
    if isinstance(key, Wild):
        return "[*]"
    is_first = not after
    if after == QUERY or (is_first and key == QUERY):
        return str(key)
    if isinstance(key, int) or not _PLAIN_KEY.fullmatch(key):
        return f"[{compact(key)}]"
    if is_first:
        return key
    return f".{key}"


class Selectors:
    """The parsed value of one option. `option` is its name, for the error that a bad selector raises.

    `root` is the cursor at the top of a body. `given` has every selector, and `patterns` those that match text.
    """

    def __init__(self, selectors: Iterable[Selector], option: str) -> None:
        self.given = [_compiled(selector, option) for selector in as_list(selectors)]
        self.patterns: list[re.Pattern[str]] = []
        self.root: Cursor = ()
        self._tools: dict[str, Cursor] = {}
        for selector in self.given:
            if isinstance(selector, str):
                self._add_path(selector, option)
            else:
                self.patterns.append(selector)

    def _add_path(self, path: str, option: str) -> None:
        tool = _TOOL.match(path)
        if tool:
            steps = ("output", *_parse(path, tool.end(), option))
            self._tools[tool[1]] = (*self._tools.get(tool[1], ()), steps)
        elif path.startswith(QUERY):
            self.root += ((QUERY, path.removeprefix(QUERY)),)
        else:
            start = 1 if path.startswith("$") else 0
            self.root += (_parse(path, start, option),)

    def at_item(self, in_list: Cursor, index: int, item: Json, tools: Mapping[str, str]) -> Cursor:
        """The cursor at an item of `input`, with the paths into its tool's output. `tools` is from `tool_names`."""
        cursor = enter(in_list, index)
        tool = answered_tool(item, tools)
        if tool is None:
            return cursor
        return cursor + self._tools.get(tool, ())

    def replace(self, text: str, marker: str) -> str:
        """The text with `marker` in place of each match of a pattern. An empty match is left alone."""

        def replacement(found: re.Match[str]) -> str:
            return marker if found[0] else ""

        for pattern in self.patterns:
            text = pattern.sub(replacement, text)
        return text


def _compiled(selector: Selector, option: str) -> Selector:
    """The selector, with the spelling `re:...` made into a pattern."""
    if isinstance(selector, re.Pattern) and isinstance(selector.pattern, str):
        return selector
    if not isinstance(selector, str):
        raise TypeError(f"{option} takes JSON paths and re.compile(...) of text, not {selector!r}")
    if not selector.startswith(_PATTERN_PREFIX):
        return selector
    source = selector.removeprefix(_PATTERN_PREFIX)
    if not source:
        raise ValueError(f"{option}: {selector!r} has no regular expression after it")
    try:
        return re.compile(source)
    except (re.error, OverflowError) as error:
        raise ValueError(f"{option}: {source!r} is not a regular expression: {error}") from None


def _parse(selector: str, position: int, option: str) -> Steps:
    """The steps of a path, from `position` to its end."""
    looks_like_a_pattern = "\\" in selector and '["' not in selector
    if not selector or looks_like_a_pattern:
        raise _not_a_path(selector, option)
    steps: list[Key | Wild] = []
    while position < len(selector):
        found = _STEP.match(selector, position)
        if found is None:
            raise _not_a_path(selector, option)
        steps.append(_step(found))
        position = found.end()
    if steps and steps[-1] is Wild.DESCEND:
        raise _not_a_path(selector, option)
    return tuple(steps)


def _not_a_path(selector: str, option: str) -> ValueError:
    return ValueError(
        f"{option}: {selector!r} is not a JSON path such as 'input[0].content', '$..created_at' or "
        "'output:get_weather.time'. To match text, pass re.compile(...) or 're:...'."
    )


def _step(found: re.Match[str]) -> Key | Wild:
    if found["descend"]:
        return Wild.DESCEND
    if found["any"]:
        return Wild.ANY
    if found["index"]:
        return int(found["index"])
    if found["double_quoted"]:
        return str(json.loads(found["double_quoted"]))
    if found["name"]:
        return found["name"]
    return found["single_quoted"]


def answered_tool(item: Json, tools: Mapping[str, str]) -> str | None:
    """The name of the tool whose output `item` is."""
    if isinstance(item, dict) and "output" in item and isinstance(item.get("call_id"), str):
        return tools.get(item["call_id"])
    return None


def tool_names(exchanges: Iterable[RawExchange]) -> dict[str, str]:
    """The tool of each `call_id`."""
    names = {}
    for item in distinct_items(exchanges):
        if isinstance(item, dict) and isinstance(item.get("call_id"), str) and isinstance(item.get("name"), str):
            names[item["call_id"]] = item["name"]
    return names


def distinct_items(exchanges: Iterable[RawExchange]) -> Iterator[Json]:
    """The items of every `input` and `output`. Those that requests share come once."""
    seen: set[Items] = set()
    for exchange in exchanges:
        if exchange.sent.input_list is not None:
            yield from reversed(exchange.sent.input_list.take_unseen(seen))
        yield from list_at(exchange.reply.body, "output")
