"""Words what a fuzzer left out."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path

from callsheet import _settings
from callsheet._fuzz.reach.tally import Tally, ToolTally
from callsheet._fuzz.snippets import headline
from callsheet._fuzz.tracing.visits import OwnCode
from callsheet._json import compact
from callsheet._text import brief, counted, listed, shown_from

Redact = Callable[[str], str]


class Gaps:
    def __init__(self, tally: Tally, redact: Redact, *, is_loop: bool) -> None:
        self._tally = tally
        self._redact = redact
        self._is_loop = is_loop

    def missed(self) -> list[str]:
        functions = dict.fromkeys(own for tool in self._tally.tools.values() for own in tool.functions)
        return [f"{_path_of(own)}:{first}-{last}" for own in functions for first, last in self._stretches(own)]

    def sentences(self, most_listed: int) -> list[str]:
        """The worst first."""
        tools = self._tally.tools
        gaps = [*self.hidden_errors(), *self._never_called(most_listed)]
        told: set[OwnCode] = set()
        for name, tool in sorted(tools.items(), key=lambda item: item[1].has_result):
            gaps += self._gap_in(name, tool, told, most_listed)
        misnamed = [brief(name) for name, tool in tools.items() if _is_unwatched(tool) and tool.was_named]
        if misnamed:
            gaps.append(f"the function that handlers= names never ran for {listed(misnamed, most_listed)}")
        not_found = [brief(name) for name, tool in tools.items() if _is_unwatched(tool) and not tool.was_named]
        if not_found:
            gap = f"found no function for {listed(not_found, most_listed)}, so no lines were counted there"
            gaps.append(f"{gap}, and no runs were watched. Try handlers=" if self._is_loop else gap)
        generators = [brief(name) for name, tool in tools.items() if tool.is_a_generator]
        if generators:
            gaps.append(f"no runs were watched for {listed(generators, most_listed)}, since a generator's can't be")
        return gaps

    def hidden_errors(self) -> Iterator[str]:
        for name, tool in self._tally.tools.items():
            if tool.first_hidden and self._is_loop:
                error, arguments = tool.first_hidden
                example = (
                    f"{brief(self._redact(headline(error)), 80)}, for {brief(self._redact(compact(arguments)), 80)}"
                )
                yield (
                    f"{brief(name)}: the framework caught {counted(tool.hidden_errors, 'exception')} and told only the "
                    f"model, such as {example}. fuzz_handler shrinks them"
                )

    def _never_called(self, most_listed: int) -> Iterator[str]:
        never = sorted((tool.why_not_called, name) for name, tool in self._tally.tools.items() if tool.calls == 0)
        for why, group in groupby(never, key=lambda pair: pair[0]):
            names = listed([brief(name) for _, name in group], most_listed)
            yield f"never called {names} ({why})" if why else f"never called {names}"

    def _gap_in(self, name: str, tool: ToolTally, told: set[OwnCode], most_listed: int) -> Iterator[str]:
        """`told` holds the functions that an earlier tool's sentence has covered."""
        incomplete = [own for own in tool.functions if self._tally.unrun(own) and own not in told]
        told.update(incomplete)
        remarks = []
        if stuck := self._where_stuck(tool, incomplete):
            remarks.append(stuck)
        elif tool.always_raised:
            remarks.append(f"every call raised {tool.raised}")
        elif tool.error is not None and not tool.has_result:
            remarks.append(f"every output was an error, such as {brief(self._redact(tool.error), 50)}")
        if incomplete:
            places = list(self._places(incomplete))
            doubt = " while traced" if tool.was_cut_short else ""
            remarks.append(f"{listed(places, most_listed)} never ran{doubt}")
        if remarks:
            yield f"{brief(name)}: {', and '.join(remarks)}{self._cure(name, tool, incomplete)}"

    def _where_stuck(self, tool: ToolTally, incomplete: list[OwnCode]) -> str | None:
        for own in incomplete:
            if len(tool.exits[own]) != 1 or tool.was_cut_short:
                continue
            [line] = tool.exits[own]
            other_ways = [each for each in self._tally.unrun(own) if each.first > line or each.returns]
            if other_ways:
                source = brief(self._redact(own.source.text_of(line)), 50)
                return f"every call ended at {_short_path_of(own)}:{line} ({source})"
        return None

    def _cure(self, name: str, tool: ToolTally, incomplete: list[OwnCode]) -> str:
        """It names the arguments that the conditions before the unrun lines read or, for a tool that is stuck, any."""
        guards = {variable for own in incomplete for each in self._tally.unrun(own) for variable in each.guard}
        arguments = [argument for argument in tool.arguments if argument in guards]
        is_stuck = not tool.has_result or tool.always_raised or self._where_stuck(tool, incomplete)
        if not arguments and is_stuck and guards.isdisjoint(tool.steered):
            arguments = tool.arguments
        if not arguments:
            return ""
        values = "{" + ", ".join(f"{brief(compact(argument))}: st.just(...)" for argument in arguments[:3]) + "}"
        if self._is_loop:
            values = f"{{{brief(compact(name))}: {values}}}"
        return f". Try values={values}"

    def _places(self, functions: list[OwnCode]) -> Iterator[str]:
        """A file is named once, as in `orders.py:12`, `20-23`."""
        for file, in_file in groupby(functions, key=_short_path_of):
            prefix = f"{file}:"
            for first, last in sorted(stretch for own in in_file for stretch in self._stretches(own)):
                yield f"{prefix}{first}" if first == last else f"{prefix}{first}-{last}"
                prefix = ""

    def _stretches(self, own: OwnCode) -> Iterator[tuple[int, int]]:
        unrun = set(self._tally.unrun(own))
        for is_unrun, group in groupby(own.source.statements_of(own.code), key=unrun.__contains__):
            statements = list(group)
            if is_unrun:
                yield statements[0].first, statements[-1].last


def _is_unwatched(tool: ToolTally) -> bool:
    if tool.calls == 0 or tool.needs_no_function:
        return False
    return not any(own.source.has_text for own in tool.functions)


def _short_path_of(own: OwnCode) -> str:
    return re.split(r"(?:site|dist)-packages[\\/]", _path_of(own))[-1]


def _path_of(own: OwnCode) -> str:
    """From where pytest was started, if the file lies under there."""
    path = Path(own.code.co_filename)
    folders = _settings.current().folders
    return str(shown_from(path, folders.invocation) if folders else path)
