"""Data that is no text, in which a pattern can match only by chance: base64 and binary bodies."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

BASE64_FIELDS = ("b64_json", "embedding", "file_data", "partial_image_b64")

_BASE64 = re.compile(r"[A-Za-z0-9+/]++={0,2}")
_LONG_RUN = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{64,}+={0,2}")
# Keys are spelt in the URL-safe alphabet as well, so only a run longer than any key counts.
_URL_SAFE_RUN = re.compile(r"(?<![\w-])[\w-]{512,}+={0,2}", re.ASCII)
_ANNOUNCED = re.compile(rf'(?:;base64,|"(?:{"|".join(BASE64_FIELDS)})": ?")([A-Za-z0-9+/]++={{0,2}})(?![ @._-])')
_SAMPLE = 4096

_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_NOT_UTF8 = re.compile(r"[\udc80-\udcff]")
_FILE_STARTS = ("%PDF-", "\udc89PNG", "\udcff\udcd8\udcff", "GIF87a", "GIF89a")


def fits_base64(text: str) -> bool:
    """Whether it has only base64's characters, as a plain word does too."""
    return bool(_BASE64.fullmatch(text))


def is_base64(text: str) -> bool:
    return fits_base64(text) and _has_many_capitals(text)


def base64_spans(text: str) -> Iterator[Span]:
    """Where `text` holds base64. A match of a whole run is no chance, so these spans reach no further than it."""
    for pattern in (_LONG_RUN, _URL_SAFE_RUN):
        for run in pattern.finditer(text):
            if _has_many_capitals(run[0]):
                yield run.span()


def announced_base64_spans(text: str) -> Iterator[Span]:
    """Where `text` says that it holds base64, as a `data:` URL does."""
    for found in _ANNOUNCED.finditer(text):
        yield found.span(1)


def is_binary(body: str) -> bool:
    """`body` was decoded with `surrogateescape`. Text in Latin-1 is no UTF-8 either, but has no control codes."""
    if body.startswith(_FILE_STARTS) or "\0" in body:
        return True
    return bool(_NOT_UTF8.search(body) and _CONTROL.search(body))


def _has_many_capitals(run: str) -> bool:
    """Two in five of base64's characters are capitals. Paths, slugs and hashes have far fewer."""
    sample = run[:_SAMPLE]
    return sum(map(str.isupper, sample)) * 5 >= len(sample)
