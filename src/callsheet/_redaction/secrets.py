"""The values that are known to be secrets, and taking their echoes out of text."""

import html
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from callsheet._json import compact, fingerprint
from callsheet._redaction import credentials
from callsheet._redaction.credentials import Suspicion
from callsheet._redaction.opaque import Span
from callsheet._wire.items import REDACTED

SHORTEST = 6
"""A shorter value would be found by chance in other text."""

_FEW = 64
_SCHEMES = ("bearer", "basic", "token", "bot", "key", "apikey", "api-key")


def may_name_secret(name: str) -> bool:
    """Whether the value of a parameter or a field of this name may be removed because of the name."""
    return credentials.of_parameter(name) is not Suspicion.NONE


def without_scheme(value: str) -> str:
    """The credential in a value such as "Bearer abc"."""
    scheme, _, rest = value.strip().partition(" ")
    if rest and scheme.lower() in _SCHEMES:
        return rest.strip()
    return value.strip()


class Secrets:
    """The secret values seen so far, so that they can be removed wherever they are echoed."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        self._spellings: set[str] = set()
        self._lengths: dict[str, set[int]] = {}
        """Of the spellings, by how they start."""
        self._endings: set[str] = set()

    def __len__(self) -> int:
        return len(self._values)

    def add(self, value: str) -> None:
        if len(value) < SHORTEST or value in self._values or REDACTED in value:
            return
        self._values.add(value)
        for spelling in _spellings(value):
            self._spellings.add(spelling)
            self._lengths.setdefault(spelling[:SHORTEST], set()).add(len(spelling))
            self._endings.add(spelling[-SHORTEST:])

    def consider(self, value: str, suspicion: Suspicion = Suspicion.SURE) -> None:
        """Add a value that stands where a credential may, if it is distinct enough to be told from other text."""
        value = without_scheme(value)
        if credentials.is_credential(value, suspicion):
            self.add(value)
        # One line of a private key, or one key of several, may be echoed by itself.
        parts = value.replace("\\n", " ").replace(",", " ").split()
        if suspicion and len(parts) > 1:
            for part in filter(credentials.looks_random, parts):
                self.add(part)

    def without_echoes(self, text: str) -> str:
        if len(text) < SHORTEST:
            return text
        return without_spans(text, self.echoes(text))

    def echoes(self, text: str) -> Iterator[Span]:
        if len(self._spellings) <= _FEW:
            return self._search_for_each(text)
        # Searching for each of thousands would cost their number for every string.
        return self._search_at_each_place(text)

    def _search_for_each(self, text: str) -> Iterator[Span]:
        for spelling in self._spellings:
            start = text.find(spelling)
            while start >= 0:
                yield start, start + len(spelling)
                start = text.find(spelling, start + len(spelling))

    def _search_at_each_place(self, text: str) -> Iterator[Span]:
        covered = 0
        for start in range(len(text) - SHORTEST + 1):
            for length in self._lengths.get(text[start : start + SHORTEST], ()):
                end = start + length
                # Long values often start alike, and their endings are cheaper to tell apart than their wholes.
                may_match = covered < end <= len(text) and text[end - SHORTEST : end] in self._endings
                if may_match and text[start:end] in self._spellings:
                    covered = end
                    yield start, end


def without_spans(text: str, spans: Iterable[Span]) -> str:
    """Spans that overlap become one gap, so that no part of either is left."""
    pieces = []
    position = 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [text[position:start], REDACTED]
        position = max(position, end)
    if not pieces:
        return text
    return "".join(pieces) + text[position:]


def _spellings(value: str) -> set[str]:
    """How a value reads in JSON, in a Python message, in HTML and in a URL."""
    in_json = fingerprint(value)[1:-1]
    escaped = {value, in_json, in_json.replace("/", "\\/"), compact(value)[1:-1], repr(value)[1:-1], html.escape(value)}
    in_urls = {
        quote(value, errors="ignore"),
        quote(value, safe="", errors="ignore"),
        quote_plus(value, errors="ignore"),
    }
    return escaped | {spelling for spelling in in_urls if len(spelling) >= SHORTEST}
