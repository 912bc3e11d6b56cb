"""The functions that ran in one probe, with what each was given and gave back."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from types import CodeType, FrameType
from typing import Any

from callsheet._fuzz.tracing.frames import has_just_begun, variables_of
from callsheet._fuzz.tracing.hooks import OnEvent, tracing_every_thread
from callsheet._fuzz.tracing.watcher import received_values
from callsheet._tracebacks import module_of, outwards, owner, package_of
from callsheet._watching.arguments import RECEIVERS, holds_arguments
from callsheet._watching.stand_in_code import can_stand_in_for, parameters_of
from callsheet._watching.stand_ins import original

_NEVER_HANDLERS = ("openai", "httpx", "httpx2", "pydantic", "anyio", "_pytest", "hypothesis")
# A tight loop must not slow a probe into a timeout.
_MOST_OF_ONE = 300
"""The times that one function is noted as it begins or goes on."""
_MOST_EVENTS = 150_000
"""Since the SDK last ran. An event takes about 1 µs."""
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
    """Whether its function calls the SDK."""


@dataclass
class _Seen:
    code: CodeType
    """Holding it keeps its id from being used again."""
    is_the_sdks: bool
    wanted: int = 0
    """How many more times it is worth noting."""


def name_key(name: str) -> str:
    """The same for `lookup_order`, `_lookup_order`, `lookup-order` and `lookupOrder`."""
    return re.sub(r"[\W_]", "", name).casefold()


class Lookout:
    """It notes the user's functions, and those of installed packages that look like a tool's by their names."""

    def __init__(
        self,
        tool_names: Collection[str],
        argument_names: Collection[frozenset[str]],
        declared_names: Collection[frozenset[str]],
    ) -> None:
        """Each tool has the names of the arguments in its call, and those that its schema declares."""
        self._declared_names = declared_names
        self.invocations: list[Invocation] = []
        self.gave_up = False
        """Whether some code went on for so long that the rest of the probe was not traced."""
        self._tool_names = set(map(name_key, tool_names))
        self._argument_names = [names for names in argument_names if names]
        self._seen: dict[int, _Seen] = {}
        # Frames are keyed by `id()`. Holding one would keep its variables alive, and so a file open or a lock held.
        self._latest: dict[int, Invocation] = {}
        self._running: dict[int, Invocation] = {}
        self._clock = count(1)
        self._events = 0
        self._stop_tracing: Callable[[], None] = lambda: None

    @contextmanager
    def looking(self) -> Iterator[None]:
        with tracing_every_thread(self._on_call) as self._stop_tracing:
            yield
        # The SDK's callers were marked only at the first sight of each of its functions.
        loops = {id(each.code) for each in self.invocations if each.runs_the_loop}
        for invocation in self.invocations:
            invocation.runs_the_loop = id(invocation.code) in loops

    def _on_call(self, frame: FrameType) -> OnEvent | None:
        seen = self._seen.get(id(frame.f_code)) or self._first_sight(frame)
        if seen.is_the_sdks:
            self._events = 0
        self._count_event()
        if seen.wanted <= 0:
            return None
        seen.wanted -= 1
        if has_just_begun(frame):
            self._latest[id(frame)] = self._note(frame)
        invocation = self._latest.get(id(frame))
        if invocation is None or invocation.code is not original(frame.f_code):
            return None  # It began before the probe did.
        self._running[id(frame)] = invocation

        def on_event(frame: FrameType, event: str, value: Any) -> None:
            self._count_event()
            if event == "return":  # Or `yield`, or `await`.
                self._running.pop(id(frame), None)
                invocation.returned |= received_values([{"result": value}])  # In a field, its keys count too.
                invocation.ended = next(self._clock)

        return on_event

    def _count_event(self) -> None:
        self._events += 1
        if self._events > _MOST_EVENTS:
            self.gave_up = True
            self._stop_tracing()

    def _first_sight(self, frame: FrameType) -> _Seen:
        seen = self._seen[id(frame.f_code)] = _Seen(frame.f_code, is_the_sdks=module_of(frame).startswith("openai."))
        if self._may_be_a_handler(frame):
            seen.wanted = _MOST_OF_ONE
        if seen.is_the_sdks:
            for caller in self._callers_of(frame):
                caller.runs_the_loop = True
        return seen

    def _may_be_a_handler(self, frame: FrameType) -> bool:
        code = frame.f_code
        is_special_method = code.co_name.endswith("__") and code.co_name != "__call__"
        if is_special_method or not can_stand_in_for(code):
            return False
        whose = owner(frame)
        if whose != "library":
            return whose == "user"
        if package_of(frame) in _NEVER_HANDLERS:
            return False
        if name_key(code.co_name) in self._tool_names:
            return True
        return any(names.issubset(parameters_of(code)) for names in self._argument_names)

    def _callers_of(self, frame: FrameType) -> Iterator[Invocation]:
        for each in outwards(frame.f_back):
            if invocation := self._running.get(id(each)):
                yield invocation

    def _note(self, frame: FrameType) -> Invocation:
        variables = variables_of(frame)
        values = [
            variables.get(name)
            for name in parameters_of(frame.f_code)
            if name not in RECEIVERS or holds_arguments(variables.get(name), self._declared_names)
        ]
        given = received_values(values)
        given |= {word for value in given for word in _WORD.findall(value[:10_000])}
        invocation = Invocation(
            code=original(frame.f_code),
            module=module_of(frame),
            is_users=owner(frame) == "user",
            caller=next(self._callers_of(frame), None),
            began=next(self._clock),
            given=given,
        )
        self.invocations.append(invocation)
        return invocation
