"""Integers and other numbers."""

import math
import operator
import sys
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property, reduce

from callsheet._json import Json
from callsheet._schema.choices import Choices
from callsheet._schema.generators.base import Sample, Tour, ValueGenerator
from callsheet._schema.generators.edits import smaller
from callsheet._schema.subschema import Subschema, decimal, gather

_HUGE = 1e308
_BOUNDS = {
    "minimum": operator.ge,
    "exclusiveMinimum": operator.gt,
    "maximum": operator.le,
    "exclusiveMaximum": operator.lt,
}
# 2**63 comes before anything that fits a machine word: as a size it fails at once, where 2**31 would fill the memory.
_AWKWARD = (2, 3, 10, 100, 1000, -2, -1000, 2**63, -(2**63) - 1, 2**53 + 1, 1.0, -0.5, 0.1, 2.5, 1e-7, 5e-324, 1e21)


class Numbers(ValueGenerator):
    """The multiples of a step between two bounds or, with no step, every number between them."""

    def __init__(self, atoms: Sequence[Subschema], *, whole: bool) -> None:
        super().__init__()
        self._whole = whole
        self._bounds = [(holds, bound) for keyword, holds in _BOUNDS.items() for bound in gather(atoms, keyword)]
        self._excluded = {
            value for atom in atoms for value in atom.denies.get("enum", ()) if type(value) in (int, float)
        }
        self._avoided_steps = [decimal(atom.denies["multipleOf"]) for atom in atoms if "multipleOf" in atom.denies]
        steps = [*map(decimal, gather(atoms, "multipleOf")), *([Fraction(1)] if whole else [])]
        self._continuous = not steps
        self._step = reduce(_common_multiple, steps) if steps else Fraction(1)

        lows, highs = gather(atoms, "minimum", "exclusiveMinimum"), gather(atoms, "maximum", "exclusiveMaximum")
        self._stated = [*([max(lows)] if lows else []), *([min(highs)] if highs else [])]
        self._low = max(lows, default=-_HUGE if min(highs, default=0) > -_HUGE else -sys.float_info.max)
        self._high = min(highs, default=_HUGE if self._low < _HUGE else sys.float_info.max)
        self._first = math.ceil(decimal(self._low) / self._step)
        self._last = math.floor(decimal(self._high) / self._step)
        self._first += not self._within(self._multiple(self._first))
        self._last -= not self._within(self._multiple(self._last))
        self._home = min(max(self._first, 0), self._last)
        """Which multiple is nearest to zero."""

    def _find_least(self, depth: int) -> Sample | None:
        value = next(iter(self.series(depth)), None)
        return None if value is None else Sample(value, 1)

    def typical(self, depth: int, levels: int = 3) -> Json:
        return 1 if self._allows(1) else self.simplest(depth)

    def simpler(self, value: Json, depth: int, *, cautious: bool) -> Iterable[Json]:
        return [self.simplest(depth), *filter(self._allows, smaller(value, cautious=cautious))]

    def series(self, depth: int) -> Iterator[Json]:
        misses = 0
        for distance in range(max(self._last - self._home, self._home - self._first) + 1):
            found = [
                *filter(
                    self._allows, map(self._multiple, dict.fromkeys([self._home + distance, self._home - distance]))
                )
            ]
            yield from found
            misses = 0 if found else misses + 1
            if misses > 100 + len(self._excluded):
                break
        yield from self._fractions()
        yield from self._ends

    def draw(self, choices: Choices, depth: int) -> Json:
        # Each style draws the number itself, and not an index into a table, so that it shrinks smoothly.
        style = choices.pick(8)
        low, high = _as_float(self._low) + 0.0, _as_float(self._high) + 0.0
        value: float
        if style == 7:  # Hypothesis's floats are often huge, and so often land on a bound.
            value = choices.real(-_HUGE, _HUGE) + 0.0
            if self._ends and not low < value < high:
                value = self._ends[0 if value <= low else -1]
            elif not self._continuous:
                value = self._multiple(round(decimal(value) / self._step))
        elif self._continuous and (style >= 4 or self._first > self._last):
            if style < 6 and low < 1000 and high > -1000:
                low, high = max(low, -1000.0), min(high, 1000.0)
            value = choices.real(low, high)
            value = (round(value, 2) if style == 4 else value) + 0.0
        else:
            reach = (10**400, 10, 100, 1000, 10, 100, 10**6)[style]
            first, last = max(self._first, self._home - reach), min(self._last, self._home + reach)
            value = self._multiple(choices.between(first, last)) if first <= last else self.simplest(depth)
        return value if self._allows(value) else self.simplest(depth)

    def edges(self, tour: Tour, depth: int) -> Iterable[Json]:
        plain = [self._multiple(self._home + 1), self._multiple(self._home - 1), *self._fractions()[:1]]
        awkward = self._landmarks if tour.thorough else ()
        return [self.simplest(depth), *filter(self._allows, plain), *awkward, *self._ends]

    @cached_property
    def _ends(self) -> list[float]:
        """The lowest and the highest value."""
        ends = []
        for bound, multiple, inward in ((self._low, self._first, 1), (self._high, self._last, -1)):
            near = [int(bound) if self._whole and bound in self._stated else bound]
            if self._continuous:
                near.append(math.nextafter(_as_float(bound), inward * math.inf))
            near += [self._multiple(multiple + inward * offset) for offset in range(20)]
            if bound not in self._stated and not self._continuous:
                near.pop(0)
            ends += [*filter(self._allows, near)][:1]
        return ends

    @cached_property
    def _landmarks(self) -> list[float]:
        awkward = [
            self._multiple(round(decimal(value) / self._step)) if not self._continuous else value for value in _AWKWARD
        ]
        inside = [self._multiple(index) for index in (self._first + 1, self._last - 1, (self._first + self._last) // 2)]
        inside = inside if len(self._stated) == 2 else []
        return [*filter(self._allows, awkward + inside), *self._ends]

    def _fractions(self) -> list[float]:
        if not self._continuous:
            return []
        near = [_as_float(self._home) + offset for offset in (0.5, -0.5, 0.1, -0.1)]
        return [*filter(self._allows, [*near, _as_float(self._low) / 2 + _as_float(self._high) / 2])]

    def _multiple(self, index: int) -> float:
        whole, remainder = divmod(index * self._step.numerator, self._step.denominator)
        return index * self._step.numerator / self._step.denominator if remainder and abs(whole) < 2**53 else whole

    def _within(self, value: float) -> bool:
        return all(holds(value, bound) for holds, bound in self._bounds)

    def _allows(self, value: float) -> bool:
        return (
            self._within(value)
            and (self._low <= value <= self._high)
            and value not in self._excluded
            and (self._continuous or not decimal(value) % self._step)
            and all(decimal(value) % step for step in self._avoided_steps)
        )


def _common_multiple(one: Fraction, other: Fraction) -> Fraction:
    return Fraction(math.lcm(one.numerator, other.numerator), math.gcd(one.denominator, other.denominator))


def _as_float(number: float) -> float:
    return float(min(max(number, -sys.float_info.max), sys.float_info.max))
