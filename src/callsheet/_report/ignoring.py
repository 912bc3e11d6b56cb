"""The narrowest `ignore` for a difference that looks like a value that varies, and not like an edit."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from callsheet._cassette.binding.readings import find_readings
from callsheet._cassette.matching.alignment import ABSENT
from callsheet._cassette.matching.compare import ADDRESS, Difference
from callsheet._redaction.selectors import Key, Wild, spell
from callsheet._settings import Selector

_WRITTEN_BY_PEOPLE = frozenset({"instructions", "content", "text", "input", "prompt"})
_DEFINE_THE_REQUEST = frozenset(
    {"model", "tools", "tool_choice", "text", "reasoning", "stream", "store", "include", "previous_response_id"}
    | {"temperature", "top_p", "max_output_tokens", "max_tool_calls", "parallel_tool_calls", "service_tier"}
    | {"background", "truncation"}
)
_NAME_AN_ITEM = frozenset({"id", "call_id", "type", "role", "name"})
_WORD = re.compile(r"\w+(?:[-:.+]\w+)*|\s+|.")
_PART = re.compile(r"[^\W_]+|.")
_LEAD = re.compile(r"(?:[A-Za-z]+[^\w\n<>]{1,4}){1,2}\Z")
_SPECIAL = re.compile(r"[\\.^$*+?{}\[\]|()]")
_SHORTEST_CODE = 5
_MOST_PATTERNS = 3
_LONGEST_TEXT = 100_000
_LEAD_WIDTH = 30


def selectors_for(differences: Sequence[Difference], is_echoed: Callable[[str], bool]) -> list[Selector]:
    """Empty unless they cure every difference. `is_echoed` says whether some recorded reply holds a text."""
    selectors: list[Selector] = []
    for difference in differences:
        own = _selectors_for(difference, is_echoed)
        if not own:
            return []
        selectors += own
    return list(dict.fromkeys(selectors))


def _selectors_for(difference: Difference, is_echoed: Callable[[str], bool]) -> list[Selector]:
    path = _path_to(difference)
    # Nobody edits what a tool returns, so there a path is the last resort.
    in_output: list[Selector] = [path] if path and difference.tool else []
    values = difference.recorded, difference.sent
    if any(isinstance(value, dict | list) or value is ABSENT for value in values):
        return in_output
    recorded, sent = map(str, values)
    if max(len(recorded), len(sent)) > _LONGEST_TEXT:
        return in_output

    old_words, new_words = list(_words_of(recorded)), list(_words_of(sent))
    are_alike = type(values[0]) is type(values[1])
    patterns = _patterns_for(old_words, new_words, is_echoed) if are_alike else []
    is_one_value = len(old_words) == 1 or not any(map(str.isspace, recorded + sent))
    # A path would leave the old value in the replies, and a pattern puts today's there.
    if path and is_one_value and not (patterns and is_echoed(recorded)):
        return [path]
    return [*patterns] or in_output


def _path_to(difference: Difference) -> str | None:
    """None where a path would let a prompt, a tool, or a whole body, URL or item vary."""
    path = difference.path
    if difference.tool and re.fullmatch(r"[\w-]+", difference.tool):
        _input, _index, _output, *inside = path
        if inside and ABSENT in (difference.recorded, difference.sent) and re.search(r"\d", str(inside[-1])):
            inside.pop()  # The key itself is what varies.
        steps: list[Key | Wild] = [Wild.ANY if isinstance(key, int) else key for key in inside]
        return f"output:{spell([difference.tool, *steps])}"
    if path in ((), (ADDRESS,)) or path[0] in _DEFINE_THE_REQUEST or path[-1] in _WRITTEN_BY_PEOPLE:
        return None
    is_in_conversation = path[0] in ("input", "messages")
    if is_in_conversation and (len(path) == 2 or (len(path) == 3 and path[-1] in _NAME_AN_ITEM)):
        return None
    return spell(path)


def _words_of(text: str) -> Iterator[str]:
    """They add up to the text. A date is one word, even where it has spaces."""
    position = 0
    for reading in find_readings(text, 0, len(text)):
        if " " in reading.text:
            yield from [*_WORD.findall(text[position : reading.start]), reading.text]
            position = reading.end
    yield from _WORD.findall(text[position:])


def _patterns_for(old: list[str], new: list[str], is_echoed: Callable[[str], bool]) -> list[re.Pattern[str]]:
    if len(old) != len(new):
        return []
    sources: dict[str, None] = {}
    for place, (was, now) in enumerate(zip(old, new, strict=True)):
        if was == now:
            continue
        shape = _shape_of(was, now)
        if shape is None or len(sources) > _MOST_PATTERNS:
            return []
        before = (words[max(place - _LEAD_WIDTH, 0) : place] for words in (old, new))
        leads = {found[0] if (found := _LEAD.search("".join(words)[-_LEAD_WIDTH:])) else "" for words in before}
        lead = leads.pop() if len(leads) == 1 else ""
        if shape.alone and (not lead or is_echoed(was)):
            sources[shape.alone] = None  # It must also match where the model has repeated the value.
        elif lead:
            sources[_literal(lead) + shape.after_a_lead] = None
        else:
            return []
    return [re.compile(source) for source in sources] if len(sources) <= _MOST_PATTERNS else []


class _Shape(NamedTuple):
    """Patterns for all the values that are like two given ones."""

    after_a_lead: str
    alone: str | None
    """None where it would match too much without the words that lead up to it."""


def _shape_of(was: str, now: str) -> _Shape | None:
    """None for words, which are edited and don't vary."""
    old, new = _PART.findall(was), _PART.findall(now)
    is_date = " " in was or _are_weekdays(was, now)
    is_code = len(was) == len(now) >= _SHORTEST_CODE and (was + now).isupper()
    if len(old) != len(new) or not (is_date or is_code or re.search(r"\d", was + now)):
        return None
    is_hex = any(re.fullmatch(r"(?=.*\d)(?=.*[a-f])[0-9a-f]+", part) for part in old + new)
    pieces = [_pattern_of_part(*parts, is_hex=is_hex, is_date=is_date) for parts in zip(old, new, strict=True)]
    if None in pieces:
        return None
    source = "".join(filter(None, pieces))
    if len(old) > 1:
        is_a_plain_number = re.fullmatch(r"\d+\.\d+", was)
        return _Shape(source, None if is_a_plain_number else source)
    if is_date or len(was) != len(now) or len(was) < _SHORTEST_CODE:
        return _Shape(source, None)
    return _Shape(source, rf"\b\d{{{len(was)}}}\b" if (was + now).isdecimal() else rf"\b{source}\b")


def _pattern_of_part(one: str, other: str, *, is_hex: bool, is_date: bool) -> str | None:
    both = one + other
    if not both.isalnum():
        return _literal(one) if one == other else None
    count = f"{{{len(one)}}}" if len(one) == len(other) else "+"
    if is_hex and re.fullmatch("[0-9a-f]+", both) and (one != other or not both.isalpha()):
        return f"[0-9a-f]{count}"
    if both.isdecimal():
        return r"\d+"
    if is_date:
        return "[A-Za-z]+" if both.isalpha() else r"\w+"
    if one == other and both.isalpha():
        return one
    shapes = {re.sub(r"\d+", r"\\d+", part) for part in (one, other)}
    if len(shapes) == 1:
        return shapes.pop()
    return f"[0-9A-Z]{count}" if both.isupper() and both.isascii() else rf"\w{count}"


def _are_weekdays(*words: str) -> bool:
    return all(word.isalpha() and [each.text for each in find_readings(word, 0, len(word))] == [word] for word in words)


def _literal(text: str) -> str:
    """`re.escape` would put a backslash before each space and dash too."""
    return _SPECIAL.sub(r"\\\g<0>", text)
