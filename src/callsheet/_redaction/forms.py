"""Named values outside JSON: the parameters of a URL, and the fields of a form, plain or multipart."""

import re
from collections.abc import Callable
from urllib.parse import quote, unquote_plus

from callsheet._redaction import credentials
from callsheet._redaction.cleaner import Cleaner
from callsheet._redaction.credentials import Suspicion
from callsheet._redaction.fields import FoundIn, NamedFields
from callsheet._redaction.giveaways import without_giveaways
from callsheet._redaction.opaque import is_binary
from callsheet._redaction.secrets import Secrets
from callsheet._wire.items import REDACTED

FORM = re.compile(r"[\w.%\[\]-]+=\S*")

IsPrivate = Callable[[str], bool]
"""Whether the value of this name goes although it is no credential."""

_USER_INFO = re.compile(r"^([\w+.-]+://)[^/?#]*@")
_PARAMETER = re.compile(rf"(?<=[?&])([^\s?&=]++)=(?:{REDACTED}|[^\s&#>])++")
_LOCAL_ORIGIN = re.compile(r"\w+://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?(?![^/?#])")
_BOUNDARY = re.compile(r"--[^\r\n]{1,200}(?=\r\n(?i:content-))")
_PART_NAME = re.compile(r'; ?name="?([^";\r\n]*)')


def _none_is_private(name: str) -> bool:
    return False


def clean_url(url: str, cleaner: Cleaner, is_private: IsPrivate = _none_is_private) -> str:
    """A text that is one URL, without its secrets. It loses its user too, whom matching doesn't compare."""
    user_info = _USER_INFO.match(url)
    if user_info:
        without_giveaways(user_info[0], cleaner.secrets)
        url = user_info[1] + url[user_info.end() :]
    rest, hash_mark, fragment = url.partition("#")
    place, question_mark, query = rest.partition("?")
    query = _without_named(query, cleaner, is_private)
    url = place + question_mark + query + hash_mark + fragment
    # Matching must still see that the server is local, since its port differs in each run.
    local = _LOCAL_ORIGIN.match(url)
    origin = local[0] if local else ""
    return origin + cleaner.text(url.removeprefix(origin))


def without_parameters(text: str, is_private: IsPrivate) -> str:
    """Text without the private parameters of the URLs in it."""

    def parameter(found: re.Match[str]) -> str:
        if is_private(unquote_plus(found[1])):
            return f"{found[1]}={REDACTED}"
        return found[0]

    return _PARAMETER.sub(parameter, text)


def clean_form(form: str, cleaner: Cleaner, is_private: IsPrivate) -> str:
    pairs = form.rstrip()
    return cleaner.text(_without_named(pairs, cleaner, is_private) + form[len(pairs) :])


def is_multipart(body: str) -> bool:
    return bool(_BOUNDARY.match(body))


def clean_multipart(body: str, cleaner: Cleaner, is_private: IsPrivate) -> str:
    """The boundary and binary files stay whole, whatever a pattern matches in them."""
    boundary = body.partition("\r\n")[0]
    return boundary.join(_clean_part(part, cleaner, is_private) for part in body.split(boundary))


def _clean_part(part: str, cleaner: Cleaner, is_private: IsPrivate) -> str:
    head, blank_line, rest = part.partition("\r\n\r\n")
    content = rest.removesuffix("\r\n")
    ending = rest[len(content) :]
    name = _PART_NAME.search(head)
    is_field = "filename=" not in head
    if name and is_field and _goes(name[1], content, cleaner, is_private):
        content = REDACTED
    elif is_binary(content):
        content = cleaner.secrets.without_echoes(content)
    else:
        content = _clean_value(content, cleaner)
    return cleaner.text(head) + blank_line + content + ending


def _without_named(query: str, cleaner: Cleaner, is_private: IsPrivate) -> str:
    pairs = []
    for pair in query.split("&"):
        name, sign, spelling = pair.partition("=")
        value = unquote_plus(spelling, errors="surrogateescape")
        if _goes(unquote_plus(name), value, cleaner, is_private):
            spelling = REDACTED
        elif value != spelling:
            spelling = _clean_escaped(spelling, value, cleaner)
        pairs.append(name + sign + spelling)
    return "&".join(pairs)


def _clean_escaped(spelling: str, value: str, cleaner: Cleaner) -> str:
    """Escapes would hide a URL inside the value, or a pattern's match."""
    cleaned = _clean_value(value, cleaner)
    if cleaned == value:
        return spelling
    return REDACTED.join(quote(piece, safe="", errors="surrogateescape") for piece in cleaned.split(REDACTED))


def _clean_value(value: str, cleaner: Cleaner) -> str:
    # This only learns the secrets in the value. The cleaner then removes them.
    NamedFields(cleaner.secrets, FoundIn.TEXT, reads_text=True).in_text(value)
    return cleaner.text(value)


def _goes(name: str, value: str, cleaner: Cleaner, is_private: IsPrivate) -> bool:
    """Whether a parameter loses its value. If it does as a credential, the cleaner learns that."""
    if not value:
        return False
    if is_private(name):
        cleaner.secrets.consider(value, credentials.of_parameter(name))
        return True
    return _learn_if_credential(name, value, cleaner.secrets)


def _learn_if_credential(name: str, value: str, secrets: Secrets) -> bool:
    if credentials.is_flag(value):
        return False
    suspicion = credentials.of_parameter(name)
    if suspicion is Suspicion.SURE:
        secrets.consider(value)
        return True
    if name.lower() == "code" and credentials.is_short_code(value):
        return False
    return credentials.is_credential(value, suspicion) and secrets.suspect(value)
