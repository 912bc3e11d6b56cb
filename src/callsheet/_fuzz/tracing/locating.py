"""Which of the functions that ran in a probe is each tool's.

The choices, best first:

1. A function of the tool's name that got the call's values, or whose result reached the call's output.
2. The outermost function that got the call's values, and is no dispatcher. Its parameters are named as the arguments
   are, or else it runs for this tool alone and adds something of its own to an output.
3. For a call with no values of its own, the one function that added something to its output.
4. A function of the tool's name.
5. The innermost function that got the whole call and adds to its output, if it is plainly this tool's alone.

One that gets the whole call is never chosen if it may remember the call by its id, as that makes a second run harmless.

The choice may be only the last step of a handler, as `bank.refund` is of `handle_refund`. So the outermost of its
callers that is named after the tool, or after its arguments, takes its place.
"""

import dis
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from types import CodeType
from typing import NamedTuple

from callsheet._fuzz.tracing.lookout import Invocation, name_key
from callsheet._json import escaped
from callsheet._watching.stand_in_code import parameters_of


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
    modules: set[str]
    """Where its code lies, which may be in an installed package."""
    others: list[Invocation]
    """More that is worth watching: what the function handed to another thread or, failing it, a dispatcher."""


def locate(call: ProbeCall, calls: Sequence[ProbeCall], invocations: Sequence[Invocation]) -> Located:
    """`calls` are all those of the probe."""
    evidence = _Evidence(call, calls, invocations)
    chosen = evidence.by_name() or evidence.by_values() or evidence.by_result() or evidence.by_name_alone()
    chosen = chosen or evidence.by_whole_call()
    receivers = [each for each in evidence.receivers if each.is_users and not each.runs_the_loop]
    if chosen is None:
        return Located(None, set(), receivers[:1])
    function = evidence.whole_of(chosen)
    meanwhile = [each for each in receivers if function.began < each.began < function.ended]
    handed_on = [each for each in meanwhile if function not in _callers_of(each)]
    return Located(function, {function.module, chosen.module}, handed_on)


def is_named_after(tool: str, code: CodeType) -> bool:
    return name_key(tool) in name_key(code.co_name)


class _Evidence:
    def __init__(self, call: ProbeCall, calls: Sequence[ProbeCall], invocations: Sequence[Invocation]) -> None:
        self._call = call
        self._other_calls = [other for other in calls if other.tool != call.tool]
        self._other_marks = {mark for other in self._other_calls for mark in other.marks}
        self._invocations = invocations
        self._name = name_key(call.tool)
        receivers = [each for each in invocations if self._got_the_values(each)]
        self._around_the_users = {caller for each in receivers if each.is_users for caller in _callers_of(each)}
        self.receivers = [each for each in receivers if not self._is_a_frameworks(each)]
        namesakes = [each for each in invocations if name_key(each.code.co_name) == self._name]
        self._namesakes = [each for each in namesakes if not (self._is_a_frameworks(each) or self._keeps_the_id(each))]

    def by_name(self) -> Invocation | None:
        """The innermost, since that one may show which installed package is the user's own."""
        proven = [each for each in self._namesakes if each in self.receivers]
        if not proven:
            proven = [each for each in self._likely_namesakes() if _shows_in(self._call.output, each.returned)]
        return max(proven, key=lambda each: (each.is_users, each.began), default=None)

    def by_values(self) -> Invocation | None:
        named_alike = [each for each in self.receivers if self._is_named_as_the_arguments(each)]
        adding = [each for each in self.receivers if self._adds_to_the_output(each)]
        dedicated = [each for each in self.receivers if each.is_users and self._serves_this_tool_alone(each)]
        for candidates in (
            [each for each in named_alike if each in adding and each.is_users],
            [each for each in dedicated if each in adding],
            [each for each in dedicated if each in named_alike or self._is_named_after_the_tool(each)],
            [each for each in named_alike if each in adding],
            [each for each in dedicated if self._adds_to_another_output(each)],
        ):
            if candidates:
                return candidates[0]
        return None

    def by_result(self) -> Invocation | None:
        """Beside other calls, an output such as "ok" could be any function's."""
        if self._call.marks or self._other_calls:
            return None
        # A dispatcher has also run for the calls on the way here, and there it shows nothing of this one.
        dispatchers = {id(each.code) for each in self._invocations if self._dispatches(each)}
        for each in self._invocations:
            if (
                each.is_users
                and self._adds_to_the_output(each)
                and not (each.runs_the_loop or id(each.code) in dispatchers)
            ):
                return each
        return None

    def by_name_alone(self) -> Invocation | None:
        return next((each for each in reversed(self._likely_namesakes()) if not each.runs_the_loop), None)

    def by_whole_call(self) -> Invocation | None:
        """A dispatcher gets that too, but it also gets the calls of other tools."""
        others_were_served = any(other.output for other in self._other_calls)
        others_ids = {other.call_id.casefold() for other in self._other_calls}
        shared = {id(each.code) for each in self._invocations if not others_ids.isdisjoint(each.given)}
        candidates = [
            each
            for each in self._invocations
            if each.is_users and not each.runs_the_loop and id(each.code) not in shared
            if self._got_the_whole_call(each) and self._adds_to_the_output(each)
            if others_were_served or self._is_named_after_the_tool(each)
        ]
        if not candidates or any(map(self._keeps_the_id, candidates)):
            return None
        return candidates[-1]

    def whole_of(self, chosen: Invocation) -> Invocation:
        whole = chosen
        for caller in _callers_of(chosen):
            is_named = self._is_named_after_the_tool(caller) or self._is_named_as_the_arguments(caller)
            has_the_values = caller in self.receivers or not (self._call.marks or caller.runs_the_loop)
            if caller.is_users and is_named and has_the_values and self._serves_this_tool_alone(caller):
                whole = caller
        return whole

    def _is_a_frameworks(self, invocation: Invocation) -> bool:
        """A framework has functions such as `run` and `invoke(input)`, which any tool's names may happen to match."""
        if invocation.is_users:
            return False
        passes_it_on = invocation in self._around_the_users and not self._is_named_as_the_arguments(invocation)
        return passes_it_on or self._dispatches(invocation)

    def _likely_namesakes(self) -> list[Invocation]:
        """Where the call has values to show, an installed function that did not get them has the name by chance."""
        return [each for each in self._namesakes if each.is_users or not self._call.marks]

    def _is_named_after_the_tool(self, invocation: Invocation) -> bool:
        return is_named_after(self._call.tool, invocation.code)

    def _got_the_values(self, invocation: Invocation) -> bool:
        if self._call.marks.isdisjoint(invocation.given):
            return False
        # A framework's context object may hold every call.
        return self._other_marks.isdisjoint(invocation.given) or self._is_named_as_the_arguments(invocation)

    def _is_named_as_the_arguments(self, invocation: Invocation) -> bool:
        return bool(self._call.argument_names) and self._call.argument_names <= set(parameters_of(invocation.code))

    def _adds_to_the_output(self, invocation: Invocation) -> bool:
        return _adds_to(self._call, invocation)

    def _adds_to_another_output(self, invocation: Invocation) -> bool:
        """The very bug may be that results go astray."""
        return any(_adds_to(other, invocation) for other in self._other_calls)

    def _got_the_whole_call(self, invocation: Invocation) -> bool:
        has_its_labels = {self._call.tool.casefold(), self._call.call_id.casefold()} <= invocation.given
        return has_its_labels and not self._is_named_as_the_arguments(invocation)

    def _keeps_the_id(self, invocation: Invocation) -> bool:
        """Whether it takes the id out of the whole call for more than to label its output, or has that done."""
        if not self._got_the_whole_call(invocation):
            return False
        inner = [each for each in self._invocations if invocation in _callers_of(each)]
        readers = [invocation, *filter(self._got_the_whole_call, inner)]
        labels_its_output = self._call.call_id.casefold() in invocation.returned
        return sum(_reads_of_an_id(each.code) for each in readers) > int(labels_its_output)

    def _dispatches(self, invocation: Invocation) -> bool:
        """As a rule, a handler is not told its tool's name, and never sees the call's id."""
        if self._call.tool.casefold() in invocation.given:
            return True
        return self._call.call_id.casefold() in invocation.given | invocation.returned

    def _serves_this_tool_alone(self, invocation: Invocation) -> bool:
        same_code = [each for each in self._invocations if each.code is invocation.code]
        serves_others = any(not self._other_marks.isdisjoint(each.given) for each in same_code)
        return not serves_others and not self._dispatches(invocation)


def _adds_to(call: ProbeCall, invocation: Invocation) -> bool:
    return _shows_in(call.output, invocation.returned - invocation.given)


def _reads_of_an_id(code: CodeType) -> int:
    """Counts each `call.call_id`, `call["call_id"]` and the like. A key that labels an output is no read."""
    reads = 0
    for instruction, following in pairwise(dis.get_instructions(code)):
        if instruction.argval in ("call_id", "id"):
            reads += instruction.opname == "LOAD_ATTR" or following.opname.startswith(("BINARY", "PRECALL", "CALL"))
    return reads


def _shows_in(output: str, values: set[str]) -> bool:
    """The output may be JSON, in which quotes and other alphabets are escaped."""
    return any(value in output or escaped(value) in output for value in values if value)


def _callers_of(invocation: Invocation) -> Iterator[Invocation]:
    caller = invocation.caller
    while caller is not None:
        yield caller
        caller = caller.caller
