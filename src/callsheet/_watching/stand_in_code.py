"""Code that takes the place of a function's own, and hands each run to us.

For `async def pay(order, *, note)`, which closes over `bank`, it is the inner function of:

    def enclosing(bank):
        async def stand_in(order, *, note):
            return await HOOK.function_to_call(lambda: (bank,))(order, note=note)

The signature, the free variables, the docstring and the `async` are the same, since frameworks inspect them.
"""

import inspect
import linecache
from collections.abc import Callable
from functools import lru_cache
from types import CellType, CodeType, FunctionType
from typing import Any

from callsheet._tracebacks import OUR_MADE_UP_FILE

Wrap = Callable[[FunctionType], Callable[..., Any]]
"""Is given the real function at each run, and gives what to call in its place. That may be the function itself."""

_PLACEHOLDER = "callsheet's hook goes here"


def can_stand_in_for(code: CodeType) -> bool:
    """An async generator has no way to delegate, and a comprehension or a class body is no function."""
    if code.co_flags & inspect.CO_ASYNC_GENERATOR or not code.co_flags & inspect.CO_OPTIMIZED:
        return False
    return all(map(str.isidentifier, parameters_of(code) + code.co_freevars))


def parameters_of(code: CodeType) -> tuple[str, ...]:
    count = code.co_argcount + code.co_kwonlyargcount
    for flag in (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS):
        if code.co_flags & flag:
            count += 1
    return code.co_varnames[:count]


def stand_in_for(code: CodeType, wrap: Wrap) -> CodeType:
    stand_in = _stand_in_for(code, id(code), wrap)
    file = stand_in.co_filename
    linecache.cache[file] = (0, None, linecache.getlines(code.co_filename), file)  # For `inspect.getsource`.
    return stand_in


@lru_cache(maxsize=256)
def _stand_in_for(code: CodeType, identity: int, wrap: Wrap) -> CodeType:
    """Each block that watches a function would compile the same. `identity` tells apart equal code from two files."""
    # Under the real file's name, coverage.py would count lines that never ran.
    file = f"{OUR_MADE_UP_FILE}{code.co_filename}"
    module = compile(_source_for(code), file, "exec")
    [enclosing] = codes_in(module)
    [stand_in] = codes_in(enclosing)

    hook = _Hook(code, wrap)
    constants = tuple(hook if constant == _PLACEHOLDER else constant for constant in stand_in.co_consts)
    return stand_in.replace(
        co_consts=constants,
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_firstlineno=code.co_firstlineno,
        co_flags=stand_in.co_flags | (code.co_flags & inspect.CO_ITERABLE_COROUTINE),
    )


class _Hook:
    def __init__(self, code: CodeType, wrap: Wrap) -> None:
        self._code = code
        self._wrap = wrap

    def function_to_call(self, witness: FunctionType) -> Callable[..., Any]:
        """`witness` was made inside the stand-in, so it has the globals and the cells that the real function needs."""
        if not self._code.co_freevars:
            return self._wrap(FunctionType(self._code, witness.__globals__))
        cells = dict(zip(witness.__code__.co_freevars, witness.__closure__ or (), strict=True))
        closure = tuple(cells[name] for name in self._code.co_freevars)
        return self._wrap(FunctionType(self._code, witness.__globals__, closure=closure))


def _source_for(code: CodeType) -> str:
    declared, passed = _signature_of(code)
    free = "".join(f"{name}, " for name in code.co_freevars)
    result = f"{_PLACEHOLDER!r}.function_to_call(lambda: ({free}))({passed})"

    keyword = "def"
    if code.co_flags & inspect.CO_COROUTINE:
        keyword = "async def"
        result = f"await {result}"
    elif code.co_flags & inspect.CO_GENERATOR:
        result = f"(yield from {result})"
    return f"def enclosing({free}):\n    {keyword} stand_in({declared}): {_docstring_of(code)!r}; return {result}"


def _signature_of(code: CodeType) -> tuple[str, str]:
    """The parameters as they are declared, and as they are passed on."""
    names = list(parameters_of(code))
    positional = names[: code.co_argcount]
    keyword_only = names[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    variadic = names[code.co_argcount + code.co_kwonlyargcount :]

    declared = list(positional)
    passed = list(positional)
    if code.co_posonlyargcount:
        declared.insert(code.co_posonlyargcount, "/")
    if code.co_flags & inspect.CO_VARARGS:
        passed.append(f"*{variadic[0]}")
        declared.append(f"*{variadic[0]}")
    elif keyword_only:
        declared.append("*")
    declared += keyword_only
    passed += [f"{name}={name}" for name in keyword_only]
    if code.co_flags & inspect.CO_VARKEYWORDS:
        passed.append(f"**{variadic[-1]}")
        declared.append(f"**{variadic[-1]}")
    return ", ".join(declared), ", ".join(passed)


def _docstring_of(code: CodeType) -> str | None:
    """Where code keeps its docstring depends on the version of Python, but a function made from it knows."""
    closure = tuple(CellType() for _ in code.co_freevars)
    return FunctionType(code, {}, closure=closure).__doc__


def codes_in(code: CodeType) -> list[CodeType]:
    """That of each function or class that `code` defines."""
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]
