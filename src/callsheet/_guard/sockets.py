"""What the guard needs to know of sockets, and no audit event tells: what is sent on them, and what a name resolves to.

A client keeps its connections open, so a request may need no `connect`. Other protocols are left alone, since an open
connection to a database is how a test hands over a disposable one.
"""

import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from typing import Any

from callsheet._transports.patching.patches import wrapped
from callsheet._transports.patching.sockets import PlainSocket, overhearing
from callsheet._wire.request_heads import BETWEEN_REQUESTS, Data, Head, heads_in

OnRequest = Callable[[Any, Head], None]
"""Is given a connection, and the request that is about to be sent on it."""
OnLookup = Callable[[str, list[str]], None]
"""Is given a name, and its addresses."""

_WRITERS = [
    (PlainSocket, "send"),
    (PlainSocket, "sendall"),
    (PlainSocket, "sendmsg"),
    (ssl.SSLSocket, "send"),
    (ssl.SSLSocket, "write"),
    (ssl.SSLObject, "write"),
]


@contextmanager
def watching(on_request: OnRequest, on_lookup: OnLookup) -> Iterator[None]:
    on_write = partial(_report_requests, on_request)
    with ExitStack() as patches:
        for owner, name in _WRITERS:
            if hasattr(owner, name):  # Windows has no `sendmsg`.
                patches.enter_context(wrapped(owner, name, partial(overhearing, on_write, name)))
        patches.enter_context(wrapped(socket, "getaddrinfo", partial(_watching_lookups, on_lookup)))
        yield


def _report_requests(on_request: OnRequest, connection: Any, data: Data) -> None:
    heads, _ = heads_in(data, BETWEEN_REQUESTS)
    for head in heads:
        on_request(connection, head)


def _watching_lookups(on_lookup: OnLookup, original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def getaddrinfo(host: Any, *args: Any, **kwargs: Any) -> Any:
        found = original(host, *args, **kwargs)
        name = host.decode("latin-1") if isinstance(host, bytes) else host
        if isinstance(name, str):
            on_lookup(name, [str(address[0]) for *_, address in found])
        return found

    return getaddrinfo
