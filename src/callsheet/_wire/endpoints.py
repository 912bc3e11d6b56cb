"""Which endpoint of the API a URL names. Only the path's ending counts, so any host and prefix will do."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from callsheet._exchange import Request
from callsheet._json import text_at
from callsheet._wire.servers import is_for_model
from callsheet._wire.websocket import CREATE, SOCKET_METHOD

Kind = Literal[
    "responses",
    "compact",
    "input_tokens",
    "response",
    "cancel",
    "input_items",
    "conversations",
    "conversation",
    "conversation_items",
    "conversation_item",
]

_ID = "([^/]+)"
_ROUTES: list[tuple[Kind, re.Pattern[str]]] = [
    ("responses", re.compile("/responses$")),
    ("compact", re.compile("/responses/compact$")),
    ("input_tokens", re.compile("/responses/input_tokens$")),
    ("cancel", re.compile(f"/responses/{_ID}/cancel$")),
    ("input_items", re.compile(f"/responses/{_ID}/input_items$")),
    ("response", re.compile(f"/responses/{_ID}$")),
    ("conversations", re.compile("/conversations$")),
    ("conversation_items", re.compile(f"/conversations/{_ID}/items$")),
    ("conversation_item", re.compile(f"/conversations/{_ID}/items/{_ID}$")),
    ("conversation", re.compile(f"/conversations/{_ID}$")),
]
_OTHER_API = re.compile(
    "/(assistants|audio|batches|chat/completions|completions|containers|embeddings|evals|files|fine_tuning|images"
    "|models|moderations|realtime|skills|threads|uploads|vector_stores|videos)(/.*)?$"
)
_TURN_FIELDS = ("model", "input", "prompt", "previous_response_id", "conversation", "messages", "tools")


class Endpoint(NamedTuple):
    kind: Kind
    path: str
    """The path from `/responses` or `/conversations` on."""
    ids: tuple[str, ...]
    """The ids in the path, in order."""


@lru_cache(maxsize=1024)
def endpoint_of(url: str) -> Endpoint | None:
    """The Responses or Conversations endpoint that `url` names, if any."""
    path = urlsplit(url).path.rstrip("/")
    for kind, pattern in _ROUTES:
        if found := pattern.search(path):
            return Endpoint(kind, found[0], found.groups())
    return None


def other_api_path(url: str) -> str | None:
    """The ending of a path that could be another OpenAI endpoint, such as `/embeddings`."""
    found = _OTHER_API.search(urlsplit(url).path)
    return found[0] if found else None


def is_turn(request: Request) -> bool:
    """Whether a request asks the model for a response. A survey's `POST /responses` does not."""
    endpoint = endpoint_of(request.url)
    if request.method == SOCKET_METHOD:
        return text_at(request.fields, "type") == CREATE
    if request.method != "POST" or not endpoint or endpoint.kind != "responses":
        return False
    if request.input_list is not None:
        return True
    return isinstance(request.fields, dict) and any(name in request.fields for name in _TURN_FIELDS)


def speaks_api(request: Request) -> bool:
    """Whether a request is plainly for the API, and not for another service whose path ends alike."""
    endpoint = endpoint_of(request.url)
    if endpoint is None:
        return False
    if endpoint.ids:
        return endpoint.ids[0].startswith(("resp", "conv"))
    if endpoint.kind == "conversations":
        fields = request.fields or {}
        return request.method == "POST" and isinstance(fields, dict) and fields.keys() <= {"items", "metadata"}
    return endpoint.kind != "responses" or request.method == SOCKET_METHOD or is_turn(request)


def is_socket_mode(url: str) -> bool:
    """Whether a WebSocket to this URL speaks the Responses API, and not Realtime or anything else."""
    endpoint = endpoint_of(url)
    return endpoint is not None and endpoint.kind == "responses"


def conversation_of(request: Request) -> str | None:
    """The id of the conversation that a request is about."""
    endpoint = endpoint_of(request.url)
    if endpoint and endpoint.kind.startswith("conversation"):
        return next(iter(endpoint.ids), None)
    link = request.fields.get("conversation") if endpoint and isinstance(request.fields, dict) else None
    return link if isinstance(link, str) else text_at(link, "id")


def goes_to_a_model(sent: Request, headers: Mapping[str, str] | None = None) -> bool:
    """By any API. A recorded request has no headers to go by."""
    return speaks_api(sent) or is_for_model(sent.url, headers or {})
