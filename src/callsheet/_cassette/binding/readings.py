"""Finds what may be a reading of the clock in a text: a date, a time or both, in digits or in English words."""

import re
from collections.abc import Iterator
from datetime import date
from functools import lru_cache
from typing import Literal, NamedTuple

from callsheet._cassette.binding.made_values import Value

DAY = 24 * 3600
FIRST_DAY = date(1970, 1, 1).toordinal()

_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()  # noqa: SIM905
_SHORT = 3


def _any_of(names: list[str]) -> str:
    spellings = [spelling for name in names for spelling in (name, name[:_SHORT], name.upper(), name[:_SHORT].upper())]
    return f"(?:{'|'.join(spellings)})(?![A-Za-z])"


_YEAR = r"(?P<year>(?:19|2[01])\d\d)(?!\d)"
_MONTH_NAME = rf"(?P<month_name>{_any_of(_MONTHS)})"
_DAY_OF_MONTH = r"(?P<day>\d\d?)(?!\d|:\d)(?P<ordinal>st|nd|rd|th)?"
_SECOND = r"(?P<second>\d\d)(?P<fraction>\.\d+|,\d{3}(?!\d))?"
_HALF = r"(?:[ \u202f]?(?P<half>[AP]M\b|[ap]m\b|[ap]\.m\.))?"
_NO_RANGE = r"(?<!\s\d\d:\d\d)(?<!\s\d:\d\d)"
"""In `2026-03-02 09:00-17:00`, the second time is no offset."""
_OFFSET = rf"(?: ?(?P<offset>Z\b|(?:\+|{_NO_RANGE}-)\d\d:?\d\d(?!\d|:\d)))?"
_ZONE = r"(?: (?P<zone>UTC|MSK|[A-Z]{1,4}T|[+-][01]\d(?![:.]\d))\b)?"
_TIME = rf"(?P<hour>\d\d?):(?P<minute>\d\d)(?::{_SECOND})?(?!\d){_HALF}"
_AND_TIME = rf"(?:(?:T|,? +(?:at |- )?|_){_TIME}{_OFFSET}{_ZONE})?"
_ISO_DATE = rf"(?P<date>{_YEAR}[-/._](?P<month>\d\d)[-/._](?P<day>\d\d)(?!\d))"
_ALONE, _ENDS = r"(?<![0-9A-Za-z])(?<!\d\.)", r"(?![0-9A-Za-z]|\.\d)"

Form = Literal["calendar", "digits", "either order", "epoch"]
_FORMS: list[tuple[Form, str]] = [
    ("calendar", rf"(?<!\d){_ISO_DATE}[T_-](?P<hour>\d\d)[-_]?(?P<minute>\d\d)(?:[-_]?{_SECOND})?(?![\d:]|-\d)"),
    ("calendar", rf"(?<!\d){_ISO_DATE}{_AND_TIME}"),
    ("either order", rf"(?<![\d.])(?P<date>(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.]{_YEAR}){_AND_TIME}"),
    ("calendar", rf"{_MONTH_NAME} +(?P<day>\d\d?) {_TIME}{_ZONE} {_YEAR}"),
    ("calendar", rf"(?P<date>{_MONTH_NAME}\.? +{_DAY_OF_MONTH}(?:,? {_YEAR})?){_AND_TIME}"),
    ("calendar", rf"(?<![\d:])(?P<date>{_DAY_OF_MONTH}(?: of |[ -]){_MONTH_NAME}(?:(?:,? |-){_YEAR})?){_AND_TIME}"),
    ("calendar", rf"{_MONTH_NAME},? {_YEAR}"),
    ("calendar", rf"(?P<weekday>{_any_of(_WEEKDAYS)})"),
    ("calendar", rf"(?<![\d:])(?P<hour>\d\d):(?P<minute>\d\d):{_SECOND}(?!\d){_HALF}{_OFFSET}{_ZONE}"),
    ("calendar", rf"(?<![\d:]){_TIME}{_ZONE}"),
    (
        "digits",
        rf"{_ALONE}(?P<date>(?P<year>2[01]\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d))"
        rf"(?:[T_-]?(?P<hour>[0-2]\d)(?P<minute>[0-5]\d)(?:{_SECOND})?(?P<offset>Z)?)?{_ENDS}",
    ),
    ("epoch", rf"{_ALONE}(?P<epoch>[1-4]\d{{9}})(?:(?P<fraction>\.\d+)|(?P<thousandths>(?:\d\d\d){{1,3}}))?{_ENDS}"),
    (
        "calendar",  # As in the `repr` of a date.
        rf"{_YEAR}, (?P<month>\d\d?), (?P<day>\d\d?)"
        r"(?:, (?P<hour>\d\d?), (?P<minute>\d\d?)(?:, (?P<second>\d\d?)(?P<micros>, \d{1,6})?)?)?(?=\)|, tz|$)",
    ),
    ("calendar", rf"{_ALONE}(?<!\w-){_YEAR}(?:-(?P<month>[01]\d))?{_ENDS}(?!-\w)"),
]
_PARSERS = [(form, re.compile(pattern)) for form, pattern in _FORMS]
_GROUP_NAME = re.compile(r"\(\?P<\w+>")
_ANY_FORM = re.compile("|".join(_GROUP_NAME.sub("(?:", pattern) for _, pattern in _FORMS))
_BEGINNING = re.compile(r"[0-9ADFJMNOSTW](?:(?<=[0-9])[0-9]*|(?=[AaEeOoPpRrUuHhCc]))")
"""A run of digits, or what may be the first letter of a month or a weekday."""
_VARIES_FREELY = ("fraction", "micros", "ordinal")
"""One format has or lacks these, by the moment."""


class Reading(NamedTuple):
    """Each part is None where the text lacks it."""

    form: Form
    layout: str
    """The same for two moments in one format."""
    has_short_names: bool | None
    """None for May, which is both."""
    year: int | None
    month: int | None
    day: int | None
    weekday: int | None
    seconds: float | None
    """Into its day or, for the form `epoch`, since 1970."""
    step: float
    """How many seconds the last digit of its time stands for."""
    offset: int | None
    zone: str | None
    date_text: str | None

    def days_since_epoch(self, year: int) -> int | None:
        """`year` is for a reading that has none. None where there is no such date."""
        try:
            return date(self.year or year, self.month or 0, self.day or 0).toordinal() - FIRST_DAY
        except ValueError:
            return None

    def day_first(self) -> "Reading":
        return self._replace(month=self.day, day=self.month) if self.form == "either order" else self

    def has_format_of(self, other: "Reading") -> bool:
        return self.layout == other.layout and {self.has_short_names, other.has_short_names} != {True, False}


def find_readings(text: str, start: int, end: int) -> Iterator[Value]:
    """To try every form at each place would cost far more than to look first for how one starts."""
    while beginning := _BEGINNING.search(text, start, end):
        found = _ANY_FORM.match(text, beginning.start(), end)
        start = (found or beginning).end()
        if found:
            yield Value(*found.span(), "clock", found[0], found[0])


@lru_cache(maxsize=1024)
def reading_of(text: str) -> Reading | None:
    for form, parser in _PARSERS:
        if found := parser.fullmatch(text):
            return _reading(form, found)
    return None


def _reading(form: Form, found: re.Match[str]) -> Reading:
    parts = {name: text for name, text in found.groupdict().items() if text}
    numbers = {name: int(text) for name, text in parts.items() if text.isdecimal()}
    name = parts.get("month_name") or parts.get("weekday")
    seconds, step = _time_in(parts, numbers)
    return Reading(
        form=form,
        layout=_layout_of(found, parts),
        has_short_names=None if name is None or name.title() == "May" else len(name) == _SHORT,
        year=numbers.get("year"),
        month=_place_among(_MONTHS, parts["month_name"]) + 1 if "month_name" in parts else numbers.get("month"),
        day=numbers.get("day"),
        weekday=_place_among(_WEEKDAYS, parts["weekday"]) if "weekday" in parts else None,
        seconds=seconds,
        step=step,
        offset=_offset_in(parts["offset"]) if "offset" in parts else None,
        zone=parts.get("zone"),
        date_text=parts.get("date"),
    )


def _time_in(parts: dict[str, str], numbers: dict[str, int]) -> tuple[float | None, float]:
    digits = parts.get("thousandths") or parts.get("fraction", "")[1:]
    if "micros" in parts:
        digits = parts["micros"].removeprefix(", ").zfill(6)
    fraction, step = (float(f"0.{digits}"), 0.1 ** min(len(digits), 3)) if digits else (0.0, 1.0)
    if "epoch" in numbers:
        return numbers["epoch"] + fraction, step
    if "hour" not in numbers:
        return None, DAY
    hour = numbers["hour"]
    if "half" in parts:
        hour = hour % 12 + (12 if parts["half"][0] in "Pp" else 0)
    whole_minutes = hour * 3600 + numbers["minute"] * 60
    if "second" not in numbers:
        return whole_minutes, 60
    return whole_minutes + numbers["second"] + fraction, step


def _place_among(names: list[str], name: str) -> int:
    return [each[:_SHORT] for each in names].index(name[:_SHORT].title())


def _offset_in(text: str) -> int:
    if text == "Z":
        return 0
    seconds = int(text[1:3]) * 3600 + int(text[-2:]) * 60
    return -seconds if text[0] == "-" else seconds


def _layout_of(found: re.Match[str], parts: dict[str, str]) -> str:
    """The text with each part's name in its place, such as `{year}-{month}-{day}`."""
    pieces = []
    position = 0
    for name in sorted(parts.keys() - {"date"}, key=found.start):
        pieces.append(found.string[position : found.start(name)])
        if name == "thousandths":
            pieces.append("0" * len(parts[name]))
        elif name not in _VARIES_FREELY:
            pieces.append(f"{{{name}}}")
        position = found.end(name)
    return " ".join("".join([*pieces, found.string[position:]]).split())
