"""The narrowest `ignore` for a difference that looks like a value that varies, and not like an edit."""

import re
from collections.abc import Callable, Iterator, Sequence

from callsheet._cassette.binding.readings import find_readings
from callsheet._cassette.matching.alignment import ABSENT
from callsheet._cassette.matching.compare import ADDRESS, Difference
from callsheet._redaction.selectors import Key, Wild, spell
from callsheet._settings import Selector

_WRITTEN_BY_PEOPLE = frozenset({"instructions", "content", "text", "input", "prompt"})
_DEFINE_THE_REQUEST = frozenset(
    {"model", "tools", "tool_choice", "text", "reasoning", "stream", "store", "include", "previous_response_id"}
)
_NAME_AN_ITEM = frozenset({"id", "call_id", "type", "role", "name"})
_WORD = re.compile(r"\w+(?:[-:.+]\w+)*|\s+|.")
_PART = re.compile(r"[^\W_]+|.")
_LEAD = re.compile(r"(?:[A-Za-z]+[^\w\n<>]{1,4}){1,2}$")
_SPECIAL = re.compile(r"[\\.^$*+?{}\[\]|()]")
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
    recorded, sent = difference.recorded, difference.sent
    path = _path_to(difference)
    # Nobody edits what a tool returns, so there a path is the last resort.
    in_output: list[Selector] = [path] if path and difference.tool else []
    if not isinstance(recorded, str) or not isinstance(sent, str):
        is_one_value = not any(isinstance(value, dict | list) or value is ABSENT for value in (recorded, sent))
        return [path] if path and is_one_value else in_output
    if max(len(recorded), len(sent)) > _LONGEST_TEXT:
        return in_output

    old_words, new_words = list(_words_of(recorded)), list(_words_of(sent))
    patterns = _patterns_for(old_words, new_words, is_echoed)
    is_one_value = len(old_words) == 1 or not any(map(str.isspace, recorded + sent))
    # A path would leave the old value in the replies, and a pattern puts today's there.
    if path and is_one_value and not (patterns and len(recorded) > 3 and is_echoed(recorded)):
        return [path]
    return [*patterns] or in_output


def _path_to(difference: Difference) -> str | None:
    """None where a path would let a prompt, a tool, or a whole body, URL or item vary."""
    path = difference.path
    if difference.tool and re.fullmatch(r"[\w-]+", difference.tool):
        _input, _index, _output, *inside = path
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
        source = _pattern_of(was, now)
        if source is None or len(sources) > _MOST_PATTERNS:
            return []
        before = (words[max(place - _LEAD_WIDTH, 0) : place] for words in (old, new))
        leads = {found[0] if (found := _LEAD.search("".join(words)[-_LEAD_WIDTH:])) else "" for words in before}
        lead = leads.pop() if len(leads) == 1 else ""
        is_distinctive = len(was) >= 8
        if is_distinctive and (not lead or is_echoed(was)):
            sources[source] = None  # It must also match where the model has repeated the value.
        elif lead:
            sources[_literal(lead) + source] = None
        else:
            return []
    return [re.compile(source) for source in sources] if len(sources) <= _MOST_PATTERNS else []


def _pattern_of(was: str, now: str) -> str | None:
    """One for all values of the shape that these two share. None for words, which are edited and don't vary."""
    old, new = _PART.findall(was), _PART.findall(now)
    if len(old) != len(new) or not (re.search(r"\d", was + now) or _are_weekdays(was, now)):
        return None
    pieces = []
    is_hex = any(re.fullmatch(r"(?=.*\d)(?=.*[a-f])[0-9a-f]+", part) for part in old + new)
    for one, other in zip(old, new, strict=True):
        piece = _pattern_of_part(one, other, is_hex=is_hex, is_date=" " in was or _are_weekdays(was, now))
        if piece is None:
            return None
        pieces.append(piece)
    return "".join(pieces)


def _pattern_of_part(one: str, other: str, *, is_hex: bool, is_date: bool) -> str | None:
    both = one + other
    if not both.isalnum():
        return _literal(one) if one == other else None
    count = f"{{{len(one)}}}" if len(one) == len(other) else "+"
    if is_hex and re.fullmatch("[0-9a-f]+", both) and (one != other or not both.isalpha()):
        return f"[0-9a-f]{count}"
    if both.isdecimal():
        return r"\d+"
    if both.isalpha() and is_date:
        return "[A-Za-z]+"
    if one == other and both.isalpha():
        return one
    shapes = {re.sub(r"\d+", r"\\d+", part) for part in (one, other)}
    return shapes.pop() if len(shapes) == 1 and not is_date else r"\w+"


def _are_weekdays(*words: str) -> bool:
    return all(word.isalpha() and [each.text for each in find_readings(word, 0, len(word))] == [word] for word in words)


def _literal(text: str) -> str:
    """`re.escape` would put a backslash before each space and dash too."""
    return _SPECIAL.sub(r"\\\g<0>", text)
