"""Whether two readings are equally far from their own run's clock.

Nothing says when the app read the clock, only that it was between the block's start and the request. So a reading has a
range of distances, counted in the unit of its last digit. Two readings are bound if their ranges meet.
"""

import math
from collections.abc import Callable, Iterator
from datetime import date
from typing import NamedTuple

from callsheet._cassette.binding.readings import DAY, FIRST_DAY, Reading
from callsheet._origins.stopwatch import Stamp

_FURTHEST_NUMBER = 400 * DAY
"""A bare number that is further than this from the clock is more likely an id."""
_STORED_PRECISION = 0.002
_ROUNDING_ERROR = 1e-6


class _Side(NamedTuple):
    reading: Reading
    stamp: Stamp
    zone: int
    """The offset from UTC in which the reading is taken to be."""

    @property
    def clock(self) -> float:
        return self.stamp.at + self.zone


class _Distance(NamedTuple):
    least: int
    most: int
    may_be_now: bool
    """Whether it names any moment since the process began."""

    def meets(self, other: "_Distance") -> bool:
        return (self.may_be_now and other.may_be_now) or (self.least <= other.most and other.least <= self.most)


def equally_far(recorded: Reading, then: Stamp, sent: Reading, now: Stamp) -> tuple[Reading, Reading] | None:
    """The two readings, with day and month the way round that binds them. None if they are not equally far."""
    if _precision_of(recorded) != _precision_of(sent):
        return None
    orders = [(recorded, sent)]
    if "either order" in (recorded.form, sent.form):
        orders.append((recorded.day_first(), sent.day_first()))
    for old, new in orders:
        for old_zone, new_zone in _zones(old, then, new, now):
            if _are_bound(_Side(old, then, old_zone), _Side(new, now, new_zone)):
                return old, new
    return None


def _precision_of(reading: Reading) -> list[bool]:
    parts = (reading.weekday, reading.month, reading.day, reading.seconds)
    return [reading.form == "epoch", *(part is None for part in parts)]


def _zones(recorded: Reading, then: Stamp, sent: Reading, now: Stamp) -> Iterator[tuple[int, int]]:
    """Both are local, or both are in UTC, unless they say."""
    if recorded.offset is not None and sent.offset is not None:
        yield recorded.offset, sent.offset
        return
    if recorded.zone == sent.zone:
        yield 0, 0
    if recorded.zone != sent.zone and then.utc_offset == now.utc_offset:
        return  # The zone's name was edited.
    if recorded.form != "epoch" and (then.utc_offset or now.utc_offset):
        yield then.utc_offset, now.utc_offset


def _are_bound(old: _Side, new: _Side) -> bool:
    reading = old.reading
    if reading.weekday is not None:
        return all(_is_todays_weekday(side) for side in (old, new))
    if reading.seconds is not None:
        step = max(reading.step, new.reading.step)
        if _meet(_in_steps(old, step), _in_steps(new, step)):
            return True
        return reading.day is not None and _have_one_time_of_day(old, new) and _meet(_in_days(old), _in_days(new))
    if reading.day is not None:
        return _meet(_in_days(old), _in_days(new))
    if reading.month is not None:
        return _meet(_in_months(old), _in_months(new))
    # Any number of four digits looks like a year, so only the current one counts.
    return all(_distance(side, side.reading.year or 0, lambda at: _date_at(at).year).may_be_now for side in (old, new))


def _meet(old: _Distance | None, new: _Distance | None) -> bool:
    return old is not None and new is not None and old.meets(new)


def _have_one_time_of_day(old: _Side, new: _Side) -> bool:
    """As with midnight, or with tomorrow at nine. Only the date is then a reading."""
    are_both_local = all(side.zone == side.stamp.utc_offset for side in (old, new))
    return old.reading.seconds == new.reading.seconds and (old.zone == new.zone or are_both_local)


def _is_todays_weekday(side: _Side) -> bool:
    today = _date_at(side.clock)
    latest_such_day = side.clock // DAY - (today.weekday() - (side.reading.weekday or 0)) % 7
    return _distance(side, int(latest_such_day), lambda at: int(at // DAY)).may_be_now


def _in_steps(side: _Side, step: float) -> _Distance | None:
    reading = side.reading
    moment = reading.seconds or 0
    if reading.day is not None:
        day = day_of(reading, side.clock)
        if day is None:
            return None
        moment += day * DAY
    elif reading.form != "epoch":
        moment += round((side.clock - moment) / DAY) * DAY  # A time of day is on the day that brings it nearest.
    if _is_too_far_for_a_number(side, moment):
        return None
    late = step / 2 if reading.form == "epoch" else 0  # The app may have rounded it up.
    return _distance(side, math.floor(moment / step + 0.001), lambda at: math.floor(at / step), late=late)


def _in_days(side: _Side) -> _Distance | None:
    day = day_of(side.reading, side.clock)
    if day is None or _is_too_far_for_a_number(side, day * DAY):
        return None
    return _distance(side, day, lambda at: int(at // DAY))


def _in_months(side: _Side) -> _Distance:
    def month_at(at: float) -> int:
        day = _date_at(at)
        return day.year * 12 + day.month

    return _distance(side, (side.reading.year or 0) * 12 + (side.reading.month or 0), month_at)


def _distance(side: _Side, position: int, position_at: Callable[[float], int], *, late: float = 0) -> _Distance:
    sent = position_at(side.clock + _STORED_PRECISION + late)
    block_began = position_at(side.clock + _ROUNDING_ERROR - side.stamp.into_block)
    process_began = min(position_at(side.clock + _ROUNDING_ERROR - side.stamp.into_process), block_began)
    return _Distance(position - sent, position - block_began, process_began <= position <= sent)


def _is_too_far_for_a_number(side: _Side, moment: float) -> bool:
    return side.reading.form in ("epoch", "digits") and abs(moment - side.clock) > _FURTHEST_NUMBER


def day_of(reading: Reading, clock: float) -> int | None:
    """In days since the epoch. A date with no year is in the year that brings it nearest to the clock."""
    this_year = _date_at(clock).year
    days = [reading.days_since_epoch(year) for year in (this_year, this_year + 1, this_year - 1)]
    return min((day for day in days if day is not None), key=lambda day: abs(day - clock / DAY), default=None)


def _date_at(moment: float) -> date:
    return date.fromordinal(FIRST_DAY + int(moment // DAY))
