"""One client's request, as ASGI gives it, and the words in which it is refused."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any

from callsheet._json import JsonObject, encoded
from callsheet._wire.api_errors import ApiError

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]

LARGEST_REQUEST = 64 * 2**20
TOO_LARGE = f"is past the limit of {LARGEST_REQUEST // 2**20} MiB"

_OF_ONE_HOP = frozenset(
    {"connection", "content-encoding", "content-length", "expect", "host", "keep-alive", "proxy-authorization"}
    | {"proxy-connection", "te", "trailer", "transfer-encoding", "upgrade", "accept-encoding"}
)


def passed_on(headers: Mapping[str, str]) -> dict[str, str]:
    """Those that mean something beyond the connection on which they came."""
    return {
        name: value
        for name, value in headers.items()
        if name.lower() not in _OF_ONE_HOP and not name.lower().startswith("sec-websocket-")
    }


def refusal_body(reason: object) -> JsonObject:
    return ApiError(f"callsheet: {reason}", param=None, code="callsheet").body()


@dataclass
class Peer:
    scope: Scope
    receive: Callable[[], Awaitable[Message]]
    send: Callable[[Message], Awaitable[None]]
    drop_connection: Callable[[Scope], None]

    @property
    def headers(self) -> dict[str, str]:
        return {name.decode("latin-1"): value.decode("latin-1") for name, value in self.scope["headers"]}

    @property
    def _kind_of_reply(self) -> str:
        return "http.response" if self.scope["type"] == "http" else "websocket.http.response"

    async def send_head(self, status: int, headers: Mapping[str, str], *, length: int | None = None) -> None:
        fields = passed_on(headers)
        if length is not None:
            fields["content-length"] = str(length)
        raw_fields = [(name.encode(), value.encode(errors="replace")) for name, value in fields.items()]
        await self.send({"type": f"{self._kind_of_reply}.start", "status": status, "headers": raw_fields})

    async def send_body(self, content: bytes, *, is_last: bool) -> None:
        await self.send({"type": f"{self._kind_of_reply}.body", "body": content, "more_body": not is_last})

    async def send_whole(self, status: int, headers: Mapping[str, str], content: bytes) -> None:
        await self.send_head(status, headers, length=len(content))
        await self.send_body(content, is_last=True)

    async def refuse(self, status: int, reason: object) -> None:
        """With an answer that no SDK retries."""
        headers = {"content-type": "application/json", "x-should-retry": "false"}
        await self.send_whole(status, headers, encoded(refusal_body(reason)))

    async def cut(self) -> None:
        self.drop_connection(self.scope)
        await self.until_gone()

    async def until_gone(self) -> None:
        while not (await self.receive())["type"].endswith(".disconnect"):
            pass


async def first_of(*jobs: Coroutine[Any, Any, None]) -> None:
    """Runs them together until one ends. The others are cancelled."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    for task in tasks:
        if not task.cancelled():
            task.result()
