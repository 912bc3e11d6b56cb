"""The values that stand in a text, and those that its words describe."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from callsheet._fuzz.tracing.comparisons import MOMENTS

LONGEST_VALUE = 300
_LONGEST_TEXT = 50_000

_QUOTED = re.compile(
    r"""(?<!\w)(?:"([^"\n]{1,300})"|'([^\n]{1,300}?)'|`([^`\n]{1,300})`|[“‘«]([^\n]{1,300}?)[”’»])(?!\w)"""
)
# Such as ORD-1042, a.b@example.com, /etc/hosts, 14:30, -3.5 and 1,200.
_TOKEN = re.compile(r"[-+#@$/.~]{0,2}\w(?:[\w.@:/+=&?%#-]|(?<=\d),(?=\d{3}\b))*")
_NAME = re.compile(r"\b[A-Z][a-z]+(?: [A-Z][a-z]+){1,3}\b")
_GROUPED_DIGITS = re.compile(r"\b\d{2,6}(?: \d{2,6}){1,5}\b")
_NUMBER = re.compile(r"-?(\d{1,3}(,\d{3})+|\d{1,30})(\.\d{1,30})?")
_SENTENCE_START = re.compile(r"(^|[.!?\n]\s*)$")
_CHOICES = re.compile(r"(?:[:(\[]|\bone of|\beither|\be\.g\.,?|\bsuch as|\blike)\s*([^.:;()\[\]\n]{1,300})")
_BETWEEN_CHOICES = re.compile(r"\s*(?:,\s*or\b|,\s*and\b|\bor\b|[,|])\s*")

_DATE_FIELDS = {"yyyy": "%Y", "yy": "%y", "mmmm": "%B", "mmm": "%b", "mm": "%m", "dd": "%d", "hh": "%H", "ss": "%S"}
_DATE_FIELD = "|".join(_DATE_FIELDS)
_DATE_FORMAT = re.compile(rf"(?i)\b(?:{_DATE_FIELD})(?:[-./: T]?(?:{_DATE_FIELD}))+Z?\b")
_STRFTIME = re.compile(r"%[YymdHMSbB](?:[-./: T]?%[YymdHMSbB])+")
_ISO_SPELLINGS = ("%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%SZ")
_DATE_WORDS = re.compile(r"(?i)(?<![a-z])(iso.?8601|rfc.?3339|date(time)?|day|timestamp)s?(?![a-z])")
_TIME_WORDS = re.compile(r"(?i)(?<![a-z])time(?![a-z])")
_EMAIL_WORDS = re.compile(r"(?i)e-?mail")


class Word(NamedTuple):
    text: str
    stands_out: bool
    """Whether it looks like a value and not like prose, as an id, a number, a name and a quotation do."""


def words_in(text: str) -> Iterator[Word]:
    text = text[:_LONGEST_TEXT]
    for quotation in _QUOTED.finditer(text):
        yield Word(quotation[quotation.lastindex or 0], stands_out=True)
    for token in _TOKEN.finditer(text):
        spelling = token[0].rstrip(".:/?#&=-")
        starts_a_sentence = bool(_SENTENCE_START.search(text[max(token.start() - 3, 0) : token.start()]))
        stands_out = _stands_out(spelling, starts_a_sentence=starts_a_sentence)
        yield Word(spelling, stands_out)
        if spelling != spelling.lstrip("#@$."):
            yield Word(spelling.lstrip("#@$."), stands_out)
        if "=" in spelling or ":" in spelling:
            yield Word(re.split("[=:]", spelling)[-1], stands_out)
    for pattern in (_NAME, _GROUPED_DIGITS):
        for phrase in pattern.findall(text):
            yield Word(phrase, stands_out=True)


def _stands_out(token: str, *, starts_a_sentence: bool) -> bool:
    if not token.isalpha():
        return True
    if starts_a_sentence and token.istitle():
        return False
    return len(token) > 1 and not token.islower()


def choices_in(text: str) -> Iterator[str]:
    """The members of lists such as "one of: economy, premium economy or first"."""
    for listing in _CHOICES.findall(text[:_LONGEST_TEXT]):
        for choice in _BETWEEN_CHOICES.split(listing):
            if 0 < len(choice.split()) <= 3:
                yield choice.strip(" '\"`")


def number_in(text: str) -> int | float | None:
    """The number that all of a text spells."""
    if not _NUMBER.fullmatch(text):
        return None
    digits = text.replace(",", "")
    return float(digits) if "." in digits else int(digits)


def described_values(description: str) -> Iterator[str]:
    """Values in the formats that a description or a name speaks of, such as DD.MM.YYYY."""
    spellings = [_strftime_spelling(found) for found in _DATE_FORMAT.findall(description)]
    spellings += _STRFTIME.findall(description)
    if not spellings and _DATE_WORDS.search(description):
        spellings += _ISO_SPELLINGS
    if not spellings and _TIME_WORDS.search(description):
        spellings += ["%H:%M", *_ISO_SPELLINGS[1:]]
    for spelling in spellings:
        for moment in MOMENTS:
            with suppress(ValueError):
                yield moment.strftime(spelling)
    if _EMAIL_WORDS.search(description):
        yield "someone@example.com"


def _strftime_spelling(named: str) -> str:
    spelling = re.sub(f"(?i){_DATE_FIELD}", lambda field: _DATE_FIELDS[field[0].lower()], named)
    return re.sub(r"(%H[:.]?)%m|%m(?=:%S)", lambda minutes: f"{minutes[1] or ''}%M", spelling)


@lru_cache(maxsize=4096)
def words_of_name(name: str) -> tuple[str, ...]:
    """`invoiceIds` and `invoice_id` both give "invoice" and "id"."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name[:LONGEST_VALUE])
    return tuple(word.lower().removesuffix("s") for word in words)
