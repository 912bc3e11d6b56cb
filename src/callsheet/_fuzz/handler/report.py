"""The `FuzzFailure` of a handler, whose message ends in a line to paste into a test."""

from callsheet._errors import FuzzFailure
from callsheet._fuzz.handler.outputs import LONE_SURROGATE, TOO_LONG, flaw_in, is_dataclass_instance, is_model
from callsheet._fuzz.handler.trial import FuzzedHandler, HandlerRun
from callsheet._fuzz.snippets import awaiting, expression_for, new_redactor
from callsheet._fuzz.trials import BugKind, Found
from callsheet._guard.runner import Returned
from callsheet._json import JsonObject
from callsheet._python_source import keywords, literal
from callsheet._text import clip, plain
from callsheet._wire.limits import MAX_TEXT


def failure(fuzzed: FuzzedHandler, found: Found[JsonObject, HandlerRun], *, in_async_test: bool) -> FuzzFailure:
    lines = [
        plain(f"{fuzzed.spec.name} {found.bug.summary}"),
        f"  Arguments: {clip(literal(found.example), 300)}",
    ]
    if not found.repeats:
        lines.append("  They passed when run again: state leaks from one example to the next, or the code is flaky.")
    if found.bug.advice:
        lines.append(f"  Fix: {found.bug.advice}")
    lines.append("  Regression test:")
    lines += [f"    {line}" for line in _regression_test(fuzzed, found, in_async_test)]
    return FuzzFailure(new_redactor().text("\n".join(lines)), found.example)


def _regression_test(fuzzed: FuzzedHandler, found: Found[JsonObject, HandlerRun], in_async_test: bool) -> list[str]:
    if fuzzed.regressions is None:
        call = f"{expression_for(fuzzed.handler, 'handler')}({keywords(found.example)})"
        return [_checked(call, fuzzed, found, in_async_test)]
    direct = found.run.call
    if direct is not None:
        return [*sorted(direct.imports), _checked(direct.source, fuzzed, found, in_async_test)]
    steered = fuzzed.regressions.steered_run(found.example, in_async_test=in_async_test)
    return [*sorted(steered.imports), steered.source]


def _checked(result: str, fuzzed: FuzzedHandler, found: Found[JsonObject, HandlerRun], in_async_test: bool) -> str:
    """The handler's call, inside whichever check it failed."""
    run = found.run
    if run.handler.awaited:
        result = awaiting(result, in_async_test=in_async_test)

    if found.bug.kind is BugKind.INVARIANT and run.invariant is not None:
        check = f"{expression_for(fuzzed.invariant, 'invariant')}({literal(found.example)}, {result})"
        if run.invariant.awaited:
            check = awaiting(check, in_async_test=in_async_test)
        if isinstance(run.invariant, Returned):
            return f"assert {check}"
        return check

    if found.bug.kind is BugKind.OUTPUT and run.encode is not None:
        check = f"{expression_for(fuzzed.encode, 'encode')}({result})"
        if run.encode.awaited:
            check = awaiting(check, in_async_test=in_async_test)
        return check

    if found.bug.kind is BugKind.OUTPUT and isinstance(run.handler, Returned):
        return _serialising(result, run.handler.value)
    return result


def _serialising(source: str, value: object) -> str:
    if is_model(value):
        return f"({source}).model_dump_json()"
    if is_dataclass_instance(value):
        source = f"dataclasses.asdict({source})"
    flaw = flaw_in(value)
    if flaw and flaw.what == LONE_SURROGATE:
        return f"json.dumps({source}, ensure_ascii=False).encode()"
    if flaw and flaw.what == TOO_LONG:
        text = source if isinstance(value, str) else f"json.dumps({source}, ensure_ascii=False)"
        return f"assert len({text}) <= {MAX_TEXT}"
    return f"json.dumps({source}, allow_nan=False)"
