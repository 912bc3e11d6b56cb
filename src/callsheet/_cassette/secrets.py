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
_SECRET_HEADER = re.compile(r"auth|(?<!idempotency-)key|token|secret|password|cookie|signature|organization|project")
_SECRET_VARIABLE = re.compile(r"(API_?KEY|ACCESS_KEY|SECRET_KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_OPENAI_KEY = re.compile(r"(?<![\w-])sk-(?=[\w-]*\d)[\w-]{32,}", re.ASCII)
_PARAMETER = re.compile(r"(?<![^?&;\s])([\w.%-]+)=([^&#\s>]+)")
_USER_INFO = re.compile(r"(?<=://)[^/@\s]+@")


def is_secret_field(name: str) -> bool:
    return bool(_SECRET_FIELD.fullmatch(name))


def looks_secret(value: str) -> bool:
    """Stand-ins such as "unused" or "test-key" don't: replacing their echoes would spoil ordinary text."""
    return len(value) >= 16 or (len(value) >= 8 and any(map(str.isdigit, value)))


@lru_cache(maxsize=256)
def _is_secret_header(name: str) -> bool:
    return bool(_SECRET_HEADER.search(name.lower()))


class Secrets:
    """The secret values seen so far, so that they can be removed wherever they are echoed."""

    def __init__(self) -> None:
        self._spellings: set[str] = set()
        self._longest_first: list[str] = []
        self._headers_seen: set[str] = set()

    def __len__(self) -> int:
        return len(self._spellings)

    def add(self, value: str) -> None:
        if value not in self._spellings and REDACTED not in value:
            escaped = (compact(value)[1:-1], fingerprint(value)[1:-1])
            quoted = (quote(value, safe="", errors="ignore"), quote_plus(value, errors="ignore"))
            self._spellings |= {value, *escaped, *filter(looks_secret, quoted)}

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
            self.consider(unquote_plus(found[2]))
            return f"{found[1]}={REDACTED}"

        def user_info(found: re.Match[str]) -> str:
            self.consider(unquote_plus(found[0][:-1].rpartition(":")[2]))
            return ""

        return _PARAMETER.sub(parameter, _USER_INFO.sub(user_info, url).replace(REDACTED, "\0")).replace("\0", REDACTED)

    def from_text(self, text: str) -> str:
        if len(self._longest_first) != len(self._spellings):
            self._longest_first = sorted(self._spellings, key=lambda value: (-len(value), value))
        for value in self._longest_first:
            text = text.replace(value, REDACTED)
        return _OPENAI_KEY.sub(REDACTED, text) if "sk-" in text else text
