"""Whether a sent text means the same as a recorded one, given what is bound, ignored and redacted."""

import re
from collections.abc import Callable
from urllib.parse import unquote

from callsheet._cassette.binding.bindings import Bindings
from callsheet._redaction.redactor import Redactor
from callsheet._redaction.selectors import Selectors
from callsheet._wire.items import REDACTED

_NEXT_PARAMETER = re.compile(r"&[\w.%-]+=")


class Texts:
    def __init__(
        self, ignore: Selectors, redactor: Redactor, bindings: Bindings, on_gap: Callable[[str], None]
    ) -> None:
        """`on_gap` is told what was sent wherever the recording has lost a secret."""
        self._ignore = ignore
        self._redactor = redactor
        self._bindings = bindings
        self._on_gap = on_gap
        self._same_texts: dict[tuple[str, str], bool] = {}
        """Those that took a binding. Each request repeats its instructions."""

    def same(self, recorded: str, sent: str, ends_gap: str = "") -> bool:
        if recorded == sent or REDACTED in (recorded, sent):
            return True
        if (recorded, sent) in self._same_texts or self._bindings.was_played_as(recorded, sent):
            self._bindings.had_a_say = True
            return True
        if self._ignore.patterns or REDACTED in recorded:
            if self._same_as_written(recorded, sent, ends_gap):
                return True
        return self._same_once_updated(recorded, sent, ends_gap)

    def same_place(self, recorded: str, sent: str) -> bool:
        if self.same(recorded, sent, ends_gap="/"):
            return True
        recorded, sent = unquote(recorded), unquote(sent)  # A bound value may be percent-encoded.
        return recorded != sent and self._same_once_updated(recorded, sent, ends_gap="/")

    def as_of_today(self, recorded: str, sent: str) -> str:
        """The recorded text with today's in place of all that may vary, so that only the real change is left."""
        recorded = self._bindings.updated(recorded, sent)
        self._bindings.pair_matches(recorded, sent)
        for pattern in self._ignore.patterns:
            recorded = _with_matches_of(sent, recorded, pattern)
        return recorded

    def _same_once_updated(self, recorded: str, sent: str, ends_gap: str) -> bool:
        tentative = self._bindings.tentative
        before = tentative.mark()
        updated = self._bindings.updated(recorded, sent)
        if updated == sent or (updated != recorded and self._same_as_written(updated, sent, ends_gap)):
            tentative.put(self._same_texts, (recorded, sent), True)
            return True
        tentative.undo(before)
        return False

    def _same_as_written(self, recorded: str, sent: str, ends_gap: str) -> bool:
        if self._fills_gaps(recorded, sent, ends_gap):
            self._bindings.pair_matches(recorded, sent)
            return True
        # A secret of several words fills a gap only once it is redacted in the same way.
        return REDACTED in recorded and self._fills_gaps(recorded, self._redactor.text(sent), ends_gap)

    def _fills_gaps(self, recorded: str, sent: str, ends_gap: str) -> bool:
        recorded, sent = self._ignore.replace(recorded, "\0"), self._ignore.replace(sent, "\0")
        if recorded == sent or REDACTED not in recorded:
            return recorded == sent
        # In replay a key is a stand-in that we can't know. It must not hide a change beside it.
        ends_gap += '"\n' if self._redactor.has_paths else '"\n\t '
        gaps = _gaps(recorded, sent)
        if gaps is None or not set(ends_gap).isdisjoint("".join(gaps)):
            return False
        if any(map(self._is_more_than_a_secret, gaps)):
            return False
        for gap in gaps:
            self._on_gap(gap)
        return True

    def _is_more_than_a_secret(self, gap: str) -> bool:
        if self._redactor.has_paths:
            return False
        if _NEXT_PARAMETER.search(gap):
            return True
        cleaned = self._redactor.text(gap)
        return REDACTED in cleaned and cleaned.replace(REDACTED, "") != ""


def _with_matches_of(sent: str, recorded: str, pattern: re.Pattern[str]) -> str:
    matches = (found[0] for found in pattern.finditer(sent) if found[0])
    return pattern.sub(lambda found: found[0] and next(matches, found[0]), recorded)


def _gaps(recorded: str, sent: str) -> list[str] | None:
    """What `sent` has wherever `recorded` lost a secret, if they are otherwise the same."""
    first, *middle, last = recorded.split(REDACTED)
    if not sent.startswith(first) or not sent.endswith(last) or len(first) + len(last) > len(sent):
        return None
    rest, gaps = sent[len(first) : len(sent) - len(last)], []
    for part in filter(None, middle):
        gap, found, rest = rest.partition(part)
        if not found:
            return None
        gaps.append(gap)
    return [*gaps, rest]
