"""What it means for a handler to survive one set of arguments."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any, Self

from callsheet._fuzz.handler.carried import Carried, UnboundContext, never_entered
from callsheet._fuzz.handler.deliveries import Converted
from callsheet._fuzz.handler.frameworks import carried_by
from callsheet._fuzz.handler.outputs import flaw_in
from callsheet._fuzz.handler.regression import Regressions, Snippet
from callsheet._fuzz.snippets import class_name, headline
from callsheet._fuzz.trials import Bug, BugKind, RunCode, Trial, guard_bug, invariant_bug, is_discarded
from callsheet._guard.frames import origin
from callsheet._guard.runner import Outcome, Overran, Raised, Refused, Returned
from callsheet._json import JsonObject, clone
from callsheet._schema.foreign_classes import is_a
from callsheet._schema.tools import ToolSpec, read_tool
from callsheet._schema.unwrapping import function_beneath
from callsheet._tracebacks import hops_of
from callsheet._watching.stand_ins import original

Invariant = Callable[[JsonObject, Any], object]

_TIMEOUT_ADVICE = "bound the work that these arguments ask for, or raise timeout=."
_UNSENDABLE = "returned a result that can't be sent as a tool output"


@dataclass
class HandlerRun:
    """How each piece of the user's code ended. A piece that did not run has None."""

    handler: Outcome
    """Where converting the arguments did not return, this is how that ended."""
    encode: Outcome | None = None
    invariant: Outcome | None = None
    was_entered: bool = True
    """False where the arguments were turned down, or broke their conversion."""
    call: Snippet | None = None
    """For a bug in a tool that carries its function: a call that shows it, if one can be written."""

    @property
    def was_discarded(self) -> bool:
        outcomes = (self.handler, self.encode, self.invariant)
        return any(outcome is not None and is_discarded(outcome) for outcome in outcomes)


@dataclass
class _Entries:
    """Whether the arguments of any trial got as far as the function."""

    any_entered: bool = False
    first_rejection: tuple[JsonObject, BaseException] | None = None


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
    carried: Carried | None = None
    """None where the user gave the handler, which then gets plain JSON values."""
    regressions: Regressions | None = None
    _entries: _Entries = field(default_factory=_Entries)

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
        carried = regressions = None
        if handler is None:
            carried = carried_by(tool)
            regressions = Regressions(tool, carried)
            spec, handler = carried.spec, carried.function
        else:
            spec = read_tool(tool)
        return cls(
            spec=spec,
            handler=handler,
            function=function_beneath(handler),
            raises=raises,
            invariant=invariant,
            encode=encode,
            carried=carried,
            regressions=regressions,
        )

    def __post_init__(self) -> None:
        __tracebackhide__ = True
        _check_callable("handler", self.handler)
        if self.invariant is not None:
            _check_callable("invariant", self.invariant)
        if self.encode is not None:
            _check_callable("encode", self.encode)

    def check_was_entered(self) -> None:
        """For the end of a search that found no bug. Raises `FuzzFailure` if the function was never called."""
        __tracebackhide__ = True
        if self._entries.any_entered or self._entries.first_rejection is None:
            return
        arguments, error = self._entries.first_rejection
        raise never_entered(self.spec.name, arguments, error)

    async def run_trial(self, arguments: JsonObject, run_code: RunCode) -> Trial[JsonObject, HandlerRun]:
        __tracebackhide__ = True
        if self.carried is None:
            trial = await self._run_plain(arguments, run_code)
        else:
            trial = await self._run_carried(self.carried, arguments, run_code)
        return replace(trial, was_discarded=trial.run.was_discarded)

    async def _run_plain(self, arguments: JsonObject, run_code: RunCode) -> Trial[JsonObject, HandlerRun]:
        __tracebackhide__ = True
        # The handler gets a copy, so that it can't change the example by changing its arguments.
        run = HandlerRun(await run_code(lambda: self.handler(**clone(arguments))))
        if not isinstance(run.handler, Returned):
            return Trial(arguments, run, self._ending_bug(run.handler, Converted((), arguments)))
        bug = None
        if self.encode is None:
            bug = _output_bug(run.handler.value)
        if bug is None:
            bug = await self._check_result(arguments, run.handler.value, run, run_code)
        return Trial(arguments, run, bug)

    async def _run_carried(
        self, carried: Carried, arguments: JsonObject, run_code: RunCode
    ) -> Trial[JsonObject, HandlerRun]:
        __tracebackhide__ = True
        delivery = carried.new_delivery()
        try:
            entry = await run_code(lambda: delivery.enter(clone(arguments)))
            if not isinstance(entry, Returned):
                bug = self._conversion_bug(carried, arguments, entry)
                return Trial(arguments, HandlerRun(entry, was_entered=False), bug)

            self._entries.any_entered = True
            outcome = await run_code(lambda: delivery.call(self.handler, entry.value))
            run = HandlerRun(replace(outcome, awaited=delivery.was_async))
            if not isinstance(outcome, Returned):
                bug = self._ending_bug(outcome, entry.value)
            else:
                sent = await run_code(lambda: delivery.leave(outcome.value))
                if self.encode is None:
                    bug = self._sending_bug(sent)
                    if bug is not None:
                        return Trial(arguments, run, bug)  # No direct call would show it.
                bug = await self._check_result(arguments, outcome.value, run, run_code)
        finally:
            await run_code(delivery.close)

        if bug is not None and bug.kind is not BugKind.EFFECT:
            run.call = await self._direct_call(carried, arguments, run_code)
        return Trial(arguments, run, bug)

    async def _direct_call(self, carried: Carried, arguments: JsonObject, run_code: RunCode) -> Snippet | None:
        """The arguments are converted afresh, since the function may have changed those that it got."""
        __tracebackhide__ = True
        regressions = self.regressions
        delivery = carried.new_delivery()
        entry = await run_code(lambda: delivery.enter(clone(arguments)))
        await run_code(delivery.close)
        if regressions is None or not isinstance(entry, Returned):
            return None
        spelled = await run_code(lambda: regressions.direct_call(arguments, entry.value))
        return spelled.value if isinstance(spelled, Returned) else None

    async def _check_result(self, arguments: JsonObject, result: Any, run: HandlerRun, run_code: RunCode) -> Bug | None:
        """Runs `encode` and then `invariant`, and notes in `run` how they ended."""
        __tracebackhide__ = True
        encode = self.encode
        if encode is not None:
            run.encode = await run_code(lambda: encode(result))
            if is_discarded(run.encode):
                return None
            bug = _encode_bug(run.encode)
            if bug is not None:
                return bug

        invariant = self.invariant
        if invariant is None:
            return None
        run.invariant = await run_code(lambda: invariant(clone(arguments), result))
        return invariant_bug(run.invariant, _TIMEOUT_ADVICE)

    def _conversion_bug(
        self, carried: Carried, arguments: JsonObject, outcome: Raised | Overran | Refused
    ) -> Bug | None:
        __tracebackhide__ = True
        if isinstance(outcome, Raised) and carried.is_rejection(outcome.error):
            bug = None
        else:
            bug = self._ending_bug(outcome, None)
        if bug is None and isinstance(outcome, Raised) and self._entries.first_rejection is None:
            self._entries.first_rejection = (arguments, outcome.error)
        return bug

    def _sending_bug(self, sent: Outcome) -> Bug | None:
        __tracebackhide__ = True
        if isinstance(sent, Returned):
            return _output_bug(sent.value)
        # A generator runs only now.
        if not isinstance(sent, Raised) or self._was_entered(sent.error):
            return self._ending_bug(sent, None)
        summary = f"{_UNSENDABLE}: serialising it raised {headline(sent.error)}"
        advice = "return a value of the tool's return type that can be serialised, or pass your serialiser as encode=."
        return Bug(BugKind.OUTPUT, summary, advice, sent.error, identity=origin(sent.error))

    def _ending_bug(self, outcome: Raised | Overran | Refused, given: Converted | None) -> Bug | None:
        """The bug of code that did not return. `given` has the arguments, if it was the handler that was called."""
        __tracebackhide__ = True
        if not isinstance(outcome, Raised):
            return guard_bug(outcome, _TIMEOUT_ADVICE)
        error = outcome.error
        if is_discarded(outcome):
            return None
        if isinstance(error, UnboundContext):
            raise TypeError(str(error)) from None
        if isinstance(error, TypeError) and given is not None and self._is_signature_mismatch(given, error):
            summary = f"has a signature that can't take the schema's arguments: {error}"
            advice = "make the handler's parameters match the schema's properties; optional ones need a default."
            return Bug(BugKind.SIGNATURE, summary, advice, error)
        if isinstance(error, self.raises):
            return None
        if self.carried is not None:
            if is_a(error, *self.carried.messages):
                return None
            self.carried.check_context(error)
        advice = (
            "handle these arguments, or rule them out in the schema. "
            f"If your loop reports this error to the model, pass raises={class_name(type(error))}."
        )
        return Bug(BugKind.CRASH, f"raised {headline(error)}", advice, error, identity=origin(error))

    def _was_entered(self, error: BaseException) -> bool:
        """Whether `error` came from inside the user's function."""
        if self.function is None:
            return False
        code = original(self.function.__code__)
        return any(original(hop.frame.f_code) is code for hop in hops_of(error))

    def _is_signature_mismatch(self, given: Converted, error: TypeError) -> bool:
        """Asked only after a failed call, since a decorator may supply parameters that the signature shows."""
        if self._was_entered(error):
            return False
        try:
            inspect.signature(self.handler).bind(*given.positional, **given.keywords)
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
