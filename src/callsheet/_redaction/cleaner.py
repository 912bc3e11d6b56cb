"""Cleaning one text: of known secrets, of those that it gives away, and of what the user's patterns match."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence

from callsheet._json import Json
from callsheet._redaction.giveaways import without_giveaways
from callsheet._redaction.json_text import changed_scalars, number_spans, parse_container, respell
from callsheet._redaction.opaque import Span, announced_base64_spans, base64_spans
from callsheet._redaction.secrets import Secrets, without_spans
from callsheet._wire.items import REDACTED


class Cleaner:
    """Cleans a text without knowing where it stood, so that replay can clean what is sent and get what was stored."""

    def __init__(self, secrets: Secrets, patterns: Sequence[re.Pattern[str]]) -> None:
        self.secrets = secrets
        self._patterns = patterns

    def text(self, text: str) -> str:
        value = self.parse(text)
        if value is None:
            return self._without_matches(self._without_secrets(text), is_json=False)
        # JSON may escape any character, so its strings are read one by one. A pattern may span several.
        text = respell(text, value, changed_scalars(value, self._scalar))
        return self.around_json(text)

    def parse(self, text: str) -> Json:
        """The object or list that a text spells, or None if it is to be cleaned as plain text."""
        value = parse_container(text)
        if value is None:
            return None
        # A secret that is JSON itself would not be found in the strings one by one.
        if any(text[start] in "[{" for start, _ in self.secrets.echoes(text)):
            return None
        return value

    def around_json(self, text: str) -> str:
        """JSON text whose scalars are clean, without the matches that span several. Its numbers stay whole."""
        return self._without_matches(text, is_json=True)

    def _scalar(self, value: Json) -> Json:
        if isinstance(value, str):
            return self.text(value)
        return self.number(value)

    def number(self, value: Json) -> Json:
        """A number goes whole or not at all. The digits of a fraction match a pattern only by chance."""
        if type(value) is int and self.text(str(value)) != str(value):
            return REDACTED
        if type(value) is float and any(pattern.fullmatch(str(value)) for pattern in self._patterns):
            return REDACTED
        return value

    def _without_secrets(self, text: str) -> str:
        text = self.secrets.without_echoes(text)
        known = len(self.secrets)
        text = without_giveaways(text, self.secrets)
        if len(self.secrets) > known:
            return self.secrets.without_echoes(text)
        return text

    def _without_matches(self, text: str, *, is_json: bool) -> str:
        for pattern in self._patterns:
            matches = [found.span() for found in pattern.finditer(text) if found[0]]
            if matches:
                text = without_spans(text, _not_by_chance(matches, text, is_json=is_json))
        return text


def _not_by_chance(matches: list[Span], text: str, *, is_json: bool) -> list[Span]:
    """The matches that are not inside data which is no text. One that is a whole run of base64 was aimed at it."""
    runs = _Spans(base64_spans(text))
    announced = _Spans(announced_base64_spans(text))
    numbers = _Spans(number_spans(text) if is_json else ())
    markers = _Spans(found.span() for found in re.finditer(REDACTED, text))
    meant = []
    for match in matches:
        if announced.around(match) or numbers.around(match) or markers.around(match):
            continue
        run = runs.around(match)
        if run is None or _is_whole_run(match, run):
            meant.append(match)
    return meant


def _is_whole_run(match: Span, run: Span) -> bool:
    """Whether a match covers a run of base64, with or without its padding."""
    return match[0] == run[0] and run[1] - match[1] <= len("==")


class _Spans:
    """Stretches of a text, merged where they overlap, and quick to search."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._spans: list[Span] = []
        for start, end in sorted(spans):
            if self._spans and start < self._spans[-1][1]:
                self._spans[-1] = (self._spans[-1][0], max(end, self._spans[-1][1]))
            else:
                self._spans.append((start, end))

    def around(self, inner: Span) -> Span | None:
        """The stretch that holds all of `inner`, if any."""
        index = bisect_right(self._spans, inner[0], key=lambda span: span[0]) - 1
        if index >= 0 and inner[1] <= self._spans[index][1]:
            return self._spans[index]
        return None
