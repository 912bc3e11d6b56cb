"""The parts of a reading that may also stand by themselves: its date, its shorter times and its weekday."""

import re
from collections.abc import Container, Iterator
from datetime import date
from itertools import pairwise

from callsheet._cassette.binding import distances
from callsheet._cassette.binding.made_values import Value
from callsheet._cassette.binding.readings import FIRST_DAY, Reading, reading_of
from callsheet._origins.stopwatch import Stamp

_ISO_TIME = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d)(?::\d\d)?")


def parts_of(text: str, reading: Reading, stamp: Stamp) -> list[str]:
    """What a model may repeat of a reading: its date in ISO 8601, and its own first parts."""
    day = _date_of(reading, stamp)
    if day is None:
        return []
    return [day.isoformat(), *([reading.date_text] if reading.date_text else []), *iso_times_in(text)]


def iso_times_in(text: str) -> list[str]:
    """Up to its second, and up to its minute."""
    found = _ISO_TIME.match(text)
    return [found[0], found[1]] if found else []


def is_weekday_of(weekday: Value, dated: Value, stamp: Stamp) -> bool:
    reading, day = reading_of(weekday.text), _date_of(reading_of(dated.text), stamp)
    return reading is not None and day is not None and reading.weekday == day.weekday()


def weekdays_of_fixed_dates(values: list[Value], replaced: Container[Value]) -> Iterator[Value]:
    """In "Monday, 9 March", the weekday stays if the date does."""
    for one, other in pairwise(values):
        first, second = reading_of(one.text), reading_of(other.text)
        if first and second and other.start - one.end <= len(" of "):
            if first.weekday is not None and second.day is not None and other not in replaced:
                yield one
            if second.weekday is not None and first.day is not None and one not in replaced:
                yield other


def _date_of(reading: Reading | None, stamp: Stamp) -> date | None:
    day = None if reading is None else distances.day_of(reading, stamp.at)
    return None if day is None else date.fromordinal(FIRST_DAY + day)
