"""Which of today's values each recorded one stands for."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from os.path import commonprefix

from callsheet._cassette.binding import distances
from callsheet._cassette.binding.made_values import (
    HEX_DIGITS,
    SHORTEST_START,
    Made,
    MadeValues,
    Value,
    made_today,
    name_in,
    spelt_like,
    without_overlaps,
)
from callsheet._cassette.binding.parts import is_weekday_of, iso_times_in, parts_of, weekdays_of_fixed_dates
from callsheet._cassette.binding.readings import find_readings, reading_of
from callsheet._cassette.binding.tentative import Tentative
from callsheet._json import escaped
from callsheet._origins.stopwatch import Stamp

_LOOKAHEAD = 20
"""Where two texts have different numbers of values, how many are tried as the twin of each."""
_CONTEXT = 12
"""How many characters on each side of a value say where it stands."""


class Bindings:
    def __init__(self, made: Made | None, patterns: Sequence[re.Pattern[str]]) -> None:
        """`made` is None for a recording that doesn't say where its values came from.

        The matches of `patterns` are replaced in replies too.
        """
        self.tentative = Tentative()
        self.had_a_say = False
        """Whether the comparison under way has depended on any pair, or on the time."""
        self.recorded_words: dict[str, str] = {}
        """For the first word of each of today's UUIDs, that of its twin."""
        self._made_then = None if made is None else MadeValues(made)
        self._patterns = patterns
        self._then: Stamp | None = None
        self._now: Stamp | None = None

        self._todays: dict[tuple[str, str], str] = {}
        """By kind and recorded key. For a reading or a pattern's match, it is the latest.

        Two more kinds serve only replies: the `part` of a reading, and the exact `spelling` of a UUID.
        """
        self._taken: dict[tuple[str, str], bool] = {}
        """Today's values that have their one twin."""
        self._bound_readings: dict[tuple[str, str], bool] = {}
        self._played: set[tuple[str, str]] = set()
        """Each text of a reply that was changed, before and after. The app will send it back."""
        self._changed: dict[Hashable, str] = {}
        """By a reply's text and its replacements."""
        self._known_values: dict[str, list[Value]] = {}
        """Of recorded texts. Each response repeats the instructions."""

    @property
    def has_pairs(self) -> bool:
        return bool(self._todays)

    def begin_comparison(self, then: Stamp | None, now: Stamp | None) -> None:
        """What the last comparison paired is forgotten, unless it was kept."""
        self.tentative.undo()
        self.had_a_say = False
        self._then, self._now = then, now

    # Requests

    def was_played_as(self, recorded: str, sent: str) -> bool:
        return (recorded, sent) in self._played

    def binds_uuids(self, recorded: str, sent: str) -> bool:
        """Whether two texts differ in those alone. That needs no search of today's. It pairs those that it can."""
        if (recorded, sent) in self._played:
            return True
        if self._made_then is None or len(recorded) != len(sent):
            return False
        position = 0
        for was in self._made_then.find_uuids(recorded):
            self.had_a_say = True
            text = sent[was.start : was.end]
            now = Value(was.start, was.end, "uuid", text.replace("-", "").lower(), text)
            if recorded[position : was.start] != sent[position : was.start]:
                return False
            if len(now.key) != len(was.key) or not made_today.has_uuid(now.key) or not self._bind(was, now):
                return False
            position = was.end
        return recorded[position:] == sent[position:]

    def updated(self, recorded: str, sent: str) -> str:
        """The recorded text with today's value in place of each that is bound. It pairs those that it can."""
        old_values = self._recorded_values(recorded)
        if not old_values:
            return recorded
        self.had_a_say = True
        new_by_kind = _by_kind(_values_in(sent, made_today))
        twins: dict[Value, Value] = {}
        for kind, old in _by_kind(old_values).items():
            twins.update(self._twins(old, new_by_kind[kind], recorded, sent))

        replacements = []
        for value in old_values:
            if value in twins:
                replacements.append((value, twins[value].text))
            elif value.kind != "clock" and value.text not in sent and (today := self._spelt_for_today(value)):
                replacements.append((value, today))  # A message then shows which value was due here.
        return _replaced(recorded, replacements)

    def pair_matches(self, recorded: str, sent: str) -> None:
        """For two texts that are the same but for the matches of the patterns."""
        for pattern in self._patterns:
            old, new = ([found[0] for found in pattern.finditer(text) if found[0]] for text in (recorded, sent))
            if old and len(old) == len(new):
                self.had_a_say = True
                for was, now in zip(old, new, strict=True):
                    self.tentative.put(self._todays, ("match", was), now)

    def _twins(self, old: list[Value], new: list[Value], recorded: str, sent: str) -> Iterator[tuple[Value, Value]]:
        """For values of one kind, in order."""
        if len(old) == len(new):
            for place, (was, now) in enumerate(zip(old, new, strict=True)):
                if self._bind(was, now) or self._bind_as_weekday(was, now, old, new, place):
                    yield was, now
            return
        # An edit, or a secret that the recording has lost, has added or removed one.
        position = 0
        for was in old:
            places = list(range(position, min(position + _LOOKAHEAD, len(new))))
            places.sort(key=lambda place: -_shared_context(was, recorded, new[place], sent))
            for place in places:
                if self._bind(was, new[place]):
                    yield was, new[place]
                    position = place + 1
                    break

    def _bind(self, was: Value, now: Value) -> bool:
        if was.text == now.text:
            return True
        if was.kind == "clock":
            return self._bind_readings(was.text, now.text)
        if not _have_one_form(was, now):
            return False
        if (was.kind, was.key) in self._todays:
            return self._todays[was.kind, was.key] == now.key
        if (now.kind, now.key) in self._taken or (was.kind == "path" and _has_another_prefix(was, now)):
            return False
        self._pair(was.kind, was.key, now.key)
        # Their short forms are now taken too.
        if was.kind == "uuid" and len(was.key) == HEX_DIGITS:
            self._pair("uuid", was.key[:SHORTEST_START], now.key[:SHORTEST_START])
        elif was.kind == "path" and now.key in made_today.prefixes:
            self._pair("path", name_in(was.key), name_in(now.key))
        if was.kind == "uuid":
            self.tentative.put(self._todays, ("spelling", was.text), now.text)
            self.tentative.put(self.recorded_words, now.text.partition("-")[0], was.text.partition("-")[0])
        return True

    def _pair(self, kind: str, was: str, now: str) -> None:
        if (kind, was) not in self._todays:
            self.tentative.put(self._todays, (kind, was), now)
            self.tentative.put(self._taken, (kind, now), True)

    def _bind_readings(self, was: str, now: str) -> bool:
        if (was, now) in self._bound_readings:
            return True
        old, new = reading_of(was), reading_of(now)
        if old is None or new is None or self._then is None or self._now is None:
            return False
        bound = distances.equally_far(old, self._then, new, self._now)
        if bound is None:
            return False
        old_parts, new_parts = parts_of(was, bound[0], self._then), parts_of(now, bound[1], self._now)
        if not old.has_format_of(new):
            # That is an edit. If it is accepted, the date that the model repeated should still be today's.
            old_parts, new_parts = old_parts[:1], new_parts[:1]
        for old_part, new_part in zip(old_parts, new_parts, strict=False):
            self._note_readings("part", old_part, new_part)
        if old.has_format_of(new):
            self._note_readings("clock", was, now)
        return old.has_format_of(new)

    def _bind_as_weekday(self, was: Value, now: Value, old: list[Value], new: list[Value], place: int) -> bool:
        """That of a bound date beside it."""
        if was.kind != "clock" or self._then is None or self._now is None:
            return False
        for beside in (place - 1, place + 1):
            if not 0 <= beside < len(old) or not self._bind(old[beside], new[beside]):
                continue
            if is_weekday_of(was, old[beside], self._then) and is_weekday_of(now, new[beside], self._now):
                self._note_readings("clock", was.text, now.text)
                return True
        return False

    def _note_readings(self, kind: str, was: str, now: str) -> None:
        self.tentative.put(self._bound_readings, (was, now), True)
        self.tentative.put(self._todays, (kind, was), now)

    # Replies

    def for_today(self, text: str, *, from_model: bool, is_json: bool = False) -> str:
        """Some text of a reply, with all of today's values in it at once.

        A model may repeat just the date of a reading, and may give that a time of its own.
        """
        recorded_values = self._recorded_values(text)
        values = [*recorded_values, *self._matches_in(text)] if self._patterns else recorded_values
        replacements = {}
        for value in values:
            today = self._spelt_for_today(value)
            if today is None and from_model and value.kind == "clock":
                today = self._with_todays_part(value.text)
            if today is not None:
                replacements[value] = escaped(today) if is_json and not _is_escaped_already(value) else today
        if len(recorded_values) > 1:
            for weekday in list(weekdays_of_fixed_dates(recorded_values, replacements)):
                replacements.pop(weekday, None)
        if not replacements:
            return text
        change = (text, *replacements.items())
        if change not in self._changed:
            changed = _replaced(text, [(value, replacements[value]) for value in without_overlaps(list(replacements))])
            self._changed[change] = changed
            self._played.add((text, changed))
        return self._changed[change]

    def _matches_in(self, text: str) -> Iterator[Value]:
        for pattern in self._patterns:
            for found in pattern.finditer(text):
                if found[0]:
                    yield Value(*found.span(), "match", found[0], found[0])

    def _recorded_values(self, text: str) -> list[Value]:
        if self._made_then is None:
            return []
        if text not in self._known_values:
            self._known_values[text] = _values_in(text, self._made_then)
        return self._known_values[text]

    def _spelt_for_today(self, value: Value) -> str | None:
        if spelling := self._todays.get(("spelling", value.text)):
            return spelling
        today = self._todays.get((value.kind, value.key))
        return None if today is None else spelt_like(today, value)

    def _with_todays_part(self, text: str) -> str | None:
        reading = reading_of(text)
        for part in [*iso_times_in(text), reading.date_text if reading else None]:
            if part and ("part", part) in self._todays:
                today = text.replace(part, self._todays["part", part], 1)
                self._bound_readings[text, today] = True  # The app will send it back.
                return today
        return None


def _values_in(text: str, made: MadeValues) -> list[Value]:
    """Digits inside a UUID or a path are no reading."""
    values: list[Value] = []
    position = 0
    for value in made.find(text):
        values += [*find_readings(text, position, value.start), value]
        position = value.end
    return [*values, *find_readings(text, position, len(text))]


def _is_escaped_already(value: Value) -> bool:
    """A path that was escaped in the recording is escaped by `spelt_like`."""
    return value.kind == "path" and value.text != value.key


def _by_kind(values: Iterable[Value]) -> dict[str, list[Value]]:
    by_kind = defaultdict(list)
    for value in values:
        by_kind[value.kind].append(value)
    return by_kind


def _have_one_form(was: Value, now: Value) -> bool:
    """A UUID that has lost its dashes or its capitals is a real change, as is a path that has lost its folder."""
    if was.kind == "uuid":
        has_one_case = was.text.isupper() == now.text.isupper() or was.key.isdecimal() or now.key.isdecimal()
        return len(was.text) == len(now.text) and has_one_case
    return (name_in(was.key) == was.key) == (name_in(now.key) == now.key)


def _shared_context(was: Value, recorded: str, now: Value, sent: str) -> int:
    """How many characters on either side of the two values are the same."""
    pairs = ((was, recorded), (now, sent))
    before = [text[max(value.start - _CONTEXT, 0) : value.start][::-1] for value, text in pairs]
    after = [text[value.end : value.end + _CONTEXT] for value, text in pairs]
    return len(commonprefix(before)) + len(commonprefix(after))  # noqa: RUF071


def _has_another_prefix(was: Value, now: Value) -> bool:
    """The prefix is the app's own constant, unless it has digits and so may vary too."""
    prefix = made_today.prefixes.get(now.key)
    return prefix is not None and not any(map(str.isdigit, prefix)) and not name_in(was.key).startswith(prefix)


def _replaced(text: str, replacements: Sequence[tuple[Value, str]]) -> str:
    if not replacements:
        return text
    pieces = []
    position = 0
    for value, replacement in replacements:
        pieces += [text[position : value.start], replacement]
        position = value.end
    return "".join([*pieces, text[position:]])
