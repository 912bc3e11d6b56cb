"""The functions that ran in one probe, with what each was given and gave back."""

import inspect
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from types import CodeType, FrameType
from typing import Any

from callsheet._fuzz.tracing.hooks import OnEvent, tracing_every_thread
from callsheet._fuzz.tracing.stand_in_code import can_stand_in_for, parameters_of
from callsheet._fuzz.tracing.watcher import original, received_values
from callsheet._guard.frames import outwards
from callsheet._tracebacks import module_of, owner

_NEVER_HANDLERS = ("openai", "httpx", "httpx2", "pydantic", "anyio", "_pytest", "hypothesis")
_MOST_OF_ONE = 200
"""Invocations of one function. A helper in a tight loop would otherwise slow the probe into a timeout."""
_WORD = re.compile(r"\w+")


@dataclass(eq=False)
class Invocation:
    code: CodeType
    module: str
    is_users: bool
    """False for an installed package, which may still be the user's own."""
    caller: "Invocation | None"
    """The nearest one on the same stack."""
    began: int
    given: set[str]
    """The values of its parameters, folded, and the words in them."""
    returned: set[str] = field(default_factory=set)
    ended: int = 0
    runs_the_loop: bool = False


def name_key(name: str) -> str:
    """The same for `lookup_order`, `_lookup_order`, `lookup-order` and `lookupOrder`."""
    return re.sub(r"[\W_]", "", name).casefold()


class Lookout:
    """It notes the user's functions, and those of installed packages that look like a tool's by their names."""

    def __init__(self, tool_names: Collection[str], argument_names: Collection[frozenset[str]]) -> None:
        self.invocations: list[Invocation] = []
        self._tool_names = set(map(name_key, tool_names))
        self._argument_names = [names for names in argument_names if names]
        self._left: dict[int, int] = {}
        """For each code that has run, how many more invocations of it are wanted."""
        self._codes: list[CodeType] = []
        """Keeps the ids above from being used again."""
        self._by_frame: dict[FrameType, Invocation] = {}
        self._clock = count(1)

    @contextmanager
    def looking(self) -> Iterator[None]:
        try:
            with tracing_every_thread(self._on_call):
                yield
        finally:
            self._by_frame = {}

    def _on_call(self, frame: FrameType) -> OnEvent | None:
        code = frame.f_code
        left = self._left.get(id(code))
        if left is None:
            self._codes.append(code)
            left = self._left[id(code)] = _MOST_OF_ONE if self._may_be_a_handler(frame) else 0
            if module_of(frame).startswith("openai."):
                for caller in self._callers_of(frame):
                    caller.runs_the_loop = True
        if left == 0:
            return None
        invocation = self._by_frame.get(frame)  # A coroutine is called again after each `await`.
        if invocation is None:
            self._left[id(code)] = left - 1
            invocation = self._note(frame)

        def on_event(frame: FrameType, event: str, value: Any) -> None:
            if event == "return":
                invocation.returned = received_values([value])
                invocation.ended = next(self._clock)

        return on_event

    def _may_be_a_handler(self, frame: FrameType) -> bool:
        code = frame.f_code
        is_special_method = code.co_name.endswith("__") and code.co_name != "__call__"
        if is_special_method or not can_stand_in_for(code):
            return False
        whose = owner(frame)
        if whose != "library":
            return whose == "user" and not code.co_flags & inspect.CO_GENERATOR
        if module_of(frame).partition(".")[0] in _NEVER_HANDLERS:
            return False
        parameters = set(parameters_of(code))
        return name_key(code.co_name) in self._tool_names or any(names <= parameters for names in self._argument_names)

    def _callers_of(self, frame: FrameType) -> Iterator[Invocation]:
        by_frame = self._by_frame
        return (by_frame[each] for each in outwards(frame) if each in by_frame)

    def _note(self, frame: FrameType) -> Invocation:
        variables = frame.f_locals
        names = [name for name in parameters_of(frame.f_code) if name not in ("self", "cls")]
        given = received_values([variables.get(name) for name in names])
        given |= {word for value in given for word in _WORD.findall(value[:10_000])}
        invocation = Invocation(
            code=original(frame.f_code),
            module=module_of(frame),
            is_users=owner(frame) == "user",
            caller=next(self._callers_of(frame), None),
            began=next(self._clock),
            given=given,
        )
        self._by_frame[frame] = invocation
        self.invocations.append(invocation)
        return invocation
