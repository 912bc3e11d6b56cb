"""The loopback server that lasts the whole run, and the requests that reach it while no block is open."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import Context

import pytest

from callsheet._errors import CassetteMismatch
from callsheet._text import counted, listed

FIXTURE = "callsheet_base_url"


class SharedServer:
    def __init__(self) -> None:
        self.base_url: str | None = None
        self._strays: list[str] = []

    @contextmanager
    def running(self) -> Iterator[str]:
        __tracebackhide__ = True
        from callsheet._transports.server.listener import serving

        with ExitStack() as stack:
            # In an empty context it belongs to no block, and so answers for any.
            self.base_url = Context().run(stack.enter_context, serving(self._strays.append)).base_url
            yield self.base_url
        self._fail_for_strays()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        __tracebackhide__ = True
        try:
            yield
        except Exception as error:
            if message := self._take_strays():
                error.add_note(f"callsheet: {message}")
            raise
        self._fail_for_strays()

    def _fail_for_strays(self) -> None:
        __tracebackhide__ = True
        if message := self._take_strays():
            raise CassetteMismatch(message)

    def _take_strays(self) -> str | None:
        strays = [self._strays.pop(0) for _ in range(len(self._strays))]
        if not strays:
            return None
        return (
            f"{FIXTURE} refused {counted(len(strays), 'request')} that came while no block was open: "
            f"{listed(list(dict.fromkeys(strays)))}\n"
            "  Fix: mark the test with @pytest.mark.callsheet, or open `simulate` around the work. If the app asks "
            "the model after it has answered, wait for that before the test ends."
        )
