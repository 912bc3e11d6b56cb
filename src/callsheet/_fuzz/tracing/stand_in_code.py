"""Code that takes the place of a function's own, and hands each run to us.

For `async def pay(order, *, note)`, which closes over `bank`, it is the inner function of:

    def enclosing(bank):
        async def stand_in(order, *, note):
            return await RUN(lambda: (bank,), (order,), {"note": note})

The signature, the free variables, the docstring and the `async` are the same, since frameworks inspect them.
"""

import inspect
import linecache
from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any

from callsheet._tracebacks import OUR_MADE_UP_FILE

RunReal = Callable[[FunctionType, tuple[Any, ...], dict[str, Any]], Any]
"""Is given the real function and its arguments. For a coroutine or a generator, its result is then delegated to."""

_PLACEHOLDER = "callsheet's hook goes here"


def can_stand_in_for(code: CodeType) -> bool:
    """An async generator has no way to delegate, and a comprehension or a class body is no function."""
    is_function = bool(code.co_flags & inspect.CO_OPTIMIZED) and all(map(str.isidentifier, parameters_of(code)))
    return is_function and not code.co_flags & inspect.CO_ASYNC_GENERATOR


def parameters_of(code: CodeType) -> tuple[str, ...]:
    count = code.co_argcount + code.co_kwonlyargcount
    for flag in (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS):
        if code.co_flags & flag:
            count += 1
    return code.co_varnames[:count]


def stand_in_for(code: CodeType, run: RunReal) -> CodeType:
    # Under the real file's name, coverage.py would count lines that never ran.
    file = f"{OUR_MADE_UP_FILE}{code.co_filename}"
    module = compile(_source_for(code), file, "exec")
    [enclosing] = _code_within(module)
    [stand_in] = _code_within(enclosing)

    hook = _Hook(code, run)
    constants = tuple(hook if constant == _PLACEHOLDER else constant for constant in stand_in.co_consts)
    linecache.cache[file] = (0, None, linecache.getlines(code.co_filename), file)  # For `inspect.getsource`.
    return stand_in.replace(
        co_consts=constants,
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_firstlineno=code.co_firstlineno,
        co_flags=stand_in.co_flags | (code.co_flags & inspect.CO_ITERABLE_COROUTINE),
    )


class _Hook:
    def __init__(self, code: CodeType, run: RunReal) -> None:
        self._code = code
        self._run = run

    def run(self, witness: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """`witness` was made inside the stand-in, so it has the globals and the cells that the real function needs."""
        __tracebackhide__ = True
        cells = dict(zip(witness.__code__.co_freevars, witness.__closure__ or (), strict=True))
        closure = tuple(cells[name] for name in self._code.co_freevars)
        return self._run(FunctionType(self._code, witness.__globals__, closure=closure), args, kwargs)


def _source_for(code: CodeType) -> str:
    declared, positional, by_name = _signature_of(code)
    free = "".join(f"{name}, " for name in code.co_freevars)
    result = f"{_PLACEHOLDER!r}.run(lambda: ({free}), ({positional}), {{{by_name}}})"

    keyword = "def"
    if code.co_flags & inspect.CO_COROUTINE:
        keyword = "async def"
        result = f"await {result}"
    elif code.co_flags & inspect.CO_GENERATOR:
        result = f"(yield from {result})"
    return f"def enclosing({free}):\n    {keyword} stand_in({declared}): {_docstring_of(code)!r}; return {result}"


def _signature_of(code: CodeType) -> tuple[str, str, str]:
    """The parameters as they are declared, those to pass on by position, and those to pass on by name."""
    names = list(parameters_of(code))
    positional = names[: code.co_argcount]
    keyword_only = names[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    variadic = names[code.co_argcount + code.co_kwonlyargcount :]

    declared = list(positional)
    if code.co_posonlyargcount:
        declared.insert(code.co_posonlyargcount, "/")
    if code.co_flags & inspect.CO_VARARGS:
        positional.append(f"*{variadic[0]}")
        declared.append(f"*{variadic[0]}")
    elif keyword_only:
        declared.append("*")
    declared += keyword_only

    by_name = [f"{name!r}: {name}" for name in keyword_only]
    if code.co_flags & inspect.CO_VARKEYWORDS:
        by_name.append(f"**{variadic[-1]}")
        declared.append(f"**{variadic[-1]}")
    return ", ".join(declared), "".join(f"{name}, " for name in positional), ", ".join(by_name)


def _docstring_of(code: CodeType) -> str | None:
    """Where code keeps its docstring depends on the version of Python, but a function made from it knows."""
    closure = tuple(CellType() for _ in code.co_freevars)
    return FunctionType(code, {}, closure=closure).__doc__


def _code_within(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]
