"""Adds up the calls and the lines of all the trials."""

from collections import defaultdict
from dataclasses import dataclass, field

from callsheet._fuzz.grounding.attempts import Observation
from callsheet._fuzz.grounding.outputs import Output
from callsheet._fuzz.tracing.source import Statement
from callsheet._fuzz.tracing.visits import OwnCode
from callsheet._json import JsonObject
from callsheet._tracebacks import hops_of, owner, package_of


@dataclass
class ToolTally:
    calls: int = 0
    arguments: list[str] = field(default_factory=list)
    """The names of those that `values=` could help with."""
    steered: set[str] = field(default_factory=set)
    """The names of those that `values=` gives already."""
    why_not_called: str = ""
    needs_no_function: bool = False
    """Whether calling it is all that it does, as with a handoff."""
    was_named: bool = False
    """Whether its function comes from `handlers=`."""
    is_a_generator: bool = False
    """If so, the rules on handlers don't judge its runs."""
    functions: dict[OwnCode, None] = field(default_factory=dict)
    """Its own function, and then each that ran within it. It is empty unless its own was found."""
    entries: set[OwnCode] = field(default_factory=set)
    """The functions that are known to be its own. A dispatcher may be watched too, but is not counted."""
    exits: dict[OwnCode, set[int]] = field(default_factory=lambda: defaultdict(set))
    was_cut_short: bool = False
    has_result: bool = False
    """Whether any output did not sound like an error."""
    error: str | None = None
    """Its last output that did."""
    has_returned: bool = False
    raised: str | None = None
    """The name of the last exception that its function raised."""
    hidden_errors: int = 0
    """How many of those a framework caught, and answered the call for."""
    first_hidden: tuple[BaseException, JsonObject] | None = None
    """With the arguments of its call."""

    @property
    def always_raised(self) -> bool:
        return self.raised is not None and not self.has_returned

    def note_ending(self, error: BaseException | None) -> None:
        if error is None:
            self.has_returned = True
        else:
            self.raised = type(error).__name__


class Tally:
    def __init__(self) -> None:
        self.runs = 0
        self.discarded_runs = 0
        self.tools: dict[str, ToolTally] = defaultdict(ToolTally)
        self._lines: dict[OwnCode, set[int]] = defaultdict(set)
        self._unrun: dict[OwnCode, list[Statement]] = {}

    def add(self, observation: Observation) -> None:
        tool = self.tools[observation.target.name]
        if observation.output is not None and not tool.has_result:
            tool.has_result = not Output(observation.output).is_error
            tool.error = tool.error if tool.has_result else observation.output
        if not any(visit.entry in tool.entries for visit in observation.visits):
            return
        for visit in observation.visits:
            if visit.entry in tool.entries:
                tool.note_ending(visit.error)
                if visit.error and observation.output is not None and _was_hidden(visit.error):
                    tool.hidden_errors += 1
                    tool.first_hidden = tool.first_hidden or (visit.error, observation.arguments)
            tool.was_cut_short = tool.was_cut_short or visit.was_cut_short
            for own, line in visit.lines():
                tool.functions[own] = None
                self._lines[own].add(line)
            for own, line in list(visit.last_lines.items()):
                tool.exits[own].add(line)

    def unrun(self, own: OwnCode) -> list[Statement]:
        statements = self._unrun.get(own)
        if statements is None:
            statements = own.source.statements_of(own.code)
        lines = self._lines[own]
        self._unrun[own] = [each for each in statements if lines.isdisjoint(range(each.first, each.last + 1))]
        return self._unrun[own]

    def is_open(self, name: str) -> bool:
        """Whether more of a tool may be there to reach."""
        tool = self.tools[name]
        if not tool.has_result or tool.always_raised:
            return True
        if not tool.functions:
            return not tool.needs_no_function
        return any(self.unrun(own) for own in tool.functions)


def _was_hidden(error: BaseException) -> bool:
    """Whether a framework caught it, and it is none of those with which a handler speaks to the model."""
    hops = hops_of(error)
    if not hops or not isinstance(error, Exception) or owner(hops[0].frame) != "library":
        return False
    homes = {kind.__module__.partition(".")[0] for kind in type(error).__mro__}
    return package_of(hops[0].frame) not in homes
