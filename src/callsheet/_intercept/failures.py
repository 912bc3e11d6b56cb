"""Failed connections of the clients that vcrpy stubs. It notes none, and urllib's it raises in the wrong place."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.error import URLError

from vcr.stubs import VCRConnection

from callsheet._intercept.connections import Patch, optional_module
from callsheet._intercept.vcr_bridge import TIMED_OUT, Bridge, PlayedFailure, awaited


def failure_patches(bridge: Bridge) -> Iterator[Patch]:
    original = VCRConnection.getresponse

    def getresponse(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        try:
            with _noted():
                return original(*args, **kwargs)
        except OSError as error:
            # The stub connects only here, where urllib no longer expects it to.
            if not isinstance(error, TimeoutError) and sys._getframe(1).f_globals.get("__name__") == "urllib.request":
                raise URLError(error) from None
            raise

    yield VCRConnection, "getresponse", getresponse

    if aiohttp := optional_module("aiohttp"):
        from vcr.stubs.aiohttp_stubs import vcr_request

        stub = vcr_request(bridge, aiohttp.ClientSession._request)

        async def request(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            try:
                with _noted():
                    return await stub(*args, **kwargs)
            except PlayedFailure as error:
                raise aiohttp.ClientConnectionError(str(error)) from None

        yield aiohttp.ClientSession, "_request", request


@contextmanager
def _noted() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if (tap := awaited.get()) and tap.status is None and not tap.error:
            timed_out = isinstance(error, TimeoutError) or type(error).__name__.endswith("TimeoutError")
            tap.error, tap.error_text = TIMED_OUT if timed_out else "ConnectError", str(error)
        raise
