"""The cassette that vcrpy's stubs for requests, urllib, aiohttp and others talk to. It stores nothing."""

import zlib
from contextlib import suppress
from contextvars import ContextVar
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from vcr.cassette import Cassette

from callsheet._intercept.routing import Answer, Outgoing, Tap, failure_text, receiver_of
from callsheet._json import compact, to_bytes
from callsheet._wire.bodies import reply_content

awaited: ContextVar[Tap | None] = ContextVar("callsheet_awaited", default=None)
_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS

TIMED_OUT = "ReadTimeout"


class PlayedFailure(ConnectionError):
    __module__ = "callsheet"


class Bridge(Cassette):  # type: ignore[misc]
    write_protected = False

    def can_play_response_for(self, request: Any) -> bool:
        __tracebackhide__ = True
        # The stubs ask more than once about one request.
        if not hasattr(request, "callsheet_outcome"):
            request.callsheet_outcome = outcome = _send(request)
            awaited.set(outcome if isinstance(outcome, Tap) else None)
        return isinstance(request.callsheet_outcome, Answer)

    def filter_request(self, request: Any) -> Any:
        return request.callsheet_outcome and request

    def find_requests_with_most_matches(self, request: Any) -> list[tuple[Any]]:
        return [(request,)]  # aiohttp's stub looks up the next hop of a redirect this way.

    def play_response(self, request: Any) -> dict[str, Any]:
        reply = request.callsheet_outcome.reply
        if reply.status is None:
            raise (TimeoutError if reply.error == TIMED_OUT else PlayedFailure)(failure_text(reply))
        content = reply_content(reply)
        headers = {"content-length": str(len(content)), **reply.headers}
        return {
            "status": {"code": reply.status, "message": _PHRASES.get(reply.status, "")},
            "headers": {name: [value] for name, value in headers.items()},
            "body": {"string": content},
        }

    def append(self, request: Any, response: dict[str, Any]) -> None:
        # aiohttp's stub reports the later hops of a redirect without asking first.
        tap = getattr(request, "callsheet_outcome", None) or awaited.get() or _send(request)
        awaited.set(None)
        if isinstance(tap, Tap):
            tap.status = response["status"]["code"]
            tap.headers = {name.lower(): ", ".join(values) for name, values in response["headers"].items()}
            content = response["body"].get("string") or b""
            if "content-encoding" in tap.headers:
                with suppress(zlib.error):  # Some clients have decoded it already.
                    content = zlib.decompress(content, _GZIP_OR_ZLIB)
            tap.chunks.append(content)
            tap.exhausted = True


def _send(request: Any) -> Answer | Tap | None:
    __tracebackhide__ = True
    headers = request.headers.copy()
    for name, value in request.headers.items():
        headers[name] = value.decode("latin-1") if isinstance(value, bytes) else str(value)
    receiver = receiver_of(request.uri, headers)
    return (
        receiver.receive(Outgoing(request.method.upper(), request.uri, headers, _content(request)))
        if receiver
        else None
    )


def _content(request: Any) -> bytes:
    body = request.body_bytes if request._was_iter else request._body
    if isinstance(body, bytes | bytearray | memoryview):
        return bytes(body)
    if hasattr(body, "_fields"):  # aiohttp's FormData
        fields = [(options["name"], value) for options, _, value in body._fields]
        return urlencode([(name, value if isinstance(value, str | bytes) else "") for name, value in fields]).encode()
    if isinstance(body, dict | list):  # aiohttp's stub passes `json=` and `data=` as they were given.
        try:
            return to_bytes(compact(body))
        except TypeError:
            return urlencode(body).encode()
    return b""
