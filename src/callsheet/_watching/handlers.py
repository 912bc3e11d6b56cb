"""Which watched function is which tool's, and how a test names one."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from callsheet._observed import Handler
from callsheet._schema.unwrapping import function_beneath
from callsheet._tracebacks import owner_of
from callsheet._watching.stand_in_code import codes_in
from callsheet._watching.stand_ins import original
from callsheet._watching.swapping import all_functions

NamedHandlers = Mapping[str, Callable[..., Any] | str]
"""The `handlers` argument: for each tool, its function or the address of that."""

_YIELDS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


class Definition(NamedTuple):
    module: str
    code: CodeType
    functions: tuple[FunctionType, ...] = ()
    """Empty where all the functions with this code are meant, such as each closure that its maker makes."""
    may_be_a_helper: bool = False
    """As for a `Handler`."""

    @property
    def address(self) -> str:
        """Such as `shop:Catalogue.renew`, or `shop:<lambda>#2` for the second of that name."""
        address = f"{self.module}:{self.code.co_qualname}"
        namesakes = [id(code) for code in _codes_named(self.module, self.code.co_qualname)]
        if id(self.code) in namesakes[1:]:
            address += f"#{namesakes.index(id(self.code)) + 1}"
        return address


class KnownHandlers:
    def __init__(self) -> None:
        self._by_code: dict[int, Handler] = {}
        self.definitions: dict[str, Definition] = {}
        """By tool. Holding the codes keeps their ids from being used again."""
        self._replaced: list[Definition] = []

    def add(self, tool: str, definition: Definition) -> None:
        code = definition.code
        if tool in self.definitions:
            self._replaced.append(self.definitions[tool])  # Another agent's tool has the same name.
        self.definitions[tool] = definition
        name = code.co_name if code.co_name != "__call__" else ".".join(code.co_qualname.split(".")[-2:])
        handler = self._by_code.setdefault(id(code), Handler(name, may_be_a_helper=definition.may_be_a_helper))
        handler.tools.add(tool)

    def of(self, code: CodeType) -> Handler | None:
        return self._by_code.get(id(code)) or self._by_code.get(id(original(code)))

    def all(self) -> tuple[Handler, ...]:
        return tuple(self._by_code.values())


def can_be_judged(code: CodeType) -> bool:
    """A generator does its work as it is read, so it has no one moment of returning."""
    return not code.co_flags & _YIELDS


def checked_handlers(handlers: NamedHandlers | None) -> dict[str, Definition]:
    __tracebackhide__ = True
    if handlers is None:
        return {}
    if not isinstance(handlers, Mapping) or not all(isinstance(tool, str) for tool in handlers):
        raise TypeError("handlers is keyed by the tool's name, as in handlers={'pay': pay}")
    return {tool: _definition_of(tool, handler) for tool, handler in handlers.items()}


def _definition_of(tool: str, handler: object) -> Definition:
    __tracebackhide__ = True
    definition = _at_address(tool, handler) if isinstance(handler, str) else _beneath(handler)
    if definition is None or owner_of(definition.module, definition.code.co_filename) not in ("user", "library"):
        raise TypeError(f"handlers[{tool!r}] must be a function that is written in Python, not {handler!r:.80}")
    if not can_be_judged(definition.code):
        raise TypeError(f"handlers[{tool!r}] is a generator, which can't be watched")
    return definition


def _beneath(handler: object) -> Definition | None:
    function = function_beneath(handler)
    if function is None:
        return None
    return Definition(str(function.__globals__.get("__name__")), original(function.__code__), (function,))


def _at_address(tool: str, address: str) -> Definition:
    __tracebackhide__ = True
    module, _, rest = address.partition(":")
    name, _, number = rest.partition("#")
    if not module or not name or not (number or "1").isdecimal():
        raise ValueError(f"handlers[{tool!r}] is {address!r}, which is no address such as 'shop:Catalogue.renew'")
    codes = _codes_named(module, name)
    if not codes and module not in sys.modules:
        import_module(module)
        codes = _codes_named(module, name)
    place = int(number or "1")
    if not 1 <= place <= len(codes):
        raise ValueError(f"handlers[{tool!r}] is {address!r}, but {module} has no function {rest}")
    return Definition(module, codes[place - 1])


def _codes_named(module: str, name: str) -> list[CodeType]:
    """In the order of the source. A decorator may have put any object under a function's name, so this looks for it."""
    functions = [function for function in all_functions() if function.__globals__.get("__name__") == module]
    namespace = getattr(sys.modules.get(module), "__dict__", None)
    # A module that has been imported again may have left functions behind.
    functions = [function for function in functions if function.__globals__ is namespace] or functions
    codes = {id(code): code for function in functions for code in _with_inner_codes(original(function.__code__))}
    return sorted((code for code in codes.values() if code.co_qualname == name), key=_place_of)


def _with_inner_codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in codes_in(code):
        yield from _with_inner_codes(inner)


def _place_of(code: CodeType) -> tuple[int, int]:
    """Two lambdas may share a line."""
    return code.co_firstlineno, max((column or 0 for _, _, column, _ in code.co_positions()), default=0)
