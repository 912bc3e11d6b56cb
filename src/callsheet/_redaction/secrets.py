"""The values that are known to be secrets, and taking their echoes out of text."""

import html
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from callsheet._json import compact, escaped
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
        self._suspects: set[str] = set()
        """Those of the values that nothing but an ambiguous name speaks against."""
        self._ids: set[str] = set()
        self._spellings: set[str] = set()
        self._lengths: dict[str, set[int]] = {}
        """The lengths of the spellings, by how they start."""
        self._endings: set[str] = set()

    def __len__(self) -> int:
        return len(self._values)

    def add(self, value: str) -> None:
        """Add a value that is a secret for certain."""
        self._suspects.discard(value)
        self._remember(value)

    def suspect(self, value: str) -> bool:
        """Add a value that looks generated, under a name such as `key`. Returns False if it is known for an id."""
        if value in self._ids:
            return False
        for part in [value, *_random_parts(value)]:
            if part not in self._values and part not in self._ids:
                self._suspects.add(part)
                self._remember(part)
        return True

    @property
    def has_suspects(self) -> bool:
        return bool(self._suspects)

    def clear_suspects(self, ids: set[str]) -> bool:
        """Forget the suspects that are among `ids`, and never suspect those again. Returns whether there were any."""
        self._ids |= ids
        cleared = self._suspects & ids
        if not cleared:
            return False
        self._suspects -= cleared
        remaining = self._values - cleared
        for index in (self._values, self._spellings, self._lengths, self._endings):
            index.clear()
        for value in remaining:
            self._remember(value)
        return True

    def _remember(self, value: str) -> None:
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
        if suspicion is not Suspicion.NONE:
            for part in _random_parts(value):
                self.add(part)

    def without_echoes(self, text: str) -> str:
        if len(text) < SHORTEST:
            return text
        return without_spans(text, self.echoes(text))

    def echoes(self, text: str) -> Iterator[Span]:
        """Where `text` spells a known secret. The spans may overlap, and come in no order."""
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


def _random_parts(value: str) -> list[str]:
    """One line of a private key, or one key of several, may be echoed by itself."""
    parts = value.replace("\\n", " ").replace(",", " ").split()
    if len(parts) < 2:
        return []
    return [part for part in parts if credentials.looks_random(part)]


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
    in_json = escaped(value)
    in_text = {value, in_json, in_json.replace("/", "\\/"), compact(value)[1:-1], repr(value)[1:-1], html.escape(value)}
    in_urls = {
        quote(value, errors="ignore"),
        quote(value, safe="", errors="ignore"),
        quote_plus(value, errors="ignore"),
    }
    return in_text | {spelling for spelling in in_urls if len(spelling) >= SHORTEST}
