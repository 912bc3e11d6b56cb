"""Secrets that text gives away by itself: by their place in a URL, by a name before them, or by their shape.

Any of these patterns may meet megabytes of text. So each either is bounded or never reads a stretch twice.
"""

import re
from collections.abc import Iterator
from urllib.parse import unquote, unquote_plus

from callsheet._redaction import credentials
from callsheet._redaction.credentials import Suspicion
from callsheet._redaction.opaque import Span
from callsheet._redaction.secrets import Secrets, without_spans
from callsheet._wire.items import REDACTED

_USER_INFO = re.compile(
    r"""
    :(?://|\\/\\/)
    (?:
        (?P<user>[^\s/:?\#"\[]{0,256}+) : (?!\d{1,5}[/?\#,;)])     # What follows the colon is no port.
        (?P<password>[^\s/?\#",]{0,2048}(?=@) | [^\s"@]{1,128}+)   # Connection strings are often left unescaped.
      | (?P<key>[^\s/:?\#"@]{1,256}+)
    )@
    """,
    re.VERBOSE,
)
_ASSIGNMENT = re.compile(r"""(?:(?P<in_url>[?&#;]|\\u0026)|(?<![^\s(,"'`]))(?P<name>[\w.%\[\]-]{1,100}+)=""")
_VALUE = re.compile(rf"""(?:{REDACTED}|[^\s&#;"'`<>\\])*+""")
_CLOSING = ".,:!?)]}"
_CODE = re.compile(r"[(\[{]|^[A-Za-z_]\w*\.[A-Za-z_]\w*$")
_LABELLED = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]{2,100}+)\\?["']?[ ]?[:=>][ ]?\\?["']?(?:(?:Bearer|Basic|Token)[ ])?"""
)

_BEARER = re.compile(r"Bearer ([\w.~+/=-]++)", re.ASCII)
_OPENAI_KEY = re.compile(r"(?:(?<![\w-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))(?:sk-[\w-]{32,}+|ek_\w{24,}+)", re.ASCII)
_IN_EVERY_OPENAI_KEY = "T3BlbkFJ"
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:[^-]|-(?!----))*+-----END [A-Z ]{1,50}-----"
)
_JWT = re.compile(r"\s*+eyJ[\w-]++\.[\w-]++\.[\w-]*+\s*+", re.ASCII)


def without_giveaways(text: str, secrets: Secrets) -> str:
    """The text without the secrets that it gives away. `secrets` learns them."""
    spans: list[Span] = []
    if "@" in text:
        spans += _in_user_info(text, secrets)
    if "=" in text:
        spans += _in_assignments(text, secrets)
    if "sk-" in text or "ek_" in text:
        spans += [found.span() for found in _OPENAI_KEY.finditer(text) if _is_openai_key(found[0])]
    if "Bearer " in text:
        spans += _after_bearer(text, secrets)
    if "PRIVATE KEY" in text:
        spans += [found.span() for found in _PRIVATE_KEY.finditer(text)]
    return without_spans(text, spans)


def learn_labelled(text: str, secrets: Secrets) -> None:
    """Learn the credentials that follow their names in a log, in YAML, in XML or in a printed dict."""
    position = 0
    while label := _LABELLED.search(text, position):
        position = label.end()
        if credentials.of_field(label["name"]) >= Suspicion.LIKELY:
            value, position = _value_at(text, position)
            if not _CODE.search(value):
                secrets.consider(value, Suspicion.LIKELY)


def is_bare_token(body: str) -> bool:
    """Whether a body is one JSON Web Token, which is how a cloud hands out a workload's identity."""
    return bool(_JWT.fullmatch(body))


def _in_user_info(text: str, secrets: Secrets) -> Iterator[Span]:
    for found in _USER_INFO.finditer(text):
        password = unquote(found["password"] or "")
        if password and not credentials.is_placeholder(password) and not password.startswith(("{", "${", REDACTED)):
            secrets.consider(password)
            yield found.span("password")
        # Some services take the key as the user, with no password or a fixed word for one.
        group = "user" if found["key"] is None else "key"
        user = unquote(found[group])
        if credentials.looks_like_token(user) and not credentials.looks_like_token(password) and password != REDACTED:
            secrets.add(user)
            yield found.span(group)


def _in_assignments(text: str, secrets: Secrets) -> Iterator[Span]:
    position = 0
    while found := _ASSIGNMENT.search(text, position):
        position = found.end()
        suspicion = credentials.of_parameter(unquote_plus(found["name"]))
        if not suspicion:
            continue
        spelling, position = _value_at(text, position)
        value = unquote(spelling)
        if _is_secret_assignment(value, suspicion, in_url=bool(found["in_url"])):
            secrets.consider(value, suspicion)
            yield found.end(), found.end() + len(spelling)


def _is_secret_assignment(value: str, suspicion: Suspicion, *, in_url: bool) -> bool:
    if not value or value.startswith(("{", "${")) or credentials.is_placeholder(value) or credentials.is_flag(value):
        return False
    if in_url:
        return suspicion is Suspicion.SURE or credentials.is_credential(value, suspicion)
    # Outside a URL this is as often source code, such as `password=password` or `key=len`.
    if suspicion is Suspicion.POSSIBLE or _CODE.search(value):
        return False
    is_identifier = value.replace("_", "").isalpha()
    if suspicion is Suspicion.SURE and not is_identifier:
        return credentials.looks_secret(value)
    return credentials.looks_like_token(value)


def _value_at(text: str, position: int) -> tuple[str, int]:
    """The value that starts here, less the punctuation of the sentence around it, and where to read on."""
    found = _VALUE.match(text, position)
    assert found  # It matches nothing too.
    return found[0].rstrip(_CLOSING), found.end()


def _after_bearer(text: str, secrets: Secrets) -> Iterator[Span]:
    for found in _BEARER.finditer(text):
        token = found[1].rstrip(".")
        if credentials.looks_like_token(token):
            secrets.add(token)
            yield found.start(1), found.start(1) + len(token)


def _is_openai_key(candidate: str) -> bool:
    """A slug may start with `sk-` too, but it goes on in words."""
    if _IN_EVERY_OPENAI_KEY in candidate:
        return True
    parts = re.split("[-_]", candidate[3:])
    words = [part for part in parts if len(part) >= 3 and part.isalpha() and part[1:].islower()]
    return len(words) < 3 and credentials.looks_random(candidate)
