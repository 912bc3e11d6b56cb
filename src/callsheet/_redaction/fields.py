"""JSON fields that hold a secret because of what they are called, or of the tool that they configure."""

import re
from enum import Enum, auto

from callsheet._json import Json, JsonObject
from callsheet._redaction import credentials
from callsheet._redaction.credentials import Suspicion
from callsheet._redaction.giveaways import learn_labelled, without_giveaways
from callsheet._redaction.json_text import changed_list, changed_object, parse_container, respell
from callsheet._redaction.secrets import Secrets, without_scheme
from callsheet._wire.items import REDACTED

_WRAPPERS = ("value", "data", "text", "raw", "plain", "current", "new", "old")
"""Under a secret's name these hold the secret, while `type`, `description` and the like describe it."""

_PAGING = re.compile(r"page|paging|pagination|cursor|continuation|^next$|^prev(ious)?$", re.IGNORECASE)
_BREAKS_A_GAP = re.compile(r'[\s"]')
_ORIGIN = re.compile(r"(\w+://)(?:[^/?#]*@)?([^/?#]*)")


class Source(Enum):
    """Where a value stands, which decides how plain it may be and still go."""

    REQUEST = auto()
    """A password goes whatever it looks like, since replay may be given another."""
    REPLY = auto()
    """The app reads it, so a value too plain to be a secret stays."""
    TEXT = auto()
    """JSON inside a string. Replay compares that as text, where a gap can't stand for several words."""


class NamedFields:
    """Removes fields such as `api_key`. With `reads_text`, it also looks for them inside strings."""

    def __init__(self, secrets: Secrets, source: Source, *, reads_text: bool = False) -> None:
        self._secrets = secrets
        self._source = source
        self._reads_text = reads_text

    def without_secrets(self, value: Json, name: str = "") -> Json:
        """`name` is the field that holds `value`."""
        if isinstance(value, dict):
            return self._object(value, name)
        if isinstance(value, list):
            return changed_list(value, lambda _, child: self.in_list(child, name))
        if self._is_secret(value, credentials.of_field(name)):
            self._secrets.consider(str(value))
            return REDACTED
        if isinstance(value, str) and self._reads_text:
            return NamedFields(self._secrets, Source.TEXT, reads_text=True).in_text(value)
        return value

    def in_text(self, text: str) -> str:
        value = parse_container(text)
        if value is None:
            learn_labelled(text, self._secrets)
            return text
        return respell(text, value, self.without_secrets(value))

    def _object(self, fields: JsonObject, name: str) -> JsonObject:
        if "logprob" in fields:
            return fields  # Its `token` is a piece of a word.
        return changed_object(fields, lambda key, child: self.without_secrets(child, _meaning(key, fields, name)))

    def in_list(self, value: Json, name: str) -> Json:
        """A list under `password` or `secrets` holds messages or names as often as credentials."""
        if isinstance(value, dict | list):
            return self.without_secrets(value, name)
        if isinstance(value, str) and credentials.looks_like_token(value):
            return self.without_secrets(value, name)
        return self.without_secrets(value)

    def _is_secret(self, value: Json, suspicion: Suspicion) -> bool:
        if suspicion is Suspicion.SURE and self._source is Source.REQUEST:
            return isinstance(value, str) and value != "" and not credentials.is_flag(value)
        if not suspicion or not isinstance(value, str):
            return False
        credential = without_scheme(value)
        if self._source is Source.TEXT and _BREAKS_A_GAP.search(value):
            self._secrets.consider(credential, Suspicion.LIKELY)
            return False
        if suspicion is Suspicion.POSSIBLE:
            return credentials.looks_like_key(credential)
        if suspicion is Suspicion.LIKELY:
            return credentials.looks_like_token(credential)
        if credentials.is_placeholder(credential) or credentials.is_sentence(credential):
            return False
        is_short_password = len(credential) >= 6 and credential.isalnum() and not credential.isalpha()
        return is_short_password or credentials.looks_secret(credential)


def _meaning(key: str, fields: JsonObject, holder: str) -> str:
    """The name by which to judge `fields[key]`, where `holder` is the name of `fields`."""
    if holder == "errors" and isinstance(fields[key], str) and not credentials.looks_like_token(fields[key]):
        return ""  # It is a complaint about the field of that name.
    if credentials.of_field(key) is not Suspicion.SURE and _PAGING.search(holder):
        return holder
    if key in _WRAPPERS and credentials.of_field(holder) >= Suspicion.LIKELY:
        return holder
    label = fields.get("name", fields.get("key"))
    if key == "value" and isinstance(label, str):
        return label
    return key


def without_tool_secrets(value: JsonObject, secrets: Secrets) -> JsonObject:
    """MCP tools and container network policies carry credentials, wherever they are declared."""
    if value.get("type") == "mcp":
        value = value | {key: _hidden(value[key], secrets) for key in ("authorization", "headers") if key in value}
        if isinstance(value.get("server_url"), str):
            value["server_url"] = _origin_only(value["server_url"], secrets)
    if isinstance(value.get("domain_secrets"), list):
        value = value | {"domain_secrets": [_without_value(entry, secrets) for entry in value["domain_secrets"]]}
    return value


def _origin_only(url: str, secrets: Secrets) -> str:
    """Hosted MCP servers put the key anywhere in the path."""
    origin = _ORIGIN.match(url)
    if not origin:
        return url
    without_giveaways(url, secrets)
    rest = url[origin.end() :]
    for part in re.split("[/?&=]", rest):
        secrets.consider(part, Suspicion.LIKELY)
    if len(rest) > 1:
        rest = f"/{REDACTED}"
    return origin[1] + origin[2] + rest


def _without_value(entry: Json, secrets: Secrets) -> Json:
    if not isinstance(entry, dict):
        return entry
    return entry | {"value": _hidden(entry.get("value"), secrets)}


def _hidden(value: Json, secrets: Secrets, suspicion: Suspicion = Suspicion.SURE) -> Json:
    if isinstance(value, dict):
        # All headers go, but `Accept: application/json` is not to be removed from other text.
        return {
            name: _hidden(child, secrets, max(credentials.of_setting(name), Suspicion.LIKELY))
            for name, child in value.items()
        }
    if isinstance(value, str):
        secrets.consider(value, suspicion)
    return REDACTED if value else value
