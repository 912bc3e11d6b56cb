"""The JSON paths and patterns of `ignore` and `redact`."""

import json
import re
from collections.abc import Iterable, Mapping
from enum import Enum

from callsheet._exchange import Items, RawExchange
from callsheet._json import Json, compact
from callsheet._settings import Selector

JSON_IN_TEXT = ("arguments", "output")
"""The fields whose text is JSON as often as not."""

QUERY = "?"
"""The first step of a path to a parameter in the URL."""


class Wild(Enum):
    ANY = "*"
    DESCEND = ".."


Key = str | int
Steps = tuple[Key | Wild, ...]
Cursor = tuple[Steps, ...]
"""What is left of each path at some place in a value. An empty remainder selects that place."""

_NAME = r"""[^.\[\]\s*?$'"][^.\[\]*]*"""
_STEP = re.compile(
    rf"""(?P<descend>\.\.)|\.?(?:(?P<any>\*|\[\*\])|\[(?P<index>\d+)\]|(?P<name>{_NAME})"""
    r"""|\[(?P<quoted>"(?:[^"\\]|\\.)*")\]|\['(?P<single>[^']*)'\])"""
)
_TOOL = re.compile(r"output:([\w-]+)")
_PATTERN_PREFIX = "re:"


def enter(cursor: Cursor, key: Key) -> Cursor:
    """The cursor one level down, at `key`."""
    if not cursor:
        return cursor
    inside: list[Steps] = []
    for steps in cursor:
        if steps and steps[0] is Wild.DESCEND:
            inside.append(steps)
            steps = steps[1:]
        if not steps:
            inside.append(steps)
        elif steps[0] == key or (steps[0] is Wild.ANY and key != QUERY):
            inside.append(steps[1:])
    return tuple(dict.fromkeys(inside))


def selects(cursor: Cursor) -> bool:
    return () in cursor


def spell(keys: Iterable[Key | Wild]) -> str:
    """A path as users write it."""
    text = ""
    for key in keys:
        if isinstance(key, Wild):
            text += "[*]"
        elif text == QUERY or (not text and key == QUERY):
            text += str(key)
        elif isinstance(key, str) and re.fullmatch(r"[\w-]+", key):
            text += f".{key}" if text else key
        else:
            text += f"[{compact(key)}]"
    return text or "$"


class Selectors:
    def __init__(self, selectors: Selector | Iterable[Selector], option: str) -> None:
        if isinstance(selectors, str | re.Pattern):
            selectors = [selectors]
        self.given = [_compiled(selector, option) for selector in selectors]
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
        return enter(in_list, index) + self._tools.get(answered_tool(item, tools) or "", ())

    def replace(self, text: str, marker: str) -> str:
        for pattern in self.patterns:
            text = pattern.sub(lambda found: marker if found[0] else "", text)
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
    steps: list[Key | Wild] = []
    while position < len(selector) and (found := _STEP.match(selector, position)):
        position = found.end()
        steps.append(_step(found))
    looks_like_a_pattern = "\\" in selector and '["' not in selector
    if position < len(selector) or not selector or steps[-1:] == [Wild.DESCEND] or looks_like_a_pattern:
        raise ValueError(
            f"{option}: {selector!r} is not a JSON path such as 'input[0].content', '$..created_at' or "
            "'output:get_weather.time'. To match text, pass re.compile(...) or 're:...'."
        )
    return tuple(steps)


def _step(found: re.Match[str]) -> Key | Wild:
    if found["descend"]:
        return Wild.DESCEND
    if found["any"]:
        return Wild.ANY
    if found["index"]:
        return int(found["index"])
    if found["quoted"]:
        return str(json.loads(found["quoted"]))
    return found["name"] or found["single"]


def answered_tool(item: Json, tools: Mapping[str, str]) -> str | None:
    """The name of the tool whose output `item` is."""
    if isinstance(item, dict) and "output" in item and isinstance(item.get("call_id"), str):
        return tools.get(item["call_id"])
    return None


def tool_names(exchanges: Iterable[RawExchange]) -> dict[str, str]:
    """The tool of each `call_id`."""
    items: list[Json] = []
    seen: set[Items] = set()
    for exchange in exchanges:
        node = exchange.sent.items
        while node and node not in seen:
            seen.add(node)
            items.append(node.item)
            node = node.parent
        output = (exchange.reply.body or {}).get("output")
        if isinstance(output, list):
            items += output
    return {
        item["call_id"]: item["name"]
        for item in items
        if isinstance(item, dict) and isinstance(item.get("call_id"), str) and isinstance(item.get("name"), str)
    }
