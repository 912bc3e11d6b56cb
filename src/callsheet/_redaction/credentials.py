"""Judging whether a value is a credential, from its name and its looks.

The less a name says, the more the value must look the part. Both mistakes are costly: a secret that stays is
published, and data that goes matches anything in replay.
"""

import re
from enum import IntEnum
from functools import lru_cache

from callsheet._redaction.opaque import is_base64


class Suspicion(IntEnum):
    """How much a name says about its value."""

    NONE = 0
    POSSIBLE = 1
    """As `key` does, which as often names a ticket or a file."""
    LIKELY = 2
    """As `token` does."""
    SURE = 3
    """As `password` does."""


# These match a name's words run together, so that `api_key`, `apiKey` and `APIKEY` are one name.
_SURE = re.compile(
    r"(password|passwd|passphrase|secret|^(x|proxy|http)?authorization|(client|app)assertion|codeverifier"
    r"|password(confirm|confirmation|repeat|again)|secretkeybase"
    r"|(api|secret|private|access|subscription|signing|encryption|master|auth|functions)key"
    r"|(api|access|refresh|auth|session|bearer|security|subject|actor|identity|private|bot)token|^x?idtoken)$"
)
_LIKELY = re.compile(r"(token|credential|jwt|bearer|authentication|authorization|appkey|licen[sc]ekey|cookie)$")
_LIKELY_WORDS = frozenset({"auth", "pass", "pwd", "pw", "pat", "cred", "assertion"})
_NO_CREDENTIAL = re.compile(
    r"(page|paging|pagination|next|prev|previous|continuation|continue|cursor|skip|sync|delta|resume|resumption"
    r"|scroll|start|starting|after|before|forward|backward|idempotency|request|csrf|xsrf|eos|bos|pad|stop)token$"
    r"|(idempotency|partition|row|sort|range|hash|shard|primary|foreign|unique|cache|lookup|routing|dedupe?"
    r"|deduplication|object|s3|blob|file|issue|project|item|record|order|next|start|evaluated|gpg|websocket"
    r"|pub|public|publishable|site)key$"
)
_QUESTION_WORDS = frozenset({"is", "has"})
_SHORT_FOR_PASSWORD = re.compile(r"^(db|user|admin|login|smtp|new|old)?(pass|pwd|pw)$")
_ID_WORDS = frozenset({"id", "uuid", "guid", "sku", "slug", "address", "mint"})
_OWNERS_OF_SECRET_IDS = frozenset({"app", "application", "client"})
_CREDENTIAL_TOPICS = frozenset(
    {"key", "apikey", "token", "secret", "credential", "auth", "oauth", "login", "signin", "session"}
)
_SIGNED = re.compile(r"(signature|^sig|^hmac)$")
_POSSIBLE_PARAMETERS = frozenset({"appid", "code"})
_SESSION = re.compile(r"sess|sid$|auth(?!or)|login|remember")
_SECRET_WORDS = frozenset({"key", "apikey", "token", "secret", "password", "pass", "salt", "pepper"})
_DESCRIBING_WORDS = frozenset({"id", "name", "file", "path", "dir", "url", "uri", "arn", "prefix", "fingerprint"})
_LONGEST_NAME = 100
_SHORTEST_KEY = 22
"""It takes this many letters and digits to spell 128 bits. Firebase's ids, for one, have 20."""

_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_CHUNK = re.compile(r"[A-Za-z0-9]+")
_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_NUMBER = re.compile(r"[-+]?\d[\d.,:TZ+-]*")
_LOCATION = re.compile(
    r"(~?/|\.\.?[/\\]|[A-Za-z]:\\|[a-z_.-]{3,30}/)[\w./\\ @+-]*$|[a-z][a-z0-9+]{1,30}://|arn:"
    r"|[\w./-]{1,200}\.(json|pem|key|p12|crt|txt|ya?ml|env)$"
)
_READABLE = re.compile(r"[A-Za-z]{0,19}\d{0,4}")
_FLAG = re.compile(r"true|false|yes|no|on|off|\d", re.IGNORECASE)
_FILE_OR_EMAIL = re.compile(r"[\w./@+-]+\.[a-z]{2,5}")
_SYMBOL = re.compile(r"[^\w\s.-]")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_WALLET = re.compile(r"0x[0-9a-fA-F]{40}")
_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_HEX_KEY = re.compile(r"[0-9a-f]{32,}|[0-9A-F]{32,}")
_VENDORS_PREFIX = re.compile(r"AIza|(sk|rk|ak|key|api|secret|live|test|pat|gh[opsu]|xox[abp])[-_]")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]{0,13}(Z|[-+][\d:]{2,5})?")
_WORDS_AND_NUMBERS = re.compile(r"[A-Za-z]{2,19}([-_]([A-Za-z]{1,19}|\d{1,4})){1,8}")
_PLACEHOLDER = re.compile(
    r"[<{\[].*[>}\]]|\$\{.*|\$[A-Z_]+|%s|[*x.•…]+|(?i:your|my)[A-Za-z_-]*|[A-Z]+(_[A-Z]+)+"
    r"|(?i:pass(word|wd)?|pwd|secret|token|(api[-_]?)?key|string|none|null|true|false)"
)
_SENTENCE_WORDS = frozenset({"is", "are", "be", "must", "not", "too", "the", "your", "required", "invalid"})


def _words(name: str) -> list[str]:
    """In lower case, with the last in the singular. A long name is data that stands in a name's place."""
    if len(name) > _LONGEST_NAME:
        return []
    words = [word.lower() for word in _WORD.findall(name)]
    if words:
        words[-1] = _singular(words[-1])
    return words


def _singular(word: str) -> str:
    if word.endswith("ss"):
        return word
    return word.removesuffix("s")


@lru_cache(maxsize=4096)
def of_field(name: str) -> Suspicion:
    """What the name of a field in a body, or of a label in text, says about its value."""
    words = _words(name)
    joined = "".join(words).rstrip("0123456789")
    if not words or words[0] in _QUESTION_WORDS or _NO_CREDENTIAL.search(joined):
        return Suspicion.NONE
    if _SURE.search(joined):
        return Suspicion.SURE
    if _LIKELY.search(joined) or words[-1] in _LIKELY_WORDS:
        return Suspicion.LIKELY
    if joined.endswith("key"):
        return Suspicion.POSSIBLE
    return Suspicion.NONE


@lru_cache(maxsize=4096)
def of_parameter(name: str) -> Suspicion:
    """A URL has credentials of its own: a signature grants access there, while in a body it is content."""
    joined = "".join(_words(name))
    if _SIGNED.search(joined):
        return Suspicion.LIKELY
    if joined in ("pass", "pwd"):
        return Suspicion.SURE
    if joined in _POSSIBLE_PARAMETERS:
        return Suspicion.POSSIBLE
    return of_field(name)


@lru_cache(maxsize=4096)
def of_setting(name: str) -> Suspicion:
    """A header or an environment variable. These seldom carry data, so a name counts for more."""
    suspicion = of_parameter(name)
    words = _words(name)
    if not words or "public" in words or words[-1] in _DESCRIBING_WORDS or words[-1] == "code":
        return Suspicion.NONE
    if suspicion is Suspicion.POSSIBLE:
        return Suspicion.LIKELY
    if of_field(name):
        return Suspicion.SURE
    if suspicion:
        return suspicion
    if _SECRET_WORDS.intersection(words) and not _NO_CREDENTIAL.search("".join(words)):
        return Suspicion.POSSIBLE  # Such as API_KEY_STAGING.
    return Suspicion.NONE


@lru_cache(maxsize=4096)
def is_short_for_password(name: str) -> bool:
    """Such as `pass` and `pwd`. In a reply these are as often a ticket and a working directory."""
    return bool(_SHORT_FOR_PASSWORD.match("".join(_words(name))))


@lru_cache(maxsize=4096)
def is_about_credentials(name: str) -> bool:
    """Whether a field or a URL's path hands out credentials, as `api_keys` and `/auth/login` do."""
    return any(_singular(word) in _CREDENTIAL_TOPICS for word in _words(name))


@lru_cache(maxsize=4096)
def names_an_id(name: str) -> bool:
    """Such as `id` and `order_id`. A `session_id` or an `app_id` may be a credential itself."""
    words = _words(name)
    if not words or words[-1] not in _ID_WORDS:
        return False
    if words[-1] in ("address", "mint"):
        return True  # The token in `token_address` is a coin.
    return not is_about_credentials(name) and _OWNERS_OF_SECRET_IDS.isdisjoint(words)


def is_secret_cookie(name: str, value: str) -> bool:
    """Whether a cookie holds a session, by its name or by the length of its value."""
    if _SESSION.search(name.lower()) or of_field(name) >= Suspicion.LIKELY:
        return looks_like_token(value)
    is_id = name.lower().endswith("id") or bool(_UUID.fullmatch(value))
    return not is_id and len(value) >= 32 and looks_random(value)


def is_credential(value: str, suspicion: Suspicion) -> bool:
    """Whether a value is distinct enough that it can be removed wherever it stands."""
    if suspicion is Suspicion.SURE:
        return looks_secret(value)
    if suspicion is Suspicion.LIKELY:
        return looks_like_token(value)
    return suspicion is Suspicion.POSSIBLE and looks_random(value)


def looks_secret(value: str) -> bool:
    """Stand-ins such as "unused" or "test-key" don't: replacing their echoes would spoil ordinary text."""
    if len(value) < 8 or is_location(value) or is_timestamp(value):
        return False
    if len(value) >= 16:
        return True
    if _NUMBER.fullmatch(value) or is_placeholder(value):
        return False
    if " " in value and len(value) >= 12:
        return True
    return has_digit(value) or bool(_SYMBOL.search(value)) or _is_scrambled(value)


def is_evident_secret(value: str) -> bool:
    """Whether a value under a sure name is the secret itself, and not something that is said about it."""
    if is_placeholder(value) or is_sentence(value):
        return False
    is_short_password = len(value) >= 6 and value.isalnum() and not value.isalpha()
    return is_short_password or looks_secret(value)


def looks_like_token(value: str) -> bool:
    """Whether a value is random, or long and no phrase, or calls itself a secret as "my-api-key-12345" does."""
    if looks_random(value):
        return True
    if len(value) < 16 or not _could_be_generated(value):
        return False
    chunks = _CHUNK.findall(value.lower())
    if not all(map(_READABLE.fullmatch, chunks)):
        return True
    return has_digit(value) and not _SECRET_WORDS.isdisjoint(chunks)


def looks_random(value: str) -> bool:
    """Whether a machine drew the value. Ids that people read, such as "PROJ-1042" and slugs, are made of words."""
    if len(value) < 10 or not _could_be_generated(value):
        return False
    for chunk in _CHUNK.findall(value):
        if len(chunk) < 10:
            continue
        if _is_scrambled(chunk):
            return True
        if len(value) >= 20 and has_digit(chunk) and not _READABLE.fullmatch(chunk):
            return True
    return False


def looks_like_key(value: str) -> bool:
    """Random, and in both cases, which the hashes and UUIDs that serve as the keys of records are not."""
    has_both_cases = value not in (value.lower(), value.upper())
    return len(value) >= _SHORTEST_KEY and has_both_cases and looks_random(value)


def is_as_long_as_a_key(value: str) -> bool:
    """Whether a value spells 128 random bits or more, in letters of both cases or in hex."""
    return looks_like_key(value) or bool(_HEX_KEY.fullmatch(value))


def looks_like_id(value: str) -> bool:
    """Whether a random value is more likely an id than a key: a UUID, or as short as a product's code."""
    return is_short_code(value) or bool(_UUID.fullmatch(value))


def is_short_code(value: str) -> bool:
    """The code of a product or a coupon is short enough to type. The one that ends a login is longer."""
    return len(value) < 16


def has_vendors_prefix(value: str) -> bool:
    """Whether a value starts as many services' keys do, such as with `sk_` or `AIza`."""
    return bool(_VENDORS_PREFIX.match(value))


def is_solana_address(value: str) -> bool:
    """Whether a value spells 32 bytes in base58. A few in a hundred random tokens of that length do too."""
    if len(value) not in (43, 44) or not set(value).issubset(_BASE58):
        return False
    number = 0
    for digit in value:
        number = number * len(_BASE58) + _BASE58.index(digit)
    return 2**248 <= number < 2**256


def is_timestamp(value: str) -> bool:
    """A date with a time. A date alone may be a password."""
    return bool(_TIMESTAMP.fullmatch(value))


def is_placeholder(value: str) -> bool:
    """Whether a value only shows where a secret would go, as in a manual: `YOUR_KEY`, `${PASSWORD}` or `***`."""
    return len(value) <= _LONGEST_NAME and bool(_PLACEHOLDER.fullmatch(value))


def is_flag(value: str) -> bool:
    """Such as the value in `reset_password=true`."""
    return bool(_FLAG.fullmatch(value))


def is_sentence(value: str) -> bool:
    """Such as the "is too short" that a service gives under `password`."""
    return not _SENTENCE_WORDS.isdisjoint(value.lower().split())


def is_status(name: str, value: str) -> bool:
    """Such as "approved-2024" under `authorization`, which says how a payment or a claim stands."""
    if name.lower() != "authorization" or not _WORDS_AND_NUMBERS.fullmatch(value) or looks_random(value):
        return False
    return _SECRET_WORDS.isdisjoint(_CHUNK.findall(value.lower()))


def _could_be_generated(value: str) -> bool:
    if not value.isascii() or len(value.split()) > 1 or is_location(value):
        return False
    return not (_NUMBER.fullmatch(value) or _FILE_OR_EMAIL.fullmatch(value) or _WALLET.fullmatch(value))


def is_location(value: str) -> bool:
    """A path or a URL. A key in base64 may start with a slash too."""
    return bool(_LOCATION.match(value)) and not is_base64(value)


def _is_scrambled(chunk: str) -> bool:
    """Whether it changes between digits, capitals and small letters more often than words do."""
    runs = len(_RUN.findall(chunk))
    return runs >= 4 and len(chunk) / runs < 3.2


def has_digit(value: str) -> bool:
    return any(map(str.isdigit, value))
