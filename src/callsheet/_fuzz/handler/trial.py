"""What it means for a handler to survive one set of arguments, and the message when it does not."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from callsheet._errors import FuzzFailure
from callsheet._fuzz.handler.outputs import flaw_in, is_dataclass_instance, is_model
from callsheet._fuzz.plan import Call, Fault, Found
from callsheet._fuzz.snippets import class_name, headline, keywords, literal, name_of
from callsheet._guard.frames import origin
from callsheet._guard.runner import Outcome
from callsheet._json import JsonObject, clone
from callsheet._text import clip, plain
from callsheet._tracebacks import steps_of


@dataclass(frozen=True)
class _Replay:
    """How to make a fault happen again."""

    awaited: bool
    around: tuple[str, str] = ("", "")
    """The source before and after the call of the handler."""


@dataclass(frozen=True)
class HandlerTrial:
    tool: str
    handler: Callable[..., Any]
    raises: tuple[type[BaseException], ...]
    invariant: Callable[[JsonObject, Any], object] | None
    encode: Callable[[Any], object] | None
    in_async_test: bool

    async def __call__(self, arguments: JsonObject, call: Call) -> Fault | None:
        __tracebackhide__ = True
        # Each gets its own copy, so that a handler which changes its arguments can't change the example.
        outcome = await call(lambda: self.handler(**clone(arguments)))
        if outcome.error is not None:
            return self._crash(arguments, outcome.error, _Replay(outcome.awaited))
        return await self._unsendable(outcome, call) or await self._broken_invariant(arguments, outcome, call)

    def _crash(self, arguments: JsonObject, error: BaseException, replay: _Replay) -> Fault | None:
        if isinstance(error, TypeError) and (mismatch := self._signature_mismatch(arguments, error)):
            advice = "make the handler's parameters match the schema's properties; optional ones need a default."
            summary = f"has a signature that can't take the schema's arguments: {mismatch}"
            return Fault("signature", summary, advice, error, replay)
        if isinstance(error, self.raises):
            return None
        advice = (
            "handle these arguments, or rule them out in the schema. "
            f"If your loop reports this error to the model, pass raises={class_name(type(error))}."
        )
        return Fault(origin(error), f"raised {headline(error)}", advice, error, replay)

    def _signature_mismatch(self, arguments: JsonObject, error: TypeError) -> str | None:
        """Asked only after a failed call, since a decorator may supply parameters that the signature shows."""
        function = inspect.unwrap(getattr(self.handler, "func", self.handler))
        code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
        if any(step.frame.f_code is code for step in steps_of(error)):
            return None
        try:
            inspect.signature(self.handler).bind(**arguments)
        except TypeError:
            return str(error)
        except ValueError:
            pass
        return None

    async def _unsendable(self, outcome: Outcome, call: Call) -> Fault | None:
        __tracebackhide__ = True
        result, encode = outcome.value, self.encode
        if encode:
            encoded = await call(lambda: encode(result))
            if encoded.error is None:
                return None
            summary = f"returned a result that can't be sent as a tool output: encode raised {headline(encoded.error)}"
            replay = _Replay(outcome.awaited, self._wrapping(f"{name_of(encode, 'encode')}(", encoded))
            return Fault(origin(encoded.error), summary, "return what encode can serialise.", encoded.error, replay)
        flaw = flaw_in(result)
        if flaw is None:
            return None
        around = ("json.dumps(", ", allow_nan=False)")
        if is_model(result):
            around = ("(", ").model_dump_json()")
        elif is_dataclass_instance(result):
            around = ("json.dumps(dataclasses.asdict(", "), allow_nan=False)")
        where = f" at result{flaw.where}" if flaw.where else ""
        summary = f"returned a result that can't be sent as a tool output: {flaw.what}{where}"
        advice = "return a string, a JSON value, a Pydantic model or a dataclass, or pass your serialiser as encode=."
        return Fault(("output", flaw.what), summary, advice, None, _Replay(outcome.awaited, around))

    async def _broken_invariant(self, arguments: JsonObject, outcome: Outcome, call: Call) -> Fault | None:
        __tracebackhide__ = True
        invariant = self.invariant
        if invariant is None:
            return None
        verdict = await call(lambda: invariant(clone(arguments), outcome.value))
        before, after = self._wrapping(f"{name_of(invariant, 'invariant')}({literal(arguments)}, ", verdict)
        if verdict.error is not None:
            summary, replay = (
                f"broke the invariant: {headline(verdict.error)}",
                _Replay(outcome.awaited, (before, after)),
            )
            return Fault(("invariant", origin(verdict.error)), summary, "", verdict.error, replay)
        if verdict.value is None or verdict.value:
            return None
        replay = _Replay(outcome.awaited, (f"assert {before}", after))
        return Fault("invariant", "broke the invariant, which returned a false value", "", None, replay)

    def _wrapping(self, opening: str, outcome: Outcome) -> tuple[str, str]:
        before, after = self._awaiting(outcome.awaited)
        return f"{before}{opening}", f"){after}"

    def _awaiting(self, awaited: bool) -> tuple[str, str]:
        if not awaited:
            return "", ""
        return ("await ", "") if self.in_async_test else ("asyncio.run(", ")")

    def failure(self, found: Found[JsonObject]) -> FuzzFailure:
        fault, arguments = found.fault, found.example
        replay = fault.detail if isinstance(fault.detail, _Replay) else _Replay(fault.detail.awaited)
        before, after = self._awaiting(replay.awaited)
        call = f"{before}{name_of(self.handler, 'handler')}({keywords(arguments)}){after}"
        lines = [
            plain(f"{self.tool} {fault.summary}"),
            f"  Arguments: {clip(literal(arguments), 300)}",
        ]
        if not found.repeats:
            lines.append(
                "  They passed when run again: state leaks from one example to the next, or the code is flaky."
            )
        if fault.advice:
            lines.append(f"  Fix: {fault.advice}")
        lines += ["  Regression test:", f"    {call.join(replay.around)}"]
        return FuzzFailure("\n".join(lines), arguments)
