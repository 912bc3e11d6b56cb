"""Which of the functions that ran in a probe is each tool's.

The choices, best first:

1. A function of the tool's name that got the call's values, or whose result reached the call's output.
2. The outermost function that got the call's values, and is no dispatcher. Its parameters are named as the arguments
   are, or else it runs for this tool alone and adds something of its own to the output.
3. For a call with no values of its own, the one function that added something to its output.
4. A function of the tool's name.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from callsheet._fuzz.tracing.lookout import Invocation, name_key
from callsheet._fuzz.tracing.stand_in_code import parameters_of


@dataclass(frozen=True, eq=False)
class ProbeCall:
    tool: str
    call_id: str
    argument_names: frozenset[str]
    marks: frozenset[str]
    """Its values that no other call of the probe has, folded."""
    output: str
    """Folded. It is empty if the app sent none."""


class Located(NamedTuple):
    function: Invocation | None
    """The tool's own function, if it has one."""
    others: list[Invocation]
    """More that is worth watching: what the function handed to a thread or a task or, failing it, a dispatcher."""


def locate(call: ProbeCall, calls: Sequence[ProbeCall], invocations: Sequence[Invocation]) -> Located:
    """`calls` are all those of the probe."""
    evidence = _Evidence(call, calls, invocations)
    function = evidence.by_name() or evidence.by_values() or evidence.by_result() or evidence.by_name_alone()
    receivers = [each for each in evidence.receivers if each.is_users]
    if function is None:
        return Located(None, receivers[:1])
    handed_on = [each for each in receivers if function.began < each.began < function.ended]
    return Located(function, [each for each in handed_on if not _is_within(each, function)])


class _Evidence:
    def __init__(self, call: ProbeCall, calls: Sequence[ProbeCall], invocations: Sequence[Invocation]) -> None:
        self._call = call
        self._other_calls = [other for other in calls if other.tool != call.tool]
        self._other_marks = {mark for other in self._other_calls for mark in other.marks}
        self._invocations = invocations
        self._namesakes = [each for each in invocations if name_key(each.code.co_name) == name_key(call.tool)]
        self.receivers = [each for each in invocations if self._got_the_values(each)]

    def by_name(self) -> Invocation | None:
        """A wrapper may share the name, so this is the innermost."""
        proven = [each for each in self._namesakes if each in self.receivers or self._reached_the_output(each)]
        return max(proven, key=lambda each: (each.is_users, each in self.receivers, each.began), default=None)

    def by_values(self) -> Invocation | None:
        named_alike = [each for each in self.receivers if self._is_named_as_the_arguments(each)]
        adding = [each for each in self.receivers if self._adds_to_the_output(each)]
        dedicated = [each for each in self.receivers if each.is_users and self._serves_this_tool_alone(each)]
        for candidates in (
            [each for each in named_alike if each in adding and each.is_users],
            [each for each in dedicated if each in adding],
            [each for each in dedicated if each in named_alike],
            [each for each in named_alike if each in adding],
        ):
            if candidates:
                return candidates[0]
        return None

    def by_result(self) -> Invocation | None:
        """Beside other calls, an output such as "ok" could be any function's."""
        if self._call.marks or self._other_calls:
            return None
        for each in self._invocations:
            if each.is_users and self._adds_to_the_output(each) and not (each.runs_the_loop or self._dispatches(each)):
                return each
        return None

    def by_name_alone(self) -> Invocation | None:
        return next((each for each in reversed(self._namesakes) if each.is_users or not self._call.marks), None)

    def _got_the_values(self, invocation: Invocation) -> bool:
        if self._call.marks.isdisjoint(invocation.given):
            return False
        # A framework's context object may hold every call.
        return self._other_marks.isdisjoint(invocation.given) or self._is_named_as_the_arguments(invocation)

    def _is_named_as_the_arguments(self, invocation: Invocation) -> bool:
        return bool(self._call.argument_names) and self._call.argument_names <= set(parameters_of(invocation.code))

    def _reached_the_output(self, invocation: Invocation) -> bool:
        return any(value and value in self._call.output for value in invocation.returned)

    def _adds_to_the_output(self, invocation: Invocation) -> bool:
        added = invocation.returned - invocation.given
        return any(value and value in self._call.output for value in added)

    def _dispatches(self, invocation: Invocation) -> bool:
        return not invocation.given.isdisjoint({self._call.tool.casefold(), self._call.call_id.casefold()})

    def _serves_this_tool_alone(self, invocation: Invocation) -> bool:
        same_code = [each for each in self._invocations if each.code is invocation.code]
        serves_others = any(not self._other_marks.isdisjoint(each.given) for each in same_code)
        return not serves_others and not self._dispatches(invocation)


def _is_within(inner: Invocation, outer: Invocation) -> bool:
    caller = inner.caller
    while caller is not None and caller is not outer:
        caller = caller.caller
    return caller is outer
