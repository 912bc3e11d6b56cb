"""Other people's text, made safe and short enough to print."""

import re

from callsheet._json import Json, compact

# Controls, line separators, bidi marks, lone surrogates and the BOM. Joiners stay: emoji and Persian need them.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]")


def plain(text: str) -> str:
    """`text` on one line, with whatever a terminal would act on spelled as an escape."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def clip(text: str, width: int) -> str:
    """`text`, cut to at most `width` characters."""
    return text if len(text) <= width else (text[: max(width - 3, 0)] + "...")[:width]


def brief(value: Json, width: int = 80) -> str:
    """A string as it is, or any other value as JSON; plain and clipped."""
    return clip(plain((value if isinstance(value, str) else compact(value))[: width + 1]), width)


def listed(names: list[str], limit: int = 6) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
