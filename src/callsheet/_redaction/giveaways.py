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
_ESCAPED_PARAMETER = re.compile(
    r"""
    %(?:3F|26|23) (?P<name>[\w.-]{1,100}+) %3D         # An escaped "?", "&" or "#", a name, and an escaped "=".
    (?P<value>(?:(?!%26|%23|%3F)[^\s&\#;"'`<>\\])*+)
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LABEL = re.compile(
    r"""
    (?<![\w-]) (?P<name>[\w-]{2,100}+) \\?["']?
    [ \t]{0,40}+ [:=>] [ \t]{0,40}+                    # Values are often aligned in a column.
    \\?(?P<quote>["'])?
    (?i:(?:Bearer|Basic|Token)[ ])?
    """,
    re.VERBOSE,
)
_WORDS_ALONE = re.compile(r"[A-Za-z_.:/-]+")
_QUOTED_WORD = re.compile(r"""[^\s"'\\]{1,256}+(?=\\?["'])""")
_XML_ELEMENT = re.compile(
    r"""
    < (?:[\w-]{1,40}+:)? (?P<name>[\w-]{2,100}+) (?:\s[^<>]{0,500}+)? >
    \s*+ (?P<value>[^\s<]++) \s*+ </
    """,
    re.VERBOSE,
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
    if "%3D" in text or "%3d" in text:
        spans += _in_escaped_urls(text, secrets)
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
    while label := _LABEL.search(text, position):
        position = label.end()
        name = _full_name(label)
        if credentials.of_field(name) < Suspicion.LIKELY:
            continue
        if label["quote"]:
            literal = _QUOTED_WORD.match(text, position)
            if literal:
                _learn_literal(name, literal[0], secrets)
        value, position = _value_at(text, position)
        _learn_token(name, value, secrets)
    if "</" in text:
        for element in _XML_ELEMENT.finditer(text):
            _learn_literal(element["name"], element["value"], secrets)
            _learn_token(element["name"], element["value"], secrets)


def _full_name(label: re.Match[str]) -> str:
    """Prose spells a name in two words, as in "API key"."""
    name = label["name"]
    if name.lower() != "key":
        return name
    before = label.string[max(0, label.start() - 20) : label.start()]
    if not before.endswith(" "):
        return name
    previous_word = before[:-1].rpartition(" ")[2]
    return f"{previous_word} {name}"


def _learn_literal(name: str, value: str, secrets: Secrets) -> None:
    """Quotes or tags show that a value is neither prose nor a variable, so it need not look generated."""
    is_template = value.startswith(("{", "$", "%"))
    # Words alone, as in "password": "auth.errors.weak", are more often a message or the name of a setting.
    if is_template or _WORDS_ALONE.fullmatch(value) or credentials.is_status(name, value):
        return
    if credentials.of_field(name) is Suspicion.SURE and credentials.is_evident_secret(value):
        secrets.consider(value)


def _learn_token(name: str, value: str, secrets: Secrets) -> None:
    suspicion = credentials.of_field(name)
    if suspicion >= Suspicion.LIKELY and not _CODE.search(value) and credentials.looks_like_token(value):
        _learn(value, suspicion, secrets)


def _learn(value: str, suspicion: Suspicion, secrets: Secrets) -> bool:
    """Learn a value that passes for a credential. Returns False if it is known for an id after all."""
    if suspicion is Suspicion.SURE:
        secrets.consider(value)
        return True
    return secrets.suspect(value)


def is_bare_token(body: str) -> bool:
    """Whether a body is one JSON Web Token, which is how a cloud hands out a workload's identity."""
    return bool(_JWT.fullmatch(body))


def _in_user_info(text: str, secrets: Secrets) -> Iterator[Span]:
    for found in _USER_INFO.finditer(text):
        password = unquote(found["password"] or "")
        is_template = credentials.is_placeholder(password) or password.startswith(("{", "${", REDACTED))
        if password and not is_template:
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
        if _is_secret_assignment(value, suspicion, in_url=bool(found["in_url"])) and _learn(value, suspicion, secrets):
            yield found.end(), found.end() + len(spelling)


def _in_escaped_urls(text: str, secrets: Secrets) -> Iterator[Span]:
    """The secrets of a URL that is itself the value of a parameter, such as `next`."""
    for found in _ESCAPED_PARAMETER.finditer(text):
        suspicion = credentials.of_parameter(found["name"])
        spelling = found["value"].rstrip(_CLOSING)
        value = unquote(unquote(spelling))
        if _is_secret_assignment(value, suspicion, in_url=True) and _learn(value, suspicion, secrets):
            yield found.start("value"), found.start("value") + len(spelling)


def _is_secret_assignment(value: str, suspicion: Suspicion, *, in_url: bool) -> bool:
    if not value or value.startswith(("{", "${")) or credentials.is_placeholder(value) or credentials.is_flag(value):
        return False
    if in_url and suspicion is Suspicion.POSSIBLE and credentials.looks_like_id(value):
        return False  # A link names a document or a product. If the app sent this as its key, it goes as an echo.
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
    assert found  # The pattern matches the empty string too.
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
