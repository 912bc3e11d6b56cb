"""Watches some functions for as long as one fuzzer runs, and collects their visits."""

import inspect
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import CodeType, FrameType, FunctionType, SimpleNamespace
from typing import Any

from callsheet._fuzz.tracing.following import following
from callsheet._fuzz.tracing.recording import Recorder, Stretch, stretches_here
from callsheet._fuzz.tracing.source import SourceFile
from callsheet._fuzz.tracing.visits import OwnCode, Visit
from callsheet._guard.steps import Stepped
from callsheet._tracebacks import module_of, owner, owner_of
from callsheet._values import Scalar, folded
from callsheet._watching.peeking import Names, class_attribute, fields_of, is_record, scalars_in
from callsheet._watching.stand_ins import StandIns, original, set_aside

_SUSPENDS = inspect.CO_COROUTINE | inspect.CO_GENERATOR
_MOST_RECEIVED = 100
_MOST_VISIBLE = 1500

# Watching makes a tight loop many times slower, which must never turn into a timeout. An event takes about 1 µs.
_EVENTS_OF_A_VISIT = 50_000
_EVENTS_OF_A_TRIAL = 100_000
_EVENTS_OF_A_LATE_VISIT = 2_000
"""For one that begins when the trial has had its share."""
_MOST_VISITS = 500
"""Of one trial."""
_MOST_PASSES = 10
"""Through one stand-in, from within one handler. After these, the stand-in steps aside until that handler is done."""


class Watcher:
    def __init__(self, *, reads_values: bool) -> None:
        """Without `reads_values`, a visit holds only the lines that ran."""
        self._reads_values = reads_values
        self.stand_ins = StandIns(lambda function: self.around(function, self._traced_run_of(function)))
        self.around: Callable[[FunctionType, Callable[..., Any]], Callable[..., Any]] = lambda function, run: run
        """Takes a function and what would run it, and may put a watch of its own around that."""
        self._handlers: set[OwnCode] = set()
        """Those of the watched that are known to be a tool's own function."""
        self._own_packages: set[str] = set()
        """An installed package that holds a handler is the user's own, as is the rest of it."""
        self._own_codes: dict[int, OwnCode] = {}
        self._traced: dict[int, tuple[CodeType, OwnCode | None]] = {}
        """Each code that has run within a visit. Holding it keeps its id from being used again."""
        self._sources: dict[str, SourceFile] = {}
        self._recorders: list[Recorder] = []
        self._times_run: Counter[int] = Counter()

    @contextmanager
    def active(self) -> Iterator[None]:
        """However it ends, each function then has its own code again."""
        with self.stand_ins.active(), following:
            try:
                yield
            finally:
                self.take_visits()

    def note_handler(self, own: OwnCode) -> None:
        """Whatever runs within this function is part of its visit, even another tool's function."""
        self._handlers.add(own)

    def adopt_package(self, module: str) -> None:
        """Count the package of this module as the user's own."""
        package = module.partition(".")[0]
        if package not in self._own_packages:
            self._own_packages.add(package)
            self._traced = {key: (code, own) for key, (code, own) in list(self._traced.items()) if own is not None}

    def has_run(self, function: FunctionType) -> bool:
        """One that can't be watched is seen only if it runs within a handler."""
        code = original(function.__code__)
        return self._times_run[id(code)] > 0 or id(code) in self._traced

    def take_visits(self) -> list[Visit]:
        """Those since the last time, in the order that they began. Any that still runs is traced no further."""
        recorders, self._recorders = self._recorders, []
        for recorder in recorders:
            recorder.finish()
        return [recorder.visit for recorder in recorders]

    def own_code(self, code: CodeType) -> OwnCode:
        code = original(code)
        if id(code) not in self._own_codes:
            source = self._sources.get(code.co_filename)
            if source is None:
                source = self._sources[code.co_filename] = SourceFile(code.co_filename)
            self._own_codes.setdefault(id(code), OwnCode(code, source))  # Another thread may have come first.
        return self._own_codes[id(code)]

    def _traced_run_of(self, function: FunctionType) -> Callable[..., Any]:
        """What a stand-in calls in place of its function, on whichever thread it runs."""
        entry = self.own_code(function.__code__)
        self._times_run[id(entry.code)] += 1
        stretches = stretches_here()
        around = {stretch.recorder.visit.entry for stretch in stretches}
        is_traced_already = entry in around or not self._handlers.isdisjoint(around)
        if is_traced_already or len(self._recorders) >= _MOST_VISITS:
            if stretches:
                _count_pass(stretches[0], entry.code)
            return function
        if entry in self._handlers:
            for stretch in stretches:
                stretch.recorder.visit.is_nested = True
                stretch.recorder.finish()
        return partial(self._visit, function, entry)

    def _visit(self, function: FunctionType, entry: OwnCode, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        visit = Visit(entry, received_values([*args, *kwargs.values()]))
        if self._reads_values and self._times_run[id(entry.code)].bit_count() == 1:
            visit.visible = self._visible_to(function, args)  # At the first, second, fourth and eighth run, and so on.
        recorder = Recorder(visit, self._own_code_of, self._events_allowed(), reads_values=self._reads_values)
        self._recorders.append(recorder)
        if function.__code__.co_flags & _SUSPENDS:
            return Stepped(function(*args, **kwargs), recorder.run)
        return recorder.run(function, *args, **kwargs)

    def _events_allowed(self) -> int:
        if sum(recorder.events for recorder in self._recorders) < _EVENTS_OF_A_TRIAL:
            return _EVENTS_OF_A_VISIT
        return _EVENTS_OF_A_LATE_VISIT

    def _own_code_of(self, frame: FrameType) -> OwnCode | None:
        code = frame.f_code
        known = self._traced.get(id(code))
        if known is not None:
            return known[1]
        own = None
        is_function = code.co_flags & inspect.CO_OPTIMIZED
        if is_function and self._is_own(owner(frame), module_of(frame)):
            own = self.own_code(code)
        self._traced[id(code)] = (code, own)
        return own

    def _is_own(self, whose: str, module: str) -> bool:
        return whose == "user" or (whose == "library" and module.partition(".")[0] in self._own_packages)

    def _is_own_class(self, kind: type) -> bool:
        if kind is SimpleNamespace:
            return True
        module = class_attribute(kind, "__module__")
        if type(module) is not str:
            return False
        file = fields_of(sys.modules.get(module)).get("__file__")
        return type(file) is str and self._is_own(owner_of(module, file), module)

    def _visible_to(self, function: FunctionType, args: tuple[Any, ...]) -> list[tuple[Names, Scalar]]:
        """Its arguments, which hold `self` or a context, its closure, and the globals that it names."""
        code = function.__code__
        roots = dict(zip(code.co_varnames, args[:1], strict=False))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The cell is still empty.
                roots[name] = cell.cell_contents
        roots |= {name: function.__globals__[name] for name in code.co_names if name in function.__globals__}
        with suppress(RuntimeError):  # Another thread changed the data.
            return list(scalars_in(roots, self._is_own_class, _MOST_VISIBLE))
        return []


def received_values(values: list[Any]) -> set[str]:
    """What a function was given or gave back, folded. It looks inside containers, dataclasses and Pydantic models."""
    with suppress(RuntimeError):  # Another thread changed the data.
        return {folded(scalar) for _, scalar in scalars_in(values, is_record, _MOST_RECEIVED)}
    return set()


def _count_pass(stretch: Stretch, code: CodeType) -> None:
    """In a recursion or a tight loop, a stand-in would cost depth and time."""
    stretch.passes[id(code)] += 1
    if stretch.passes[id(code)] == _MOST_PASSES:
        stretch.at_its_end.enter_context(set_aside(code))
