"""The test that makes a loop's bug happen again, with `simulate`."""

import inspect
from collections.abc import Sequence

from callsheet._fuzz.loop.arrivals import TRIES
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import FuzzedLoop, LoopRun
from callsheet._fuzz.snippets import awaiting, call_of, expression_for
from callsheet._fuzz.trials import Bug, BugKind, Found
from callsheet._guard.runner import Returned
from callsheet._python_source import literal
from callsheet._rules.catalogue import FAIL_IN_FUZZERS, ON_HANDLERS
from callsheet._simulator.director import Step
from callsheet._simulator.failures import Disconnect, Failed
from callsheet._simulator.fuzz_director import FuzzDirector
from callsheet._simulator.links import FromOutput, has_links
from callsheet._simulator.parts import Call, Slow, Truncated, spelling_of
from callsheet._simulator.script import Move, Script, TurnFor, calls_in, is_endless, parts_of, script_of

_WIDEST_SCRIPT = 90
"""A script that is wider gets a line for each turn."""
_USES_OF_MODULES = {"asyncio": "asyncio.run(", "contextlib": "contextlib.suppress("}


def script_as_played(director: FuzzDirector) -> Script:
    """The shortest script with which `simulate`, which knows nothing that we learnt, takes the same steps."""
    picking = [(step.picked_by,) for step in director.steps if step.picked_by]
    if turns_for := [step.turn_for for step in director.steps if step.turn_for]:
        return script_of([*picking, *turns_for])

    # Whether a step must be written depends on what follows it, so this works from the last step to the first.
    later: list[Move] = []
    for step in reversed(director.steps):
        if _goes_without_saying(step, later, director):
            continue
        if is_endless(step.move):
            later = [step.move]  # Whatever followed was only its repetition.
        else:
            later.insert(0, step.as_written)
    return script_of([*picking, *later])


def differs_from_the_default(step: Step, director: FuzzDirector) -> bool:
    """Once its script has run out, `simulate` plays its own defaults. A forced call may differ from ours."""
    return step.scripted or (director.knew_better and bool(calls_in(step.move)))


def _goes_without_saying(step: Step, later: list[Move], director: FuzzDirector) -> bool:
    if step.offer.is_aside:
        return True
    if step.scripted:
        return False
    if later:
        # A turn with calls waits out a request with no tools. Any other request would take that turn.
        return not step.offer.tools and bool(calls_in(later[0]))
    return not differs_from_the_default(step, director)


def regression_test(
    fuzzed: FuzzedLoop, found: Found[Scenario, LoopRun], script: Script, *, in_async_test: bool
) -> list[str]:
    """The lines of its source."""
    run = found.run
    is_said = fuzzed.is_a_conversation or bool(run.backstage.messages)
    # Every message of a conversation must run on one event loop.
    needs_a_coroutine = is_said and (fuzzed.starts_async or fuzzed.sends_async) and not in_async_test
    may_await = in_async_test or needs_a_coroutine
    steps = _messages_of(fuzzed, run) if is_said else [_call_of_app(fuzzed, run, may_await=may_await)]

    checks = []
    if found.bug.kind is BugKind.INVARIANT and run.invariant is not None:
        check = f"{expression_for(fuzzed.invariant, 'invariant')}(run.history, result)"
        if run.invariant.awaited:
            check = awaiting(check, in_async_test=may_await)
        checks.append(f"assert {check}" if isinstance(run.invariant, Returned) else check)
        steps[-1] = f"result = {steps[-1]}"
    simulation = f"simulate({_arguments_of_simulate(fuzzed, found)})"
    body = [f"with {simulation} as run:" if is_said or checks else f"with {simulation}:", *_indented(steps), *checks]
    if needs_a_coroutine:
        body = ["async def converse():", *_indented(body), "asyncio.run(converse())"]
    if found.example.orders:
        body = _in_each_order(found.example.orders, script, body)
    else:
        body = _assignment_of(list(map(_source_of, script))) + body

    lines = [f"import {module}" for module, use in _USES_OF_MODULES.items() if any(use in line for line in body)]
    imported = [*sorted(_classes_in(script)), "simulate"]
    lines += [f"from callsheet import {', '.join(imported)}", ""]
    lines.append("async def test_regression():" if in_async_test else "def test_regression():")
    return lines + _indented(body)


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _call_of_app(fuzzed: FuzzedLoop, run: LoopRun, *, may_await: bool) -> str:
    call = call_of(fuzzed.app, "app")
    is_async = run.app.awaited or inspect.iscoroutinefunction(fuzzed.app)
    return awaiting(call, in_async_test=may_await) if is_async else call


def _messages_of(fuzzed: FuzzedLoop, run: LoopRun) -> list[str]:
    say = "await run.asay" if fuzzed.sends_async else "run.say"
    if not fuzzed.is_a_conversation:
        return [f"{say}({expression_for(fuzzed.app, 'app')})"]
    start = call_of(fuzzed.app, "start")
    lines = [f"send = await {start}" if fuzzed.starts_async else f"send = {start}"]
    for message in run.backstage.messages:
        line = f"{say}(send, {literal(message.text)})"
        if fuzzed.raises and message.error and message is not run.backstage.messages[-1]:
            base = "Exception" if all(issubclass(kind, Exception) for kind in fuzzed.raises) else "BaseException"
            lines += [f"with contextlib.suppress({base}):  # It ends as raises= allows.", f"    {line}"]
        else:
            lines.append(line)
    return lines


def _handlers_to_name(fuzzed: FuzzedLoop, bug: Bug, run: LoopRun) -> dict[str, str]:
    """By their addresses, since a test may have no name for a method, a closure or a framework's tool."""
    calls = [call for step in run.director.steps for call in calls_in(parts_of(step.move))]
    if bug.identity not in ON_HANDLERS and not any(call.fault for call in calls):
        return {}
    definitions = fuzzed.handlers.definitions
    return {
        name: definitions[name].address for name in dict.fromkeys(call.name for call in calls) if name in definitions
    }


def _arguments_of_simulate(fuzzed: FuzzedLoop, found: Found[Scenario, LoopRun]) -> str:
    bug, run = found.bug, found.run
    arguments = ["script"]
    if handlers := _handlers_to_name(fuzzed, bug, run):
        arguments.append(f"handlers={handlers!r}")
    if fuzzed.allow:
        arguments.append(f"allow={fuzzed.allow!r}")
    # Outside a fuzzer, these rules are only advice.
    denied_already = [*fuzzed.deny, *(ON_HANDLERS if handlers else ())]
    deny = [*fuzzed.deny, *(rule for rule in FAIL_IN_FUZZERS if rule == bug.identity and rule not in denied_already)]
    if deny:
        arguments.append(f"deny={deny!r}")
    if fuzzed.discovery.serve:
        arguments.append("serve=True")
    if found.example.pause:
        arguments.append(f"pause={found.example.pause}")
    if fuzzed.answer is not None:
        arguments.append(f"answer={expression_for(fuzzed.answer, 'answer')}")
    return ", ".join(arguments)


def _in_each_order(orders: Sequence[tuple[int, ...]], script: Script, body: list[str]) -> list[str]:
    """Each entry of the script picks its request, and each order has a `skip` for every entry."""
    skips_by_entry = list(zip(*orders, strict=True))
    varying = [skips for skips in dict.fromkeys(skips_by_entry) if len(set(skips)) > 1]
    names = {skips: "skip" if len(varying) == 1 else f"skip_{number}" for number, skips in enumerate(varying, 1)}
    values = list(varying[0]) if len(varying) == 1 else list(zip(*varying, strict=True))
    turns = [_source_of(turn, skip=names.get(skips)) for turn, skips in zip(script, skips_by_entry, strict=True)]
    return [
        "# Equal requests race, and luck decides which comes first. So this tries each, again and again.",
        f"for {', '.join(names.values())} in {values} * {TRIES}:",
        *_indented(_assignment_of(turns) + body),
    ]


def _assignment_of(turns: list[str]) -> list[str]:
    on_one_line = ", ".join(turns)
    if len(on_one_line) <= _WIDEST_SCRIPT:
        return [f"script = [{on_one_line}]"]
    return ["script = [", *(f"    {turn}," for turn in turns), "]"]


def _source_of(turn: object, *, skip: str | None = None) -> str:
    if isinstance(turn, list):
        return f"[{', '.join(map(_source_of, turn))}]"
    if isinstance(turn, TurnFor):
        return f"TurnFor({spelling_of(turn, skip=skip)}, turn={_source_of(turn.turn)})"
    if isinstance(turn, Slow):
        return f"Slow({spelling_of(turn, skip=skip)})"
    if isinstance(turn, Call):
        # `literal` is `repr` with long repetitions shortened.
        return repr(turn).replace(repr(turn.arguments), literal(turn.arguments), 1)
    return literal(turn) if isinstance(turn, str) else repr(turn)


def _classes_in(piece: object) -> set[str]:
    """The names that the source of a script, a turn or a part needs to have imported."""
    if isinstance(piece, str | None):
        return set()
    if isinstance(piece, list):
        return {name for member in piece for name in _classes_in(member)}
    if isinstance(piece, TurnFor):
        return {TurnFor.__name__, *_classes_in(piece.turn)}
    if isinstance(piece, Truncated | Disconnect | Failed):
        return {type(piece).__name__, *_classes_in(piece.part)}
    if isinstance(piece, Call) and has_links(piece.arguments):
        return {Call.__name__, FromOutput.__name__}
    return {type(piece).__name__}
