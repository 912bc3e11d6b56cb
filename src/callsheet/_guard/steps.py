"""The steps of a coroutine or a generator: how we wrap each, and when the code is between two of them."""

import dis
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

from callsheet._tracebacks import module_of, outwards, owner


class Stepped:
    """A coroutine or a generator that is traced while it runs, and not while other tasks do.

    It passes for the one that it wraps, so that whoever follows `cr_await` to where a task waits still gets there.
    """

    def __init__(self, inner: Any, run: Callable[..., Any]) -> None:
        self._inner = inner
        self._run = run

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._inner)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def __await__(self) -> Self:
        return self

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        __tracebackhide__ = True
        return self.send(None)

    def send(self, value: Any) -> Any:
        __tracebackhide__ = True
        return self._run(self._inner.send, value)

    def throw(self, *error: Any) -> Any:
        __tracebackhide__ = True
        return self._run(self._inner.throw, *error)

    def close(self) -> None:
        __tracebackhide__ = True
        self._run(self._inner.close)


def is_between_steps(frame: FrameType | None) -> bool:
    """Whether an error raised here would strand the user's coroutine, so that its `finally` blocks never run.

    That is so in our wrapper around it, and in a trace function that hears of its `yield`.
    """
    for caller in outwards(frame):
        if module_of(caller) == __name__:
            return True
        if owner(caller) in ("user", "library"):
            return caller is not frame and dis.opname[caller.f_code.co_code[caller.f_lasti]] == "YIELD_VALUE"
    return False
