"""Which values are secrets, and taking them out of text."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote_plus

from callsheet._json import compact, fingerprint
from callsheet._wire.items import REDACTED

_SECRET_FIELD = re.compile(
    r"(x[-_])?(api[-_]?(key|token|secret)|(access|refresh|id|auth|session|bearer|security)[-_]?token|password|passwd"
    r"|(client|app)[-_]?(secret|assertion)|secret([-_]?key)?|(private|access|subscription)[-_]?key|authorization)",
    re.IGNORECASE,
)
_SECRET_PARAMETER = re.compile(
    rf"{_SECRET_FIELD.pattern}|key|token|auth|appid|app[-_]?key|sig|.*(signature|credential|security-token)",
    re.IGNORECASE,
)
_SECRET_HEADER = re.compile(r"auth|(?<!idempotency-)key|token|secret|password|cookie|signature|^openai-(org|proj)")
_SECRET_VARIABLE = re.compile(r"(API_?KEY|ACCESS_KEY|SECRET_KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_OPENAI_KEY = re.compile(r"(?<![\w-])sk-(?=[\w-]*\d)[\w-]{32,}", re.ASCII)
_PARAMETER = re.compile(r"(?<![^?&;\s])([\w.%-]+)=((?:<redacted>|[^&#\s>])+)")
_MULTIPART_FIELD = re.compile(r'(; name="([^"]+)"\r\n(?:[^\r\n]+\r\n)*\r\n)([^\r\n]+)')
_SURELY_SECRET = 16  # characters
_FEW = 64
SHORTEST = 6
"""A shorter value would be found by chance in other text."""
_USER_INFO = re.compile(r"(?<=://)[^/@\s]+@")


def is_secret_field(name: str) -> bool:
    return bool(_SECRET_FIELD.fullmatch(name))


def looks_secret(value: str) -> bool:
    """Stand-ins such as "unused" or "test-key" don't: replacing their echoes would spoil ordinary text."""
    return len(value) >= _SURELY_SECRET or (len(value) >= 8 and any(map(str.isdigit, value)))


@lru_cache(maxsize=256)
def _is_secret_header(name: str) -> bool:
    return bool(_SECRET_HEADER.search(name.lower()))


class Secrets:
    """The secret values seen so far, so that they can be removed wherever they are echoed."""

    def __init__(self) -> None:
        self._spellings: set[str] = set()
        self._lengths: dict[str, set[int]] = {}
        """Of the spellings, by how they start."""
        self._headers_seen: set[str] = set()

    def __len__(self) -> int:
        return len(self._spellings)

    def add(self, value: str) -> None:
        if len(value) >= SHORTEST and value not in self._spellings and REDACTED not in value:
            escaped = (compact(value)[1:-1], fingerprint(value)[1:-1])
            quoted = (quote(value, safe="", errors="ignore"), quote_plus(value, errors="ignore"))
            for spelling in (value, *escaped, *filter(looks_secret, quoted)):
                self._spellings.add(spelling)
                self._lengths.setdefault(spelling[:SHORTEST], set()).add(len(spelling))

    def consider(self, value: str) -> None:
        """Add the value of a field that holds a credential, less any scheme such as `Bearer`."""
        if looks_secret(value := value.strip().rpartition(" ")[2]):
            self.add(value)

    def learn_headers(self, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            if _is_secret_header(name) and value not in self._headers_seen:
                self._headers_seen.add(value)
                for part in re.findall("=([^;]+)", value) if "cookie" in name.lower() else [value]:
                    self.consider(part)

    def learn_environment(self) -> None:
        for name, value in os.environ.items():
            if _SECRET_VARIABLE.search(name):
                self.consider(value)

    def from_url(self, url: str) -> str:
        """A URL, or a form's body, without the secrets that it names."""

        def parameter(found: re.Match[str]) -> str:
            if not _SECRET_PARAMETER.fullmatch(unquote_plus(found[1])):
                return found[0]
            if found[1].lower() != "key" or len(found[2]) >= _SURELY_SECRET:  # A short `key` may be a ticket's.
                self.consider(unquote_plus(found[2]))
            return f"{found[1]}={REDACTED}"

        def user_info(found: re.Match[str]) -> str:
            self.consider(unquote_plus(found[0][:-1].rpartition(":")[2]))
            return ""

        return _PARAMETER.sub(parameter, _USER_INFO.sub(user_info, url))

    def from_multipart(self, text: str) -> str:
        def field(found: re.Match[str]) -> str:
            if not is_secret_field(found[2]):
                return found[0]
            self.consider(found[3])
            return found[1] + REDACTED

        return _MULTIPART_FIELD.sub(field, text)

    def from_text(self, text: str) -> str:
        if len(self._spellings) <= _FEW:
            present = {value for value in self._spellings if value in text}
        else:
            # Looking for each of thousands would cost their number for every string.
            present = {
                piece
                for start in range(len(text) - SHORTEST + 1)
                for length in self._lengths.get(text[start : start + SHORTEST], ())
                if (piece := text[start : start + length]) in self._spellings
            }
        for value in sorted(present, key=lambda value: (-len(value), value)):
            text = text.replace(value, REDACTED)
        return _OPENAI_KEY.sub(REDACTED, text) if "sk-" in text else text
