"""Other people's text, made safe and short enough to print."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from callsheet._json import Json, compact

# Controls, line separators, bidi marks, lone surrogates and the BOM. Joiners stay: emoji and Persian need them.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]")
_ELLIPSIS = "..."


def plain(text: str) -> str:
    """`text` on one line, with whatever a terminal would act on spelled as an escape."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def clip(text: str, width: int) -> str:
    """`text`, cut to at most `width` characters."""
    if len(text) <= width:
        return text
    if width <= len(_ELLIPSIS):
        return _ELLIPSIS[:width]
    return text[: width - len(_ELLIPSIS)] + _ELLIPSIS


def brief(value: Json, width: int = 80) -> str:
    """A string as it is, or any other value as JSON; plain and clipped."""
    text = value if isinstance(value, str) else compact(value)
    # A long text is cut before it is escaped, to save time. One spare character tells `clip` that there was more.
    return clip(plain(text[: width + 1]), width)


def host_of(url: str) -> str:
    """A URL's host and port, without the user part, which may hold a secret."""
    return urlsplit(url).netloc.rpartition("@")[2]


def listed(names: list[str], limit: int = 6) -> str:
    """Such as `a, b and 3 more`."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def counted(number: int, noun: str) -> str:
    """Such as `1 turn` or `1,200 turns`."""
    plural = "" if number == 1 else "s"
    return f"{number:,} {noun}{plural}"


def shown_from(path: Path, start: Path) -> Path:
    """The path from where the user stands, if it lies below that."""
    return path.relative_to(start) if path.is_relative_to(start) else path
