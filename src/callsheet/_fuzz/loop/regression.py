"""The test that makes a loop's bug happen again, with `simulate`."""

import inspect
from collections.abc import Mapping, Sequence

from callsheet._fuzz.loop.orders import TRIES, has_too_many_orders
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
from callsheet._simulator.parts import Call, Picker, Slow, Truncated, spelling_of
from callsheet._simulator.script import Move, Script, TurnFor, calls_in, is_endless, parts_of, script_of

_Values = tuple[object, ...]
"""What one argument is in each order."""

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
        body = _in_each_order(found, body)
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


def _in_each_order(found: Found[Scenario, LoopRun], body: list[str]) -> list[str]:
    """A variable stands for each `job` or `skip` that differs between the orders."""
    scenario = found.example
    columns = [_varying_arguments(entry) for entry in zip(*scenario.orders, strict=True)]
    names = _names_of_variables(columns)
    turns = [
        _source_of(picker, {argument: names[argument, values] for argument, values in varying.items()})
        for picker, varying in zip(scenario.pickers, columns, strict=True)
    ]
    rows = list(zip(*(values for _, values in names), strict=True))
    values = rows if len(names) > 1 else [value for (value,) in rows]

    lines = ["# Requests race, and luck may decide which is which. So this tries each order, again and again."]
    if has_too_many_orders(scenario.pickers, found.run):
        lines.append("# There are too many orders to try them all, so it may pass by luck.")
    lines.append(f"for {', '.join(names.values())} in {values} * {TRIES}:")
    return lines + _indented(_assignment_of(turns) + body)


def _varying_arguments(entry: Sequence[Picker]) -> dict[str, _Values]:
    """`entry` is one entry of the script, as each order has it."""
    arguments = {"job": tuple(picker.job for picker in entry), "skip": tuple(picker.skip for picker in entry)}
    return {argument: values for argument, values in arguments.items() if len(set(values)) > 1}


def _names_of_variables(columns: list[dict[str, _Values]]) -> dict[tuple[str, _Values], str]:
    variables = list(dict.fromkeys(variable for varying in columns for variable in varying.items()))
    if len(variables) == 1:
        return {(argument, values): argument for argument, values in variables}
    return {(argument, values): f"{argument}_{number}" for number, (argument, values) in enumerate(variables, 1)}


def _assignment_of(turns: list[str]) -> list[str]:
    on_one_line = ", ".join(turns)
    if len(on_one_line) <= _WIDEST_SCRIPT:
        return [f"script = [{on_one_line}]"]
    return ["script = [", *(f"    {turn}," for turn in turns), "]"]


def _source_of(turn: object, variables: Mapping[str, str] | None = None) -> str:
    if isinstance(turn, list):
        return f"[{', '.join(map(_source_of, turn))}]"
    if isinstance(turn, TurnFor):
        return f"TurnFor({spelling_of(turn, variables)}, turn={_source_of(turn.turn)})"
    if isinstance(turn, Slow):
        return f"Slow({spelling_of(turn, variables)})"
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
