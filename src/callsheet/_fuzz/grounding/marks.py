"""Arguments in which each value is like no other, so that it can be recognised wherever it arrives."""

from collections.abc import Iterator
from itertools import count, product
from string import ascii_lowercase

from callsheet._fuzz.grounding.attempts import Target
from callsheet._fuzz.grounding.slots import Shape, changed, scalars_of
from callsheet._json import JsonObject


class Marker:
    """The values are plain, and the numbers are small, since a handler may take one for an amount of work."""

    def __init__(self) -> None:
        self._texts = _texts()
        self._numbers = count(23)

    def marked(self, target: Target, shape: Shape) -> JsonObject:
        """A value stays as it is where the schema allows no mark."""
        arguments = shape.fullest
        for slot, value in scalars_of(arguments):
            if shape.is_steered(slot):
                continue
            mark = next(self._texts) if isinstance(value, str) else next(self._numbers)
            if target.generator.accepts(with_mark := changed(arguments, slot, mark)):
                arguments = with_mark
        return arguments


def _texts() -> Iterator[str]:
    for length in count(2):
        for letters in product(ascii_lowercase, repeat=length):
            yield "zq" + "".join(letters)
