"""The fields in which an app tells OpenAI who its user is, and the requests in which they mean that."""

import os
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from callsheet._exchange import Request
from callsheet._json import Json
from callsheet._redaction.json_text import changed_list, changed_object
from callsheet._wire.endpoints import other_api_path, speaks_api
from callsheet._wire.items import REDACTED
from callsheet._wire.servers import is_from_sdk, is_model_address

IDENTITY_FIELDS = ("user", "safety_identifier", "prompt_cache_key", "metadata")

_HOLDERS = ("data", "response", "thread", "messages", "additional_messages", "session", "tracing", "agent")
"""Where the API nests objects that have identity fields. Anywhere else, `user` is the app's own data."""

_RUNS_A_MODEL = re.compile(r"/(completions|embeddings|moderations|images/(generations|edits|variations))/?$")


class ApiRequests:
    """Tells requests to the OpenAI API from those to another service whose path ends alike."""

    def __init__(self) -> None:
        self._sdk_urls: set[str] = set()

    def learn(self, url: str, headers: Mapping[str, str]) -> None:
        if is_from_sdk(headers):
            self._sdk_urls.add(url)

    def __contains__(self, sent: Request) -> bool:
        if sent.url in self._sdk_urls or speaks_api(sent):
            return True
        url = urlsplit(sent.url)
        # With no port, only OpenAI's own hosts count. A server that the environment names may have other services too.
        if is_model_address(url.hostname or "", port=None):
            return True
        if _RUNS_A_MODEL.search(url.path) and isinstance(sent.fields, dict) and "model" in sent.fields:
            return True
        base_url = os.environ.get("OPENAI_BASE_URL", "").rstrip("/")
        return bool(base_url) and f"{base_url}{other_api_path(sent.url)}" == sent.url.partition("?")[0]


def is_identity_parameter(name: str) -> bool:
    """In a URL or a form, the SDK spells a value of `metadata` as `metadata[name]`."""
    return name.partition("[")[0] in IDENTITY_FIELDS


def without_identity(value: Json) -> Json:
    """An object of the API, or a list of them, without its identity fields."""
    if isinstance(value, list):
        return changed_list(value, lambda _, child: without_identity(child))
    if isinstance(value, dict):
        return changed_object(value, field_without_identity)
    return value


def field_without_identity(name: str, value: Json) -> Json:
    """The value of one field of such an object. `metadata` keeps its keys."""
    if name in _HOLDERS:
        return without_identity(value)
    if name not in IDENTITY_FIELDS or not value:
        return value
    if isinstance(value, dict):
        return dict.fromkeys(value, REDACTED)
    return REDACTED
