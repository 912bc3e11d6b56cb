"""The JSON paths and patterns of `ignore` and `redact`."""

import json
import re
from collections.abc import Iterable, Mapping
from enum import Enum

from callsheet._exchange import Exchange, Items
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
        self.given = [selectors] if isinstance(selectors, str | re.Pattern) else list(selectors)
        self.patterns: list[re.Pattern[str]] = []
        self.root: Cursor = ()
        self._tools: dict[str, Cursor] = {}
        for selector in self.given:
            if isinstance(selector, re.Pattern) and isinstance(selector.pattern, str):
                self.patterns.append(selector)
            elif not isinstance(selector, str):
                raise TypeError(f"{option} takes JSON paths and re.compile(...) of text, not {selector!r}")
            elif tool := _TOOL.match(selector):
                steps = ("output", *_parse(selector, tool.end(), option))
                self._tools[tool[1]] = (*self._tools.get(tool[1], ()), steps)
            elif selector.startswith(QUERY):
                self.root += ((QUERY, selector[1:]),)
            else:
                self.root += (_parse(selector, int(selector.startswith("$")), option),)

    def at_item(self, in_list: Cursor, index: int, item: Json, tools: Mapping[str, str]) -> Cursor:
        """The cursor at an item of `input`, with the paths into its tool's output. `tools` is from `tool_names`."""
        return enter(in_list, index) + self._tools.get(answered_tool(item, tools) or "", ())

    def replace(self, text: str, marker: str) -> str:
        for pattern in self.patterns:
            text = pattern.sub(lambda found: marker if found[0] else "", text)
        return text


def _parse(selector: str, position: int, option: str) -> Steps:
    steps: list[Key | Wild] = []
    while position < len(selector) and (found := _STEP.match(selector, position)):
        position = found.end()
        if found["descend"] or found["any"]:
            steps.append(Wild.DESCEND if found["descend"] else Wild.ANY)
        elif found["index"]:
            steps.append(int(found["index"]))
        else:
            steps.append(json.loads(found["quoted"]) if found["quoted"] else found["name"] or found["single"])
    looks_like_a_pattern = "\\" in selector and '["' not in selector
    if position < len(selector) or not selector or steps[-1:] == [Wild.DESCEND] or looks_like_a_pattern:
        raise ValueError(
            f"{option}: {selector!r} is not a JSON path such as 'input[0].content', '$..created_at' or "
            "'output:get_weather.time'. To match text, pass re.compile(...)."
        )
    return tuple(steps)


def answered_tool(item: Json, tools: Mapping[str, str]) -> str | None:
    """The name of the tool whose output `item` is."""
    if isinstance(item, dict) and "output" in item and isinstance(item.get("call_id"), str):
        return tools.get(item["call_id"])
    return None


def tool_names(exchanges: Iterable[Exchange]) -> dict[str, str]:
    """The tool of each `call_id`."""
    items: list[Json] = []
    seen: set[Items] = set()
    for exchange in exchanges:
        node = exchange._sent.items
        while node and node not in seen:
            seen.add(node)
            items.append(node.item)
            node = node.parent
        if isinstance(output := (exchange._reply.body or {}).get("output"), list):
            items += output
    return {
        item["call_id"]: item["name"]
        for item in items
        if isinstance(item, dict) and isinstance(item.get("call_id"), str) and isinstance(item.get("name"), str)
    }
