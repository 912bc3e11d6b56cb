"""The UUIDs, paths and ports that one run made, and where they stand in a text."""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from callsheet._exchange import Items, RawExchange, Request
from callsheet._json import Json, compact, escaped
from callsheet._origins import journal

KINDS = ("uuid", "path", "port")
Made = Mapping[str, Sequence[str]]
"""The values of each kind, as a cassette stores them."""

SHORTEST_START = 8
"""Apps often keep only the start of a UUID."""
HEX_DIGITS = 32
_BITS_AFTER_START = 4 * (HEX_DIGITS - SHORTEST_START)
_LONGEST_LEAD = 4
"""The last letters of a word such as `note` may look like the first digits of the UUID that follows it."""
_HEX = re.compile(r"([0-9a-fA-F][0-9a-fA-F]{7,}+)(?:-[0-9a-fA-F]{1,12}){0,4}")
_DIGITS = re.compile(r"[0-9a-f]{8,32}")
_PORT = re.compile(r"(?:localhost|127\.\d+\.\d+\.\d+|\[::1?\]|0\.0\.0\.0):(\d{1,5})(?!\d)")
_SHORTEST_NAME = 8
_HEAD = 3
"""How many characters of a path are searched for."""


class Value(NamedTuple):
    """One place in a text that may be bound."""

    start: int
    end: int
    kind: str
    key: str
    """The same however the value is spelt."""
    text: str


class MadeValues:
    def __init__(self, made: Made) -> None:
        self._uuids: dict[str, set[str]] = defaultdict(set)
        """In lower-case hex, by their starts."""
        self._paths: dict[str, str] = {}
        """By each of their spellings."""
        self._lengths_by_head: dict[str, set[int]] = defaultdict(set)
        self._ports = set(made.get("port", ()))
        for digits in made.get("uuid", ()):
            self._uuids[digits[:SHORTEST_START].lower()].add(digits.lower())
        for path in made.get("path", ()):
            self._add_path(path)
            if len(name_in(path)) >= _SHORTEST_NAME:  # The model may repeat only that.
                self._add_path(name_in(path))

    def find(self, text: str) -> list[Value]:
        values = [*self.find_uuids(text)]
        if self._paths:
            values += self._find_paths(text)
        if self._ports:
            values += self._find_ports(text)
        return without_overlaps(values)

    def sent_in(self, exchanges: Iterable[RawExchange]) -> Made:
        """Give it exchanges that have been redacted: a value that was a secret is then not among them."""
        found: dict[str, dict[str, None]] = defaultdict(dict)
        for text in _texts_of([exchange.sent for exchange in exchanges]):
            for value in self.find(text):
                found[value.kind][value.key] = None
        return {kind: list(found[kind]) for kind in KINDS if kind in found}

    def _add_path(self, path: str) -> None:
        for spelling in {path, escaped(path), escaped(escaped(path))}:
            if len(spelling) >= _HEAD:
                self._paths[spelling] = path
                self._lengths_by_head[spelling[:_HEAD]].add(len(spelling))

    def _find_paths(self, text: str) -> Iterator[Value]:
        for head, lengths in self._lengths_by_head.items():
            start = text.find(head)
            while start >= 0:
                for length in lengths:
                    spelling = text[start : start + length]
                    if spelling in self._paths:
                        yield Value(start, start + len(spelling), "path", self._paths[spelling], spelling)
                start = text.find(head, start + 1)

    def find_uuids(self, text: str) -> Iterator[Value]:
        position = 0
        while found := _HEX.search(text, position):
            position = found.end(1)
            if position - found.start() > HEX_DIGITS + 2 * _LONGEST_LEAD:
                continue  # A digest, or data.
            for start, end in _possible_uuids(found):
                digits = text[start:end].replace("-", "").lower()
                if self.has_uuid(digits):
                    yield Value(start, end, "uuid", digits, text[start:end])
                    position = end
                    break

    def has_uuid(self, digits: str) -> bool:
        alike = self._uuids.get(digits[:SHORTEST_START], ())
        return digits in alike or (len(digits) < HEX_DIGITS and any(each.startswith(digits) for each in alike))

    def _find_ports(self, text: str) -> Iterator[Value]:
        for found in _PORT.finditer(text):
            if found[1] in self._ports:
                yield Value(*found.span(1), "port", found[1], found[1])


class _MadeInThisProcess(MadeValues):
    def __init__(self) -> None:
        super().__init__({})
        self.prefixes: dict[str, str] = {}
        """For each path that `tempfile` made, the start of its name as the app chose it."""
        self._numbers: set[int] = set()
        """The UUIDs. A suite may make a million, and this is the cheapest form."""
        self._number_by_start: dict[int, int] = {}
        self._lock = threading.RLock()

    def find(self, text: str) -> list[Value]:
        with self._lock:
            self._read_journal()
            return super().find(text)

    def has_uuid(self, digits: str) -> bool:
        if journal.uuids:
            with self._lock:
                self._read_journal()
        if not _DIGITS.fullmatch(digits):
            return False
        if len(digits) == HEX_DIGITS:
            return int(digits, 16) in self._numbers
        number = self._number_by_start.get(int(digits[:SHORTEST_START], 16))
        return number is not None and f"{number:032x}".startswith(digits)

    def _read_journal(self) -> None:
        while journal.uuids:
            number = journal.uuids.popleft()
            self._numbers.add(number)
            self._number_by_start[number >> _BITS_AFTER_START] = number
        while journal.paths:
            path, prefix = journal.paths.popleft()
            for spelling in {path, path.replace(os.sep, "/")}:
                self._add_path(spelling)
                if prefix is not None:
                    self.prefixes[spelling] = prefix
        if len(self._ports) < len(journal.ports):
            self._ports = set(map(str, journal.ports.copy()))


made_today = _MadeInThisProcess()


def name_in(path: str) -> str:
    """Its last part, whichever system made it."""
    return re.split(r"[/\\]", path)[-1]


def spelt_like(key: str, model: Value) -> str:
    """Another value of the same kind, with the dashes, the capitals or the escapes that `model` has."""
    if model.kind == "uuid":
        is_dashed = "-" in model.text and len(key) == HEX_DIGITS
        text = f"{key[:8]}-{key[8:12]}-{key[12:16]}-{key[16:20]}-{key[20:]}" if is_dashed else key
        return text.upper() if model.text.isupper() else text
    return key if model.text == model.key else escaped(key)


def without_overlaps(values: list[Value]) -> list[Value]:
    """In order. Of two that overlap, the earlier one stays, and then the longer."""
    if len(values) < 2:
        return values
    kept: list[Value] = []
    for value in sorted(values, key=lambda value: (value.start, -value.end)):
        if not kept or value.start >= kept[-1].end:
            kept.append(value)
    return kept


def _possible_uuids(found: re.Match[str]) -> Iterator[tuple[int, int]]:
    """The longest first."""
    start, first_end = found.span(1)
    end = found.end()
    while end > first_end:
        yield first_end - SHORTEST_START, end
        end = found.string.rindex("-", start, end)
    for lead in range(_LONGEST_LEAD + 1):
        if end - start - lead >= SHORTEST_START:
            yield start + lead, min(end, start + lead + HEX_DIGITS)


def _texts_of(requests: Sequence[Request]) -> Iterator[str]:
    """Each value that requests share comes once. The host of a URL is left out, since its port never counts."""
    seen_items: set[Items] = set()
    seen_values: set[int] = set()
    for request in requests:
        url = urlsplit(request.url)
        yield unquote(f"{url.path}?{url.query}")
        yield unquote((request.raw or b"").decode(errors="replace"))
        values = list(_parts_of(request.fields))
        if request.input_list is not None:
            values += request.input_list.take_unseen(seen_items)
        for value in values:
            if id(value) not in seen_values:
                seen_values.add(id(value))
                yield compact(value)


def _parts_of(fields: Json) -> Iterator[Json]:
    if not isinstance(fields, dict):
        yield fields
        return
    for key, value in fields.items():
        yield key
        yield from value if isinstance(value, list) else [value]
