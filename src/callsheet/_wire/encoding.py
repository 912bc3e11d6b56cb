"""Responses and their events as JSON. Most of each is the request's tools, which are encoded only once."""

import orjson

from callsheet._identity_cache import cached_by_identity
from callsheet._json import Json, JsonObject, encoded


def encoded_response(response: Json) -> bytes:
    return _encoded(_with_tools_ready(response), response)


def encoded_event(event: JsonObject) -> bytes:
    if "response" not in event:
        return encoded(event)
    return _encoded({**event, "response": _with_tools_ready(event["response"])}, event)


def _with_tools_ready(response: Json) -> Json:
    if not isinstance(response, dict) or not response.get("tools"):
        return response
    return {**response, "tools": _fragment_of(response["tools"])}


@cached_by_identity
def _fragment_of(tools: Json) -> orjson.Fragment:
    return orjson.Fragment(encoded(tools))


def _encoded(with_fragment: Json, plain: Json) -> bytes:
    try:
        return orjson.dumps(with_fragment)
    except orjson.JSONEncodeError:  # `encoded` can write more, but no fragment.
        return encoded(plain)
