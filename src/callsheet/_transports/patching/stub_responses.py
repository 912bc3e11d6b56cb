"""What one of vcrpy's stubs gives back to its client in place of a server's response."""

from collections.abc import Iterator
from typing import Any, NoReturn

from vcr.stubs import VCRHTTPResponse

from callsheet._exchange import Reply
from callsheet._relay.playhead import Playhead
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


def followed_response_for(playhead: Playhead, url: str) -> Any:
    """A simulated stream, which notes how far it is read."""
    response = _Followed(_for_vcrpy(playhead.whole, dict(playhead.whole.headers), reply_content(playhead.whole)), url)
    response.playhead = playhead
    return response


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


def _noting_position(name: str) -> Any:
    def read(response: "_Followed", *args: Any, **kwargs: Any) -> Any:
        result = getattr(VCRHTTPResponse, name)(response, *args, **kwargs)
        response.playhead.reach(response.tell())
        return result

    return read


class _Followed(VCRHTTPResponse):  # type: ignore[misc]
    """As on a live connection, a read that takes whatever has come gets one piece, and not the whole body."""

    playhead: Playhead

    read = _noting_position("read")
    readinto = _noting_position("readinto")
    readline = _noting_position("readline")
    readlines = _noting_position("readlines")

    def read1(self, amt: int | None = None, decode_content: object = None) -> bytes:
        available = self.playhead.left_in_piece(self.tell())
        piece: bytes = self.read(available if amt is None or amt < 0 else min(amt, available))
        return piece

    def stream(self, amt: int | None = None, decode_content: object = None) -> Iterator[bytes]:
        while piece := self.read1(amt):
            yield piece

    @property
    def data(self) -> Any:
        self.playhead.finish()
        return super().data


class _Broken(VCRHTTPResponse):  # type: ignore[misc]
    error: BaseException

    def read(self, *args: Any, **kwargs: Any) -> NoReturn:
        __tracebackhide__ = True
        raise self.error

    read1 = readinto = readline = readlines = read
    data = property(read)
