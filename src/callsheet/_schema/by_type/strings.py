"""Strings: free text, and text that patterns and formats restrict."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice, product, takewhile
from random import Random
from string import ascii_lowercase
from typing import NamedTuple

from callsheet._json import Json
from callsheet._schema.by_type.base import Constants, Sample, Tour, ValueGenerator
from callsheet._schema.by_type.edits import plainer
from callsheet._schema.choices import Choices
from callsheet._schema.formats import FORMATS
from callsheet._schema.limits import MAX_LENGTH, refusal
from callsheet._schema.patterns import Language, language, matches, parse
from callsheet._schema.subschema import Subschema, gather, gather_denied
from callsheet._schema.text import AWKWARD, LONG, PALETTES
from callsheet._wire.strict_formats import STRICT_FORMATS

_NOISE = 49
"""Bytes that spell a patterned text. A character takes two, so an odd number keeps a long text varied."""


class _Attempt(NamedTuple):
    """One way to read a string's formats."""

    grammars: tuple[str, ...]
    """A pattern for each format."""
    longest: int
    samples: Sequence[str]


def strings(atoms: Sequence[Subschema]) -> ValueGenerator:
    """The generator of the strings that fit all of `atoms`."""
    low = max(gather(atoms, "minLength"), default=0)
    high = min(gather(atoms, "maxLength"), default=MAX_LENGTH + 1)
    wanted = tuple(dict.fromkeys(gather(atoms, "pattern")))
    unwanted = tuple(gather_denied(atoms, "pattern"))
    format_names = [name for name in dict.fromkeys(gather(atoms, "format")) if name in FORMATS]
    if not (wanted or unwanted or format_names):
        return FreeText(low, high)

    # The opposite of an approximation could leave out valid texts, so such a pattern is only checked afterwards.
    exactly_unwanted = tuple(pattern for pattern in unwanted if parse(pattern).exact)
    for attempt in _attempts(format_names, high):
        texts = language(wanted + attempt.grammars, exactly_unwanted)
        shortest = next(texts.lengths(low, min(attempt.longest, MAX_LENGTH)), None)
        if shortest is not None:
            exact = all(parse(pattern).exact for pattern in wanted + unwanted)
            return Patterned(texts, atoms, attempt, shortest=shortest, exact=exact)
        if texts.gave_up:
            path = next((atom.path for atom in atoms if "pattern" in atom.keywords), atoms[0].path)
            raise refusal(path, "finding a text that fits the pattern takes more than the limit of steps")
    return Constants([])


def _attempts(format_names: list[str], max_length: int) -> Iterator[_Attempt]:
    """The usual forms of the formats, then the wider ones, and last no format at all if nothing enforces one."""
    if format_names:
        formats = [FORMATS[name] for name in format_names]
        longest = min(max_length, *(form.longest for form in formats))
        samples = [sample for form in formats for sample in form.samples]
        for grammars in product(*(form.grammars for form in formats)):
            yield _Attempt(grammars, longest, samples)
    if not any(name in STRICT_FORMATS for name in format_names):
        yield _Attempt((), max_length, ())


class FreeText(ValueGenerator):
    """Any text with a length from `low` to `high`."""

    def __init__(self, low: int, high: int) -> None:
        super().__init__()
        self._low = low
        self._high = high

    def _find_least(self, depth: int) -> Sample | None:
        if self._low > self._high:
            return None
        return Sample("a" * self._low, 1 + self._low)

    def typical(self, depth: int, levels: int = 3) -> Json:
        return self._fit("a")

    def series(self, depth: int) -> Iterator[Json]:
        for length in range(self._low, min(self._high, self._low + 4) + 1):
            for letters in product(ascii_lowercase, repeat=min(length, 4)):
                yield "".join(letters).rjust(length, "a")

    def draw(self, choices: Choices, depth: int) -> Json:
        # There is a style for each palette, and one more for a long text.
        style = choices.pick(len(PALETTES) + 1)
        noise = choices.noise(min(self._low, 16), min(self._high, 64))
        text = noise.decode("latin-1").translate(PALETTES[style % len(PALETTES)])
        if style < len(PALETTES):
            return self._fit(text)
        # The length is drawn as a float, since Hypothesis keeps most integers small.
        length = choices.real(self._low, min(self._high, self._low + LONG))
        return _stretch(text, round(length))

    def edges(self, tour: Tour, depth: int) -> Iterator[Json]:
        yield from (self.simplest(depth), self.typical(depth))
        if tour.thorough:
            yield from map(self._fit, AWKWARD)
        if self._high <= MAX_LENGTH:
            yield "a" * self._high
            if tour.thorough:
                yield "한" * self._high  # Each character takes three bytes in UTF-8.

    def simpler(self, value: Json, depth: int, *, cautious: bool) -> Iterable[Json]:
        return chain([self.simplest(depth)], plainer(value))

    def _fit(self, text: str) -> str:
        if len(text) < self._low:
            return _stretch(text, self._low)
        return text[: self._high]


def _stretch(text: str, length: int) -> str:
    """`text`, repeated and cut to `length`."""
    if not text:
        return "a" * length
    repeats = length // len(text) + 1
    return (text * repeats)[:length]


class Patterned(ValueGenerator):
    """Texts spelled from a language. Unless that is `exact`, each is checked against the patterns themselves."""

    def __init__(
        self, texts: Language, atoms: Sequence[Subschema], attempt: _Attempt, *, shortest: int, exact: bool
    ) -> None:
        super().__init__()
        self._texts = texts
        self._wanted = gather(atoms, "pattern")
        self._unwanted = gather_denied(atoms, "pattern")
        self._states_a_length = bool(gather(atoms, "minLength", "maxLength"))
        self._low = max(gather(atoms, "minLength"), default=0)
        self._high = attempt.longest
        self._exact = exact
        self._formatted = bool(attempt.grammars)
        self._lengths = list(texts.lengths(shortest, min(self._high, shortest + 32)))
        self._samples = [sample for sample in attempt.samples if self._allows(sample)]

    def _find_least(self, depth: int) -> Sample | None:
        text = next(self.series(depth), None)
        return None if text is None else Sample(text, 1 + len(text))

    def typical(self, depth: int, levels: int = 3) -> Json:
        for text in islice(self.series(depth), 2):
            if text:
                return text
        return self.simplest(depth)

    def series(self, depth: int) -> Iterator[Json]:
        yield from self._samples
        for length in self._lengths:
            yield from islice(self._spellings(length), 1)

    def draw(self, choices: Choices, depth: int) -> Json:
        if self._samples and choices.pick(3) == 0:
            return self._samples[choices.pick(len(self._samples))]
        length = self._lengths[choices.pick(len(self._lengths))]
        text = self._texts.spell(length, choices.noise(_NOISE, _NOISE))
        if self._exact or self._allows(text):
            return text
        return next(self._spellings(length), self.simplest(depth))

    def edges(self, tour: Tour, depth: int) -> Iterator[Json]:
        yield from (self.simplest(depth), self.typical(depth), *self._samples)
        if not self._formatted or self._states_a_length:
            for length in (self._lengths[0], self._longest):
                yield from islice(self._spellings(length), 1)
        if tour.thorough:
            if not self._formatted:
                yield from filter(self._allows, AWKWARD)
            texts_per_length = 3 if len(self._lengths) > 2 else 10
            for length in self._lengths[:4] + self._lengths[4::8]:
                yield from islice(self._spellings(length), texts_per_length)

    def simpler(self, value: Json, depth: int, *, cautious: bool) -> Iterator[Json]:
        yield self.simplest(depth)
        if self._formatted:
            # An edit could leave the forms that Python parses, or the hosts that are kept for examples.
            yield from takewhile(lambda sample: sample != value, self._samples)
        else:
            yield from plainer(value)

    @cached_property
    def _longest(self) -> int:
        """The greatest length that the schema and its patterns allow or, where they set no bound, just a long one."""
        shortest = self._lengths[0]
        reach = self._high if self._high <= MAX_LENGTH else shortest + 1024
        return max(self._texts.lengths(shortest, reach))

    def _spellings(self, length: int) -> Iterator[str]:
        """Texts of one length, the simplest first."""
        for seed in range(30):
            noise = Random(seed).randbytes(_NOISE) if seed else b"\0"
            text = self._texts.spell(length, noise)
            if self._exact or self._allows(text):
                yield text

    def _allows(self, text: str) -> bool:
        if not self._low <= len(text) <= self._high:
            return False
        if not all(matches(pattern, text) for pattern in self._wanted):
            return False
        return not any(matches(pattern, text) for pattern in self._unwanted)
