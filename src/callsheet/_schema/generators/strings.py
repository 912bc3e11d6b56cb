"""Strings: free text, and text that patterns and formats restrict."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, count, islice, product, takewhile
from random import Random
from string import ascii_lowercase

from callsheet._json import Json
from callsheet._schema.choices import Choices
from callsheet._schema.formats import FORMATS
from callsheet._schema.generators.base import Constants, Sample, Tour, ValueGenerator
from callsheet._schema.generators.edits import plainer
from callsheet._schema.limits import MAX_LENGTH, refusal
from callsheet._schema.patterns import Language, language, matches, parse
from callsheet._schema.subschema import Subschema, gather
from callsheet._schema.text import AWKWARD, LONG, PALETTES
from callsheet._wire.strict_formats import STRICT_FORMATS

_NOISE = 49
"""Bytes that spell a patterned text. A character takes two, so an odd number keeps a long text varied."""


def strings(atoms: Sequence[Subschema]) -> ValueGenerator:
    low, high = max(gather(atoms, "minLength"), default=0), min(gather(atoms, "maxLength"), default=MAX_LENGTH + 1)
    wanted = tuple(dict.fromkeys(gather(atoms, "pattern")))
    unwanted = tuple(atom.denies["pattern"] for atom in atoms if "pattern" in atom.denies)
    names = [name for name in dict.fromkeys(gather(atoms, "format")) if name in FORMATS]
    formats = [FORMATS[name] for name in names]

    samples = [sample for form in formats for sample in form.samples]
    attempts = [
        (grammars, min(high, *(form.longest for form in formats)), samples)
        for grammars in (product(*(form.grammars for form in formats)) if formats else ())
    ]
    if not any(name in STRICT_FORMATS for name in names):
        if not (wanted or unwanted or attempts):
            return FreeText(low, high)
        attempts.append(((), high, []))
    for grammars, longest, samples in attempts:
        texts = language(wanted + grammars, tuple(source for source in unwanted if parse(source).exact))
        shortest = next(texts.lengths(low, min(longest, MAX_LENGTH)), None)
        if shortest is not None:
            exact = all(parse(source).exact for source in wanted + unwanted)
            return Patterned(texts, atoms, shortest, longest, samples, exact=exact, formatted=bool(grammars))
        if texts.gave_up:
            path = next((atom.path for atom in atoms if "pattern" in atom.keywords), atoms[0].path)
            raise refusal(path, "finding a text that fits the pattern takes more than the limit of steps")
    return Constants([])


class FreeText(ValueGenerator):
    def __init__(self, low: int, high: int) -> None:
        super().__init__()
        self._low, self._high = low, high

    def _find_least(self, depth: int) -> Sample | None:
        return Sample("a" * self._low, 1 + self._low) if self._low <= self._high else None

    def typical(self, depth: int, levels: int = 3) -> Json:
        return self._fit("a")

    def series(self, depth: int) -> Iterator[Json]:
        for length in range(self._low, min(self._high, self._low + 4) + 1):
            for letters in product(ascii_lowercase, repeat=min(length, 4)):
                yield "".join(letters).rjust(length, "a")

    def draw(self, choices: Choices, depth: int) -> Json:
        style = choices.pick(len(PALETTES) + 1)
        noise = choices.noise(min(self._low, 16), min(self._high, 64))
        text = noise.decode("latin-1").translate(PALETTES[style % len(PALETTES)])
        if style == len(PALETTES):
            # A float, since Hypothesis keeps most integers small.
            return _stretch(text, round(choices.real(self._low, min(self._high, self._low + LONG))))
        return self._fit(text)

    def edges(self, tour: Tour, depth: int) -> Iterator[Json]:
        yield from (self.simplest(depth), self.typical(depth))
        if tour.thorough:
            yield from map(self._fit, AWKWARD)
        if self._high <= MAX_LENGTH:
            yield "a" * self._high
            if tour.thorough:
                yield "한" * self._high  # The most bytes for its length, near enough.

    def simpler(self, value: Json, depth: int, *, cautious: bool) -> Iterable[Json]:
        return chain([self.simplest(depth)], plainer(value))

    def _fit(self, text: str) -> str:
        return text[: self._high] if len(text) >= self._low else _stretch(text, self._low)


def _stretch(text: str, length: int) -> str:
    return ((text or "a") * (length // len(text or "a") + 1))[:length]


class Patterned(ValueGenerator):
    def __init__(
        self,
        texts: Language,
        atoms: Sequence[Subschema],
        shortest: int,
        high: int,
        samples: Sequence[str],
        *,
        exact: bool,
        formatted: bool,
    ) -> None:
        super().__init__()
        self._texts, self._atoms, self._high = texts, atoms, high
        self._exact, self._formatted = exact, formatted
        self._lengths = list(texts.lengths(shortest, min(high, shortest + 32)))
        self._samples = list(filter(self._allows, samples))

    def _find_least(self, depth: int) -> Sample | None:
        text = next(self.series(depth), None)
        return None if text is None else Sample(text, 1 + len(text))

    def typical(self, depth: int, levels: int = 3) -> Json:
        return next(filter(None, islice(self.series(depth), 2)), self.simplest(depth))

    def series(self, depth: int) -> Iterator[Json]:
        yield from self._samples
        for length in self._lengths:
            yield from islice(self._spellings(length), 1)

    def draw(self, choices: Choices, depth: int) -> Json:
        if self._samples and choices.pick(3) == 0:
            return self._samples[choices.pick(len(self._samples))]
        length = self._lengths[choices.pick(len(self._lengths))]
        text = self._texts.spell(length, choices.noise(_NOISE, _NOISE))
        return text if self._exact or self._allows(text) else next(self._spellings(length), self.simplest(depth))

    def edges(self, tour: Tour, depth: int) -> Iterator[Json]:
        yield from (self.simplest(depth), self.typical(depth), *self._samples)
        if not self._formatted or gather(self._atoms, "minLength", "maxLength"):
            for length in (self._lengths[0], self._longest):
                yield from islice(self._spellings(length), 1)
        if tour.thorough:
            if not self._formatted:
                yield from filter(self._allows, AWKWARD)
            for length in self._lengths[:4] + self._lengths[4::8]:
                yield from islice(self._spellings(length), 3 if len(self._lengths) > 2 else 10)

    def simpler(self, value: Json, depth: int, *, cautious: bool) -> Iterator[Json]:
        yield self.simplest(depth)
        if self._formatted:
            # An edit could leave the forms that Python parses, or the hosts that are kept for examples.
            yield from takewhile(lambda sample: sample != value, self._samples)
        else:
            yield from plainer(value)

    @cached_property
    def _longest(self) -> int:
        """The schema's own bound, or the pattern's, or else just a long one."""
        reach = self._high if self._high <= MAX_LENGTH else self._lengths[0] + 1024
        return deque(self._texts.lengths(self._lengths[0], reach), maxlen=1)[0]

    def _spellings(self, length: int) -> Iterator[str]:
        """Texts of one length, the simplest first."""
        noises = (Random(seed).randbytes(_NOISE) if seed else b"\0" for seed in count(0))
        texts = (self._texts.spell(length, noise) for noise in islice(noises, 30))
        return texts if self._exact else filter(self._allows, texts)

    def _allows(self, text: str) -> bool:
        return (
            max(gather(self._atoms, "minLength"), default=0) <= len(text) <= self._high
            and all(matches(source, text) for source in gather(self._atoms, "pattern"))
            and not any(matches(atom.denies["pattern"], text) for atom in self._atoms if "pattern" in atom.denies)
        )
