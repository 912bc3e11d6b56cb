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

_LABELS = ("name", "Name", "key", "Key")
"""The fields that say what the `value` beside them is."""

_SMALLEST_PIN = 1000
_PAGING = re.compile(r"page|paging|pagination|cursor|continuation|^next$|^prev(ious)?$", re.IGNORECASE)
_BREAKS_A_GAP = re.compile(r'[\s"]')
_ORIGIN = re.compile(r"(\w+://)(?:[^/?#]*@)?([^/?#]*)")


class FoundIn(Enum):
    """Where a value stands, which decides how plain it may be and still go."""

    REQUEST = auto()
    """A password goes whatever it looks like, since replay may be given another."""
    REPLY = auto()
    """The app reads it, so a value too plain to be a secret stays."""
    TEXT = auto()
    """JSON inside a string. Replay compares that as text, where a gap can't stand for several words."""


class NamedFields:
    """Removes fields such as `api_key`. With `reads_text`, it also looks for them inside strings."""

    def __init__(self, secrets: Secrets, found_in: FoundIn, *, reads_text: bool = False) -> None:
        self._secrets = secrets
        self._found_in = found_in
        self._reads_text = reads_text

    def without_secrets(self, value: Json, name: str = "") -> Json:
        """`name` is the field that holds `value`."""
        if isinstance(value, dict):
            return self._object(value, name)
        if isinstance(value, list):
            return self._list(value, name)
        if self._learn_if_secret(name, value):
            return REDACTED
        if isinstance(value, str) and self._reads_text:
            return NamedFields(self._secrets, FoundIn.TEXT, reads_text=True).in_text(value)
        return value

    def at_top_of_body(self, value: Json, name: str) -> Json:
        """A request's own `key` is its credential even in hex. Any deeper, hex is more likely a record's hash."""
        is_requests_key = self._found_in is FoundIn.REQUEST and name.lower() == "key" and isinstance(value, str)
        if is_requests_key and credentials.is_as_long_as_a_key(value) and self._secrets.suspect(value):
            return REDACTED
        return self.without_secrets(value, name)

    def in_text(self, text: str) -> str:
        """JSON text loses its secret fields. Of other text, the secrets are only learnt, for the cleaner to remove."""
        value = parse_container(text)
        if value is None:
            learn_labelled(text, self._secrets)
            return text
        return respell(text, value, self.without_secrets(value))

    def in_list(self, value: Json, name: str) -> Json:
        """A list under `password` or `secrets` holds messages or names as often as credentials."""
        if isinstance(value, dict | list):
            return self.without_secrets(value, name)
        if isinstance(value, str) and credentials.looks_like_token(value):
            return self.without_secrets(value, name)
        return self.without_secrets(value)

    def _list(self, values: list[Json], name: str) -> list[Json]:
        if _is_named_pair(values):
            label, value = values
            return [self.in_list(label, name), self.in_list(value, label)]
        return changed_list(values, lambda _, child: self.in_list(child, name))

    def _object(self, fields: JsonObject, name: str) -> JsonObject:
        if "logprob" in fields:
            return fields  # Its `token` is a piece of a word.
        return changed_object(fields, lambda key, child: self.without_secrets(child, _meaning(key, fields, name)))

    def _learn_if_secret(self, name: str, value: Json) -> bool:
        """Whether a scalar goes because of its name. If so, its echoes will go too."""
        suspicion = credentials.of_field(name)
        if suspicion is Suspicion.NONE:
            return False
        if self._found_in is FoundIn.REQUEST and _is_password_field(name, value):
            if not _may_be_password(value):
                return False
            self._secrets.consider(str(value))
            return True
        if not isinstance(value, str):
            return False
        credential = without_scheme(value)
        if self._found_in is FoundIn.TEXT and _BREAKS_A_GAP.search(value):
            self._secrets.consider(credential, Suspicion.LIKELY)
            return False
        if suspicion is Suspicion.POSSIBLE:
            return credentials.looks_like_key(credential) and self._secrets.suspect(credential)
        if suspicion is Suspicion.LIKELY:
            return credentials.looks_like_token(credential) and self._secrets.suspect(credential)
        if credentials.is_status(name, value) or not credentials.is_evident_secret(credential):
            return False
        self._secrets.consider(value)
        return True


def _is_password_field(name: str, value: Json) -> bool:
    """Whether a request's field is sure to be for a credential, whatever its value looks like."""
    if credentials.of_field(name) is Suspicion.SURE:
        return True
    return credentials.is_short_for_password(name) and not credentials.is_location(str(value))


def _may_be_password(value: Json) -> bool:
    if isinstance(value, str):
        return value != "" and not credentials.is_flag(value) and not credentials.is_timestamp(value)
    return type(value) is int and value >= _SMALLEST_PIN


def _is_named_pair(values: list[Json]) -> bool:
    """Such as `["x-api-key", "..."]`, which is how headers are often listed."""
    return len(values) == 2 and isinstance(values[0], str) and credentials.of_field(values[0]) >= Suspicion.LIKELY


def _meaning(key: str, fields: JsonObject, holder: str) -> str:
    """The name by which to judge `fields[key]`, where `holder` is the name of `fields`."""
    if holder == "errors" and isinstance(fields[key], str) and not credentials.looks_like_token(fields[key]):
        return ""  # It is a complaint about the field of that name.
    if credentials.of_field(key) is not Suspicion.SURE and _PAGING.search(holder):
        return holder
    if key in _WRAPPERS and credentials.of_field(holder) >= Suspicion.LIKELY:
        return holder
    if key in ("value", "Value"):
        for label in _LABELS:
            if isinstance(fields.get(label), str):
                return str(fields[label])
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
    without_giveaways(url, secrets)  # This is called for what it learns.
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
    """A value that goes whatever it looks like. `suspicion` decides only whether its echoes go too."""
    if isinstance(value, dict):
        # All headers go, but `Accept: application/json` is not to be removed from other text.
        return {
            name: _hidden(child, secrets, max(credentials.of_setting(name), Suspicion.LIKELY))
            for name, child in value.items()
        }
    if isinstance(value, str):
        secrets.consider(value, suspicion)
    return REDACTED if value else value
