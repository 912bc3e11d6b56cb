"""The values that mean the same to the API as leaving their field out."""

from callsheet._exchange import Request
from callsheet._json import Json
from callsheet._redaction.selectors import Key
from callsheet._wire.endpoints import endpoint_of

USERS_OWN_DATA = frozenset(
    {"arguments", "attributes", "filters", "headers", "input_schema", "metadata", "output_schema", "parameters"}
    | {"schema", "variables"}
)
"""Inside these fields, a null is data like any other."""

# Sampling settings are left out, since their defaults differ from one model and server to the next.
_EVERY_ENDPOINT: dict[tuple[Key, ...], Json] = {
    ("stream",): False,
    ("tools",): [],
    ("tool_choice",): "auto",
    ("parallel_tool_calls",): True,
    ("service_tier",): "auto",
}
_RESPONSES: dict[tuple[Key, ...], Json] = _EVERY_ENDPOINT | {
    ("background",): False,
    ("include",): [],
    ("store",): True,
    ("truncation",): "disabled",
    ("text", "format", "type"): "text",
}


def is_default(value: Json, path: tuple[Key, ...], request: Request) -> bool:
    if value is None:
        return True
    if isinstance(value, dict):
        if path[-1] in USERS_OWN_DATA:
            return path == ("metadata",) and not value
        # At the top, `reasoning={"effort": None}` sets nothing. Further in, an empty object may select something.
        is_settings = path[0] in ("reasoning", "text", "stream_options")
        return is_settings and all(is_default(child, (*path, key), request) for key, child in value.items())
    if len(path) == 3 and path[0] == "input" and path[2] == "type":
        return bool(value == "message")
    defaults = _RESPONSES if endpoint_of(request.url) else _EVERY_ENDPOINT
    return path in defaults and type(value) is type(defaults[path]) and value == defaults[path]
