"""What one of vcrpy's stubs gives back to its client in place of a server's response."""

from typing import Any, NoReturn

from vcr.stubs import VCRHTTPResponse

from callsheet._exchange import Reply
from callsheet._wire.bodies import reason_of, reply_content
from callsheet._wire.recompression import compressed


def response_for(reply: Reply, url: str, *, may_be_compressed: bool) -> Any:
    """urllib3 would have decompressed a body by now, where the other clients leave that to the app."""
    content = reply_content(reply)
    headers = dict(reply.headers)
    if reply.encoding and may_be_compressed:
        content = compressed(content, reply.encoding)
        headers["content-encoding"] = reply.encoding
    headers.setdefault("content-length", str(len(content)))
    return VCRHTTPResponse(_for_vcrpy(reply, headers, content), url)


def broken_response_for(reply: Reply, url: str, error: BaseException) -> Any:
    """Its head came, and its body failed. Clients turn an error into different ones in those two places."""
    response = _Broken(_for_vcrpy(reply, dict(reply.headers), b""), url)
    response.error = error
    return response


def _for_vcrpy(reply: Reply, headers: dict[str, str], content: bytes) -> dict[str, Any]:
    return {
        "status": {"code": reply.status, "message": reason_of(reply)},
        "headers": {name: [value] for name, value in headers.items()},
        "body": {"string": content},
    }


class _Broken(VCRHTTPResponse):  # type: ignore[misc]
    error: BaseException

    def read(self, *args: Any, **kwargs: Any) -> NoReturn:
        __tracebackhide__ = True
        raise self.error

    read1 = readinto = readline = readlines = read
    data = property(read)
