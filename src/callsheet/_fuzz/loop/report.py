"""The message of a loop's `FuzzFailure`, which ends in a test to paste."""

import ast
import inspect
import linecache
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from callsheet._blocks.block import Block
from callsheet._errors import LoopViolation
from callsheet._fuzz.hunt import EFFECT, TIMEOUT
from callsheet._fuzz.plan import Fault
from callsheet._fuzz.snippets import literal, name_of
from callsheet._report.findings import describe
from callsheet._report.transcript import transcript
from callsheet._simulator.director import Step
from callsheet._simulator.script import Call, Script, calls_in
from callsheet._text import plain

_LINE = 90


@dataclass(frozen=True)
class Test:
    script: Script
    app: Callable[[], Any]
    answer: object
    invariant: object
    allow: Iterable[str]
    deny: Iterable[str]
    awaited: bool
    in_async_test: bool


def message(fault: Fault, block: Block, steps: list[Step], test: Test, *, leaks: bool) -> str:
    history = block.printable().history
    if isinstance(fault.cause, LoopViolation):
        lines = [describe(fault.cause.findings, history)]
    else:
        lines = [plain(line) for line in f"the app {fault.summary}".split("\n")]
        advice = (
            "cap the loop's rounds and its handlers' work, or raise timeout=."
            if fault.kind == TIMEOUT
            else fault.advice
        )
        lines += [f"  Fix: {advice}"] if advice else []
        lines += ["", story] if (story := transcript(history, short=True)) else []
    lines += [line for hint in _hints(fault, steps, test) for line in ("", hint)]
    if leaks:
        lines[:0] = [
            "state leaks between examples: one script both failed and passed",
            "  Fix: have the function that you fuzz start afresh, with a new history and no cached answer.",
            "  A race between the app's threads can look the same.",
            "  The failure was:",
        ]
    if fault.kind not in ("silent", "no tools"):
        heading = (
            "As a test, in which the effect is not refused and really happens:"
            if fault.kind == EFFECT
            else "As a test:"
        )
        lines += ["", heading, *(f"    {line}".rstrip() for line in _source(test, fault))]
    return block.log.redactor.text("\n".join(lines))


def _hints(fault: Fault, steps: list[Step], test: Test) -> Iterator[str]:
    """Ways in which the app may be sound, and the fuzzer in need of telling."""
    if fault.kind == ("rule", "unanswered-call") and len(steps) > 1 and calls_in(steps[-1].move):
        yield f"If the app stopped at its own cap on rounds, pass max_rounds={len(steps) - 1}."
    elif not test.script and fault.cause and any(step.offer.conformed("") for step in steps):
        yield "The model's JSON answer was a plain default. If the app needs a particular one, give it with answer=."


def _source(test: Test, fault: Fault) -> Iterator[str]:
    parts = [part for turn in test.script for part in (turn if isinstance(turn, list) else [turn])]
    kinds = {type(each) for part in parts for each in (part, getattr(part, "part", ""))} - {str}
    call = _awaiting(test, test.awaited or inspect.iscoroutinefunction(test.app), _call(test.app))
    yield from ["import asyncio"] * call.startswith("asyncio.run(")
    yield f"from callsheet import {', '.join([*sorted(kind.__name__ for kind in kinds), 'simulate'])}"
    yield ""
    yield f"{'async ' if test.in_async_test else ''}def test_regression():"
    turns = [_spelling(turn) for turn in test.script]
    if len(", ".join(turns)) <= _LINE:
        yield f"    script = [{', '.join(turns)}]"
    else:
        yield from ["    script = [", *(f"        {turn}," for turn in turns), "    ]"]
    options = "".join(
        f", {name}={list(rules)!r}" for name, rules in (("allow", test.allow), ("deny", test.deny)) if rules
    )
    options += f", answer={_expression(test.answer, 'answer')}" if test.answer else ""
    if not (isinstance(fault.kind, tuple) and fault.kind[0] == "invariant"):
        yield from [f"    with simulate(script{options}):", f"        {call}"]
        return
    check = _awaiting(test, fault.detail.awaited, f"{_expression(test.invariant, 'invariant')}(run.history, result)")
    yield from [f"    with simulate(script{options}) as run:", f"        result = {call}"]
    yield f"    {'' if fault.cause else 'assert '}{check}"


def _spelling(turn: object) -> str:
    if isinstance(turn, list):
        return f"[{', '.join(map(_spelling, turn))}]"
    if isinstance(turn, Call):
        return repr(turn).replace(repr(turn.arguments), literal(turn.arguments), 1)
    return repr(turn)


def _awaiting(test: Test, awaited: bool, call: str) -> str:
    return call if not awaited else f"await {call}" if test.in_async_test else f"asyncio.run({call})"


def _call(app: Callable[[], Any]) -> str:
    source = _lambda(app)
    return plain(ast.unparse(source.body)) if source else f"{name_of(app, 'app')}()"


def _expression(function: object, otherwise: str) -> str:
    source = _lambda(function)
    return f"({plain(ast.unparse(source))})" if source else name_of(function, otherwise)


def _lambda(function: Any) -> ast.Lambda | None:
    """The source of a lambda that is alone on its line."""
    if not inspect.isfunction(function) or function.__name__ != "<lambda>":
        return None
    code = function.__code__
    try:
        module = ast.parse(_source_of(code.co_filename, function.__globals__))
    except SyntaxError:
        return None
    lambdas = [node for node in ast.walk(module) if isinstance(node, ast.Lambda)]
    found = [node for node in lambdas if node.lineno == code.co_firstlineno and len(node.args.args) == code.co_argcount]
    return found[0] if len(found) == 1 else None


def _source_of(file: str, module_globals: dict[str, Any]) -> str:
    """The text of a module, or nothing. `linecache` also knows notebooks' cells, and modules in archives."""
    linecache.checkcache(file)
    lines: list[str] = []
    while line := linecache.getline(file, len(lines) + 1, module_globals):
        lines.append(line)
    return "".join(lines)
