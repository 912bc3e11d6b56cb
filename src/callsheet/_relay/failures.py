"""The errors that HTTP clients raise in place of a reply: as data for a cassette, and made again from that.

A handler often gives the model `str(error)` or `repr(error)`, and clients wrap one error in another. So the whole
error is kept: its class, its arguments and its plain attributes. Only the errors of HTTP clients are ever made.
"""

import sys
from collections.abc import Mapping
from types import MappingProxyType

from callsheet._exchange import CANCELLED, Reply
from callsheet._json import Json, JsonObject

# The values of `Reply.error`. They are httpx's names, whichever client failed.
CONNECT_ERROR = "ConnectError"
CONNECT_TIMEOUT = "ConnectTimeout"
READ_ERROR = "ReadError"
READ_TIMEOUT = "ReadTimeout"
WRITE_ERROR = "WriteError"
WHILE_CONNECTING = (CONNECT_ERROR, CONNECT_TIMEOUT)

Surroundings = Mapping[str, object]
"""Objects of the request that an error may hold. They are stored by name, since they have its credentials."""

_NOTHING: Surroundings = MappingProxyType({})
_CLIENT_PACKAGES = frozenset(
    {"aiohttp", "anyio", "botocore", "builtins", "h11", "h2", "http", "httplib2", "socket", "socks", "ssl", "urllib3"}
)
_DEEPEST = 6
_MOST_BYTES = 2**28


class PlayedFailure(ConnectionError):
    """Stands for an error of which the cassette has only the text, or for one that the simulator plays."""

    __module__ = "callsheet"


class _Unstorable:
    """Stands for an argument such as a connection, and prints as that did."""

    def __init__(self, text: str, representation: str) -> None:
        self._text = text
        self._representation = representation

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return self._representation


def is_from_client(error: BaseException) -> bool:
    """Any other came from the app, through a cancellation or a signal, and will come again by itself."""
    return _is_client_error(type(error))


def name_of(error: BaseException, *, connected: bool) -> str:
    timed_out = isinstance(error, TimeoutError) or type(error).__name__.endswith("TimeoutError")
    if connected:
        return READ_TIMEOUT if timed_out else READ_ERROR
    return CONNECT_TIMEOUT if timed_out else CONNECT_ERROR


def failure_text(reply: Reply) -> str:
    if reply.error_text is None:
        return "the connection failed (played by callsheet)"
    return reply.error_text


def describe(error: BaseException, surroundings: Surroundings = _NOTHING, depth: int = 0) -> JsonObject:
    description: JsonObject = {
        "class": f"{type(error).__module__}.{type(error).__name__}",
        "args": [_describe_value(argument, surroundings, depth) for argument in error.args],
    }
    attributes = {
        name: _describe_value(value, surroundings, depth)
        for name, value in vars(error).items()
        if not name.startswith("_") and isinstance(value, str | int | bytes | Exception | None)
    }
    if attributes:
        description["attributes"] = attributes
    return description


def _describe_value(value: object, surroundings: Surroundings, depth: int) -> Json:
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, bytes):
        return {"bytes": len(value)}  # It is part of a body, and messages give only its length.
    if isinstance(value, BaseException) and is_from_client(value) and depth < _DEEPEST:
        return describe(value, surroundings, depth + 1)
    for name, known in surroundings.items():
        if type(value) is type(known):
            return {"today's": name}
    return {"str": str(value), "repr": repr(value)}


def error_for(reply: Reply, fallback: type[Exception], surroundings: Surroundings = _NOTHING) -> BaseException:
    """The error that a client other than httpx raises for a reply. `fallback` is for one that is known by its text."""
    if error := rebuild(reply.exception, surroundings):
        return error
    if reply.error in (CONNECT_TIMEOUT, READ_TIMEOUT, CANCELLED):
        return TimeoutError(failure_text(reply))
    return fallback(failure_text(reply))


def rebuild(description: Json, surroundings: Surroundings = _NOTHING) -> Exception | None:
    """None where there is no description, or this version of the client has no such error."""
    try:
        return _rebuild_error(description, surroundings)
    except (AttributeError, LookupError, TypeError, ValueError):
        return None


def _rebuild_error(description: JsonObject, surroundings: Surroundings) -> Exception:
    module, _, name = description["class"].rpartition(".")
    kind: type[Exception] = vars(sys.modules[module])[name]
    if not _is_client_error(kind):
        raise TypeError("a cassette may name only the error of an HTTP client")
    arguments = tuple(_rebuild_value(argument, surroundings) for argument in description["args"])
    try:
        error = kind(*arguments)
    except TypeError:
        error = kind.__new__(kind)  # Its constructor takes other arguments than those that it keeps.
    error.args = arguments
    for attribute, value in description.get("attributes", {}).items():
        vars(error)[attribute] = _rebuild_value(value, surroundings)
    return error


def _rebuild_value(value: Json, surroundings: Surroundings) -> object:
    if not isinstance(value, dict):
        return value
    if "class" in value:
        return _rebuild_error(value, surroundings)
    if "bytes" in value:
        return bytes(min(value["bytes"], _MOST_BYTES))
    if "today's" in value:
        return surroundings[value["today's"]]
    return _Unstorable(str(value["str"]), str(value["repr"]))


def _is_client_error(kind: object) -> bool:
    if not isinstance(kind, type) or not issubclass(kind, Exception):
        return False
    return kind.__module__.partition(".")[0] in _CLIENT_PACKAGES
