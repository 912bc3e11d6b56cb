"""Integers and other numbers."""

import math
import operator
import sys
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property, reduce

from callsheet._json import Json
from callsheet._schema.by_type.base import Sample, Tour, ValueGenerator
from callsheet._schema.by_type.edits import smaller
from callsheet._schema.choices import Choices
from callsheet._schema.subschema import Subschema, decimal, gather, gather_denied

_HUGE = 1e308
# The ways to draw a number, simplest first. For each of the first seven, how far from zero its multiples may lie.
_REACHES = (10**400, 10, 100, 1000, 10, 100, 10**6)
_TWO_DECIMALS = 4
_ANY_REAL_IN_RANGE = 6
_ANY_FLOAT = 7
_BOUNDS = {
    "minimum": operator.ge,
    "exclusiveMinimum": operator.gt,
    "maximum": operator.le,
    "exclusiveMaximum": operator.lt,
}
# 2**63 comes before anything that fits a machine word: as a size it fails at once, where 2**31 would fill the memory.
_AWKWARD = (2, 3, 10, 100, 1000, -2, -1000, 2**63, -(2**63) - 1, 2**53 + 1, 1.0, -0.5, 0.1, 2.5, 1e-7, 5e-324, 1e21)


class Numbers(ValueGenerator):
    """The multiples of a step between two bounds or, with no step, every number between them.

    A multiple goes by its index: the multiple at index 3 is three times the step.
    """

    def __init__(self, atoms: Sequence[Subschema], *, whole: bool) -> None:
        super().__init__()
        self._whole = whole
        self._bounds = [(holds, bound) for keyword, holds in _BOUNDS.items() for bound in gather(atoms, keyword)]
        denied = [value for enum in gather_denied(atoms, "enum") for value in enum]
        self._excluded = {value for value in denied if type(value) in (int, float)}
        self._avoided_steps = [decimal(step) for step in gather_denied(atoms, "multipleOf")]

        steps = [decimal(step) for step in gather(atoms, "multipleOf")]
        if whole:
            steps.append(Fraction(1))
        self._continuous = not steps
        self._step = reduce(_common_multiple, steps) if steps else Fraction(1)

        low = max(gather(atoms, "minimum", "exclusiveMinimum"), default=None)
        high = min(gather(atoms, "maximum", "exclusiveMaximum"), default=None)
        self._stated = [bound for bound in (low, high) if bound is not None]
        self._low, self._high = _closed_range(low, high)

        self._first = math.ceil(decimal(self._low) / self._step)
        if not self._within(self._multiple(self._first)):
            self._first += 1
        self._last = math.floor(decimal(self._high) / self._step)
        if not self._within(self._multiple(self._last)):
            self._last -= 1
        self._home = min(max(self._first, 0), self._last)
        """The index of the multiple that is nearest to zero."""

    def _find_least(self, depth: int) -> Sample | None:
        value = next(iter(self.series(depth)), None)
        return None if value is None else Sample(value, 1)

    def typical(self, depth: int, levels: int = 3) -> Json:
        return 1 if self._allows(1) else self.simplest(depth)

    def simpler(self, value: Json, depth: int, *, cautious: bool) -> Iterable[Json]:
        return [self.simplest(depth), *filter(self._allows, smaller(value, cautious=cautious))]

    def series(self, depth: int) -> Iterator[Json]:
        misses = 0
        farthest = max(self._last - self._home, self._home - self._first)
        for distance in range(farthest + 1):
            multiples = [self._multiple(self._home + distance)]
            if distance:
                multiples.append(self._multiple(self._home - distance))
            found = self._allowed(multiples)
            yield from found
            misses = 0 if found else misses + 1
            if misses > 100 + len(self._excluded):
                break
        yield from self._fractions()
        yield from self._ends

    def draw(self, choices: Choices, depth: int) -> Json:
        # Each style draws the number itself, and not an index into a table, so that it shrinks smoothly.
        style = choices.pick(_ANY_FLOAT + 1)
        has_no_multiple = self._first > self._last
        if style == _ANY_FLOAT:
            value = self._draw_any_float(choices)
        elif self._continuous and (style >= _TWO_DECIMALS or has_no_multiple):
            value = self._draw_real(choices, style)
        else:
            first = max(self._first, self._home - _REACHES[style])
            last = min(self._last, self._home + _REACHES[style])
            if first > last:
                return self.simplest(depth)
            value = self._multiple(choices.between(first, last))
        return value if self._allows(value) else self.simplest(depth)

    def _draw_any_float(self, choices: Choices) -> float:
        """Hypothesis's floats are often huge. One that is out of range becomes the nearest end of the range."""
        value = _without_negative_zero(choices.real(-_HUGE, _HUGE))
        if self._ends and value <= _as_float(self._low):
            return self._ends[0]
        if self._ends and value >= _as_float(self._high):
            return self._ends[-1]
        return self._on_step(value)

    def _draw_real(self, choices: Choices, style: int) -> float:
        low = _without_negative_zero(_as_float(self._low))
        high = _without_negative_zero(_as_float(self._high))
        if style != _ANY_REAL_IN_RANGE and low < 1000 and high > -1000:
            low = max(low, -1000.0)
            high = min(high, 1000.0)
        value = choices.real(low, high)
        if style == _TWO_DECIMALS:
            value = round(value, 2)
        return _without_negative_zero(value)

    def edges(self, tour: Tour, depth: int) -> Iterable[Json]:
        plain = [self._multiple(self._home + 1), self._multiple(self._home - 1), *self._fractions()[:1]]
        awkward = self._landmarks if tour.thorough else ()
        return [self.simplest(depth), *self._allowed(plain), *awkward, *self._ends]

    @cached_property
    def _ends(self) -> list[float]:
        """The lowest and the highest value."""
        near_low = self._near_bound(self._low, self._first, inward=1)
        near_high = self._near_bound(self._high, self._last, inward=-1)
        return near_low[:1] + near_high[:1]

    def _near_bound(self, bound: float, index: int, inward: int) -> list[float]:
        """Allowed values, the nearest to `bound` first. `index` is that of the multiple next to the bound."""
        near: list[float] = []
        if self._continuous:
            near.append(bound)
            near.append(math.nextafter(_as_float(bound), inward * math.inf))
        elif bound in self._stated:
            near.append(int(bound) if self._whole else bound)
        for offset in range(20):
            near.append(self._multiple(index + inward * offset))
        return self._allowed(near)

    @cached_property
    def _landmarks(self) -> list[float]:
        """Numbers that often break code and, between two stated bounds, those next to the ends and in the middle."""
        candidates = [self._on_step(value) for value in _AWKWARD]
        if len(self._stated) == 2:
            middle = (self._first + self._last) // 2
            candidates += [self._multiple(index) for index in (self._first + 1, self._last - 1, middle)]
        return [*self._allowed(candidates), *self._ends]

    def _fractions(self) -> list[float]:
        if not self._continuous:
            return []
        near = [_as_float(self._home) + offset for offset in (0.5, -0.5, 0.1, -0.1)]
        middle = _as_float(self._low) / 2 + _as_float(self._high) / 2
        return self._allowed([*near, middle])

    def _on_step(self, value: float) -> float:
        """The multiple nearest to `value` or, where there is no step, `value` itself."""
        if self._continuous:
            return value
        return self._multiple(round(decimal(value) / self._step))

    def _multiple(self, index: int) -> float:
        numerator = index * self._step.numerator
        whole, remainder = divmod(numerator, self._step.denominator)
        if remainder and abs(whole) < 2**53:  # A larger float could hold no fraction.
            return numerator / self._step.denominator
        return whole

    def _within(self, value: float) -> bool:
        return all(holds(value, bound) for holds, bound in self._bounds)

    def _allows(self, value: float) -> bool:
        if not self._within(value) or not self._low <= value <= self._high:
            return False
        if value in self._excluded:
            return False
        if not self._continuous and decimal(value) % self._step != 0:
            return False
        return all(decimal(value) % step != 0 for step in self._avoided_steps)

    def _allowed(self, values: Iterable[float]) -> list[float]:
        return [value for value in values if self._allows(value)]


def _common_multiple(one: Fraction, other: Fraction) -> Fraction:
    return Fraction(math.lcm(one.numerator, other.numerator), math.gcd(one.denominator, other.denominator))


def _as_float(number: float) -> float:
    return float(min(max(number, -sys.float_info.max), sys.float_info.max))


def _closed_range(low: float | None, high: float | None) -> tuple[float, float]:
    """The bounds. A missing one becomes a huge number, or the largest float if the other bound is huge itself."""
    if low is None:
        if high is not None and high <= -_HUGE:
            low = -sys.float_info.max
        else:
            low = -_HUGE
    if high is None:
        high = _HUGE if low < _HUGE else sys.float_info.max
    return low, high


def _without_negative_zero(number: float) -> float:
    return number + 0.0  # -0.0 + 0.0 is 0.0.
