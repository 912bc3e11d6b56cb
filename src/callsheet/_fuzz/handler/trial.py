"""What it means for a handler to survive one set of arguments."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any, Self

from callsheet._fuzz.handler.outputs import flaw_in
from callsheet._fuzz.handler.unwrapping import function_beneath
from callsheet._fuzz.snippets import class_name, headline
from callsheet._fuzz.trials import Bug, BugKind, RunCode, Trial, guard_bug, invariant_bug, is_discarded
from callsheet._guard.frames import origin
from callsheet._guard.runner import Outcome, Overran, Raised, Refused, Returned
from callsheet._json import JsonObject, clone
from callsheet._schema.tools import ToolSpec, read_tool
from callsheet._tracebacks import hops_of

Invariant = Callable[[JsonObject, Any], object]

_TIMEOUT_ADVICE = "bound the work that these arguments ask for, or raise timeout=."
_UNSENDABLE = "returned a result that can't be sent as a tool output"


@dataclass
class HandlerRun:
    """How each piece of the user's code ended. A piece that did not run has None."""

    handler: Outcome
    encode: Outcome | None = None
    invariant: Outcome | None = None


@dataclass(frozen=True, kw_only=True)
class FuzzedHandler:
    """A handler, and what the user expects of it."""

    spec: ToolSpec
    handler: Callable[..., Any]
    function: FunctionType | None
    """The user's own function, beneath any wrapper, partial or framework's object."""
    raises: tuple[type[BaseException], ...]
    invariant: Invariant | None
    encode: Callable[[Any], object] | None

    @classmethod
    def of(
        cls,
        tool: object,
        handler: Callable[..., Any] | None,
        *,
        raises: tuple[type[BaseException], ...],
        invariant: Invariant | None,
        encode: Callable[[Any], object] | None,
    ) -> Self:
        __tracebackhide__ = True
        spec = read_tool(tool)
        if handler is None:
            raise TypeError(f"The tool {spec.name!r} carries no function, so pass its handler too.")
        function = function_beneath(handler)
        return cls(spec=spec, handler=handler, function=function, raises=raises, invariant=invariant, encode=encode)

    def check_was_entered(self) -> None:
        """For the end of a search that found no bug. Raises `FuzzFailure` if the function was never called."""

    def __post_init__(self) -> None:
        __tracebackhide__ = True
        _check_callable("handler", self.handler)
        if self.invariant is not None:
            _check_callable("invariant", self.invariant)
        if self.encode is not None:
            _check_callable("encode", self.encode)

    async def run_trial(self, arguments: JsonObject, run_code: RunCode) -> Trial[JsonObject, HandlerRun]:
        __tracebackhide__ = True
        # The handler gets a copy, so that it can't change the example by changing its arguments.
        outcome = await run_code(lambda: self.handler(**clone(arguments)))
        run = HandlerRun(outcome)
        match outcome:
            case Overran() | Refused():
                bug: Bug | None = guard_bug(outcome, _TIMEOUT_ADVICE)
            case Raised() if is_discarded(outcome):
                bug = None
            case Raised(error):
                bug = self._crash_bug(arguments, error)
            case Returned(result):
                bug = await self._check_result(arguments, result, run, run_code)
        return Trial(arguments, run, bug)

    async def _check_result(self, arguments: JsonObject, result: Any, run: HandlerRun, run_code: RunCode) -> Bug | None:
        """Runs `encode` and then `invariant`, and notes in `run` how they ended."""
        __tracebackhide__ = True
        encode = self.encode
        if encode is None:
            bug = _output_bug(result)
        else:
            run.encode = await run_code(lambda: encode(result))
            if is_discarded(run.encode):
                return None
            bug = _encode_bug(run.encode)

        invariant = self.invariant
        if bug is not None or invariant is None:
            return bug
        run.invariant = await run_code(lambda: invariant(clone(arguments), result))
        return invariant_bug(run.invariant, _TIMEOUT_ADVICE)

    def _crash_bug(self, arguments: JsonObject, error: BaseException) -> Bug | None:
        if isinstance(error, TypeError) and self._is_signature_mismatch(arguments, error):
            summary = f"has a signature that can't take the schema's arguments: {error}"
            advice = "make the handler's parameters match the schema's properties; optional ones need a default."
            return Bug(BugKind.SIGNATURE, summary, advice, error)
        if isinstance(error, self.raises):
            return None
        advice = (
            "handle these arguments, or rule them out in the schema. "
            f"If your loop reports this error to the model, pass raises={class_name(type(error))}."
        )
        return Bug(BugKind.CRASH, f"raised {headline(error)}", advice, error, identity=origin(error))

    def _is_signature_mismatch(self, arguments: JsonObject, error: TypeError) -> bool:
        """Asked only after a failed call, since a decorator may supply parameters that the signature shows."""
        function = inspect.unwrap(getattr(self.handler, "func", self.handler))  # A `partial` has `func`.
        code = getattr(function, "__code__", None)
        if code is None:
            code = getattr(type(function).__call__, "__code__", None)
        was_entered = any(hop.frame.f_code is code for hop in hops_of(error))
        if was_entered:
            return False
        try:
            inspect.signature(self.handler).bind(**arguments)
        except TypeError:
            return True
        except ValueError:  # Some built-in functions have no signature.
            return False
        return False


def _check_callable(name: str, function: object) -> None:
    __tracebackhide__ = True
    if not callable(function):
        raise TypeError(f"{name} must be callable, not of type {type(function).__name__}")


def _output_bug(result: object) -> Bug | None:
    flaw = flaw_in(result)
    if flaw is None:
        return None
    summary = f"{_UNSENDABLE}: {flaw.what}"
    if flaw.where:
        summary += f" at result{flaw.where}"
    advice = "return a string, a JSON value, a Pydantic model or a dataclass, or pass your serialiser as encode=."
    return Bug(BugKind.OUTPUT, summary, advice, identity=flaw.what)


def _encode_bug(outcome: Outcome) -> Bug | None:
    match outcome:
        case Overran() | Refused():
            return guard_bug(outcome, _TIMEOUT_ADVICE)
        case Raised(error):
            summary = f"{_UNSENDABLE}: encode raised {headline(error)}"
            return Bug(BugKind.OUTPUT, summary, "return what encode can serialise.", error, identity=origin(error))
        case Returned():
            return None
