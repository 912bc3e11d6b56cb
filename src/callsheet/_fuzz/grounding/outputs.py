"""What an output holds, and whether it sounds like an error."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from callsheet._fuzz.grounding.slots import Slot, nodes_of
from callsheet._json import Json, parse_or
from callsheet._values import Scalar
from callsheet._wire.outputs import sounds_like_an_error

_MOST_FIELDS = 300
_MOST_MEMBERS = 50


class Field(NamedTuple):
    path: Slot
    """Empty for an output that is plain text."""
    value: Scalar
    is_key: bool = False
    """Whether the value is a key of the object at `path`."""

    @property
    def names(self) -> tuple[str, ...]:
        names = [step for step in self.path if isinstance(step, str)]
        return (*names[-1:], "") if self.is_key else tuple(names[-2:])


class Output:
    def __init__(self, text: str) -> None:
        self.text = text
        self._value: Json = parse_or(text, default=text)

    def fields(self) -> Iterator[Field]:
        if not isinstance(self._value, dict | list):
            is_bare_value = type(self._value) in (str, int, float)
            yield Field((), self._value if is_bare_value else self.text)
            return
        for path, value in islice(nodes_of(self._value, members=_MOST_MEMBERS), _MOST_FIELDS):
            key = path[-1]
            if isinstance(key, str) and not (key.isidentifier() and key.islower()):
                yield Field(path[:-1], key, is_key=True)
            if type(value) in (str, int, float):
                yield Field(path, value)

    @property
    def is_error(self) -> bool:
        return sounds_like_an_error(self._value)

    def form(self, echoes: set[str]) -> tuple[object, ...]:
        """What stays the same among outputs from one line of a handler. `echoes` are the words of its arguments."""
        keys = list(self._value)[:20] if isinstance(self._value, dict) else []
        texts = [field.value for field in islice(self.fields(), 3) if isinstance(field.value, str)]
        words = []
        if texts and (self.is_error or not keys):
            words = [word for word in re.findall(r"\b[a-z]{2,}\b", texts[0][:100].lower()) if word not in echoes]
        return type(self._value), bool(self._value), *[key for key in keys if key.islower()], *words[:3]
