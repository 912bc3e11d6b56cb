"""The grounded values that are known so far, and which of them are likely for a slot."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import islice
from types import CodeType

from callsheet._fuzz.grounding.attempts import Target
from callsheet._fuzz.grounding.secrets import SecretFilter
from callsheet._fuzz.grounding.slots import nodes_of
from callsheet._fuzz.grounding.words import (
    LONGEST_VALUE,
    choices_in,
    described_values,
    number_in,
    words_in,
    words_of_name,
)
from callsheet._json import Json, list_at, text_at
from callsheet._redaction import credentials
from callsheet._schema.values import is_text
from callsheet._values import Scalar
from callsheet._watching.peeking import scalars_in

_MOST_ON_A_SHELF = 400
_LARGEST_NUMBER = 10**30
_MOST_SCHEMA_NODES = 5000


class Kind(Enum):
    """Where values came from. The comment says what a shelf of that kind is keyed by."""

    SLOT = auto()  # A tool and an argument's name: its description, its examples, recordings and comparisons.
    NAME = auto()  # A field's name, in an output or in the handlers' data.
    WORD = auto()  # One word of such a name.
    TOOL = auto()  # A tool: its description, and its own error messages.
    CODE = auto()  # A tool: the constants of the code that it ran, and the data that it can see.
    USER = auto()
    INSTRUCTIONS = auto()
    OUTPUTS = auto()
    PROSE = auto()  # The ordinary words of the user's messages.
    OTHER_PROSE = auto()


ShelfKey = tuple[Kind, str]


class Shelf:
    """Values in the order that they came."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.numbers: list[int | float] = []
        self._held: set[Scalar] = set()

    def add(self, value: Scalar) -> bool:
        if value in self._held or len(self._held) >= _MOST_ON_A_SHELF:
            return False
        self._held.add(value)
        if isinstance(value, str):
            self.texts.append(value)
        else:
            self.numbers.append(value)
        return True


class Knowledge:
    def __init__(self, *, only_from_the_user: bool) -> None:
        """Real ids hit real things. So where effects are permitted, only the user's messages may give values."""
        self._only_from_the_user = only_from_the_user
        self.secrets = SecretFilter()
        self._shelves: dict[ShelfKey, Shelf] = defaultdict(Shelf)
        self._texts_read: set[tuple[ShelfKey, str]] = set()
        self._codes_read: set[tuple[str, CodeType]] = set()
        self.given: set[Scalar] = set()
        """The values that were there before any call, and so are the same in every run."""
        self.size = 0

    def read_message(self, text: str) -> None:
        self._read(text, (Kind.USER, ""), Kind.PROSE, is_given=True)
        if self.is_usable(text):
            self._add((Kind.PROSE, ""), text)  # A search tool is often given the whole question.

    def read_instructions(self, text: str) -> None:
        self._read(text, (Kind.INSTRUCTIONS, ""), Kind.OTHER_PROSE, is_given=True)

    def read_tool(self, target: Target) -> None:
        self._read_description(target.spec.description, (Kind.TOOL, target.name))
        for path, schema in islice(nodes_of(target.spec.schema, members=50), _MOST_SCHEMA_NODES):
            name = _property_at(path)
            if name is None or not isinstance(schema, dict):
                continue
            key = _slot_key(target.name, name)
            for _, value in nodes_of([*list_at(schema, "examples"), schema.get("example"), schema.get("default")]):
                self._add(key, value, is_given=True)
            description = text_at(schema, "description") or ""
            self._read_description(description, key)
            for value in described_values(f"{description} {' '.join(words_of_name(name))}"):
                self._add(key, value, is_given=True)

    def add_argument(self, tool: str, name: str, value: Scalar) -> None:
        """A value that is known to suit this argument, and so may suit others of its name."""
        self._add(_slot_key(tool, name), value)
        self._add_named((name,), value)

    def add_field(self, names: tuple[str, ...], value: Scalar) -> None:
        """A value in an output. `names` are the last on its way."""
        self._add_named(names, value)
        if self._add((Kind.OUTPUTS, ""), value) and isinstance(value, str) and not value.isalnum():
            self._read(value, (Kind.OUTPUTS, ""), Kind.OTHER_PROSE)

    def read_error(self, tool: str, text: str) -> None:
        """An error message may say what would have been right."""
        self._read_description(text, (Kind.TOOL, tool), is_given=False)

    def add_visible(self, tool: str, names: tuple[str, ...], value: Scalar) -> None:
        if not any(credentials.of_field(name) is credentials.Suspicion.SURE for name in names):
            self._add_named(names, value)
            self._add((Kind.CODE, tool), value)

    def read_code(self, tool: str, code: CodeType) -> None:
        if (tool, code) in self._codes_read:
            return
        self._codes_read.add((tool, code))
        for _, value in scalars_in(code.co_consts, lambda kind: False, _MOST_ON_A_SHELF):
            if not isinstance(value, str) or value.count(" ") < 3:  # Any longer is a message or a docstring.
                self._add((Kind.CODE, tool), value, is_given=True)

    def shelves_for(self, tool: str, name: str) -> list[tuple[Kind, Shelf]]:
        """The likeliest first."""
        words = words_of_name(name)
        keys = [_slot_key(tool, name), (Kind.NAME, " ".join(words)), (Kind.USER, ""), (Kind.TOOL, tool)]
        keys += [(Kind.WORD, word) for word in words]
        keys += [(Kind.INSTRUCTIONS, ""), (Kind.OUTPUTS, ""), (Kind.CODE, tool)]
        keys += [(Kind.PROSE, ""), (Kind.OTHER_PROSE, "")]
        return [(key[0], self._shelves[key]) for key in keys if key in self._shelves]

    def is_usable(self, value: Json) -> bool:
        if type(value) is str:
            return len(value) <= LONGEST_VALUE and is_text(value) and self.secrets.allows(value)
        if type(value) in (int, float):
            return abs(value) < _LARGEST_NUMBER and math.isfinite(value) and self.secrets.allows(str(value))
        return False

    def _read_description(self, text: str, key: ShelfKey, *, is_given: bool = True) -> None:
        if (key, text) in self._texts_read:
            return
        self._read(text, key, Kind.OTHER_PROSE, is_given=is_given)
        for choice in choices_in(self.secrets.without_secrets(text)):
            self._add(key, choice, is_given=is_given)
        if not is_given:
            for value in described_values(text):
                self._add(key, value)

    def _read(self, text: str, key: ShelfKey, prose: Kind, *, is_given: bool = False) -> None:
        if (key, text) in self._texts_read:
            return
        self._texts_read.add((key, text))
        for word in words_in(self.secrets.without_secrets(text)):
            self._add(key if word.stands_out else (prose, ""), word.text, is_given=is_given)

    def _add_named(self, names: Iterable[str], value: Scalar) -> None:
        """The `id` in a list of `invoices` goes by "id", by "invoice id", and by each of those words."""
        *outer, own = [words_of_name(name) for name in names] or [()]
        all_words = [word for words in (*outer, own) for word in words]
        for spelling in dict.fromkeys([" ".join(own), " ".join(all_words)]):
            if spelling:
                self._add((Kind.NAME, spelling), value)
        for word in own or all_words:
            self._add((Kind.WORD, word), value)

    def _add(self, key: ShelfKey, value: Json, *, is_given: bool = False) -> bool:
        if self._only_from_the_user and key[0] not in (Kind.USER, Kind.PROSE):
            return False
        if value == "" or not self.is_usable(value):
            return False
        is_new = False
        for spelling in _spellings_of(value):
            if is_given:
                self.given.add(spelling)
            if self._shelves[key].add(spelling):
                self.size += 1
                is_new = True
        return is_new


def _spellings_of(value: Scalar) -> Iterator[Scalar]:
    """An id may be a number in one place and text in another."""
    yield value
    if isinstance(value, str):
        number = number_in(value)
        if number is not None:
            yield number
    elif isinstance(value, int) and value >= 100:
        yield str(value)


def _slot_key(tool: str, name: str) -> ShelfKey:
    return Kind.SLOT, f"{tool} {name}"


def _property_at(path: tuple[str | int, ...]) -> str | None:
    """The name of the property whose schema, or a part of it, lies at this path in a tool's schema."""
    for index in reversed(range(1, len(path))):
        if path[index - 1] == "properties":
            return str(path[index])
    return None
