"""Learns from every call that is made, and chooses the next attempt."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from random import Random

from callsheet._fuzz.grounding.attempts import Attempt, Observation, Target
from callsheet._fuzz.grounding.hints import changes_for
from callsheet._fuzz.grounding.knowledge import Knowledge
from callsheet._fuzz.grounding.marks import Marker
from callsheet._fuzz.grounding.origins import Origin, Origins, links_into
from callsheet._fuzz.grounding.outputs import Output
from callsheet._fuzz.grounding.slots import Shape, changed, name_of_slot, scalars_of
from callsheet._fuzz.grounding.tool_search import Kept, ToolSearch
from callsheet._fuzz.tracing.visits import Arc
from callsheet._json import JsonObject, fingerprint
from callsheet._values import Scalar

_MOST_FORMS = 12
"""Of one tool's outputs."""
_MOST_BEFORE = 5
"""Calls that an attempt asks to have made first."""
_MOST_RECORDED = 30
"""Of one tool's calls."""


class Explorer:
    def __init__(self, *, effects_are_harmless: bool) -> None:
        self._is_free = effects_are_harmless
        self.knowledge = Knowledge(only_from_the_user=not effects_are_harmless)
        self.origins = Origins()
        self.gains = 0
        """How many calls have been kept."""
        self._marker = Marker()
        self._searches: dict[Target, ToolSearch] = {}
        self._arcs: dict[Target, set[Arc]] = defaultdict(set)
        self._forms: dict[Target, set[Hashable]] = defaultdict(set)
        self._reads: dict[Target, set[str]] = defaultdict(set)
        self._writes: dict[Target, set[str]] = defaultdict(set)
        self._outputs_read: Counter[tuple[Target, str]] = Counter()
        self._recorded: dict[str, list[JsonObject]] = defaultdict(list)
        self._run = 0

    def add_recorded(self, tool: str, arguments: JsonObject) -> None:
        """Call it before the tool is added."""
        if not self._is_free or len(self._recorded[tool]) >= _MOST_RECORDED or arguments in self._recorded[tool]:
            return
        self._recorded[tool].append(arguments)
        for slot, value in scalars_of(arguments):
            self.knowledge.add_argument(tool, name_of_slot(slot), value)

    def add_target(self, target: Target) -> Attempt:
        """Gives its first attempt, in which each value is like no other."""
        shape = Shape(target)
        search = self._searches[target] = ToolSearch(target, shape, self.knowledge, self.identify)
        self.knowledge.read_tool(target)
        for arguments in self._recorded[target.name]:
            search.add_recorded(Attempt(target, self._playable(search, arguments)))
        return Attempt(target, self.marked_arguments(target))

    def marked_arguments(self, target: Target) -> JsonObject:
        """Each time with values that no call has had."""
        return self._marker.marked(target, self._searches[target].shape)

    def open_arguments(self, target: Target) -> list[str]:
        """The names of those for which a real value could matter."""
        shape = self._searches[target].shape
        slots = [slot for slot, _ in scalars_of(shape.fullest) if not shape.is_steered(slot)]
        return list(dict.fromkeys(str(slot[0]) for slot in slots))

    def learn(self, observations: Sequence[Observation]) -> None:
        """Take in the calls of one run, in order."""
        self._run += 1
        self.knowledge.secrets.learn_environment()
        made: list[tuple[Observation, Attempt]] = []
        for observation in observations:
            attempt = Attempt(observation.target, observation.arguments, _that_it_needs(observation, made))
            output = None if observation.output is None else Output(observation.output)
            if output is not None and self._is_free:
                self._read_output(observation, attempt, output)
            self._build_on(observation, attempt, output)
            if output is not None and (observation.writes or not (observation.visits or output.is_error)):
                made.append((observation, attempt))

    def directed(self, target: Target, *, is_thorough: bool) -> Attempt | None:
        """The next hint or the next of the sweep, if there is one."""
        search = self._searches[target]
        return search.hinted() or search.swept(is_thorough=is_thorough)

    def wandered(self, target: Target, among: Sequence[Target], random: Random) -> Attempt:
        """It may come after calls to any of `among` that change what this tool reads."""
        attempt = self._searches[target].wandered(random)
        wanted = random.choice([0, 1, 1, 2, 3])
        if not wanted or len(among) < 2:
            return attempt
        writers = [other for other in among if self._changes_what_is_read(other, target)]
        before = [self._to_set_the_state(other, random) for other in random.sample(writers, min(wanted, len(writers)))]
        # They take the place of the calls to the same tools that the kept call came after.
        kept = [earlier for earlier in attempt.after if all(earlier.target is not new.target for new in before)]
        return Attempt(target, attempt.arguments, (*kept, *before))

    def give_back(self, attempt: Attempt) -> None:
        """An attempt that was not played is proposed again."""
        search = self._searches[attempt.target]
        search.forget(attempt)
        search.push(attempt)

    def _changes_what_is_read(self, writer: Target, reader: Target) -> bool:
        """Of a tool that is not watched, we can't tell."""
        if not self._reads[writer] or not self._reads[reader]:
            return True
        return not self._writes[writer].isdisjoint(self._reads[reader])

    def _to_set_the_state(self, target: Target, random: Random) -> Attempt:
        search = self._searches[target]
        writing = [kept.attempt for kept in search.kept if kept.writes]
        if writing and random.random() < 0.5:
            return random.choice(writing)
        return search.wandered(random)

    def _playable(self, search: ToolSearch, recorded: JsonObject) -> JsonObject:
        """Recorded arguments, with the user's own `values`, and with a plain value for each that is a secret."""
        arguments = recorded
        for slot, value in scalars_of(recorded):
            if not self.knowledge.secrets.allows(str(value)):
                arguments = changed(arguments, slot, next(iter(search.shape.boundaries_of(slot)), None))
        steered = search.target.generator.steered
        return arguments | {name: values[0] for name, values in steered.items() if name in arguments}

    def identify(self, arguments: JsonObject) -> str:
        """The same for arguments that differ only in ids which are made anew in each run."""
        for slot, value in scalars_of(arguments):
            origin = self.origins.of(slot, value)
            if origin is not None and self.origins.is_fresh(origin):
                arguments = changed(arguments, slot, repr(origin.link))
        return fingerprint(arguments)

    def _read_output(self, observation: Observation, attempt: Attempt, output: Output) -> None:
        # A second reading shows which ids are stable. After that, only the fourth, the eighth and so on are read.
        self._outputs_read[attempt.target, output.text] += 1
        if self._outputs_read[attempt.target, output.text].bit_count() > 1:
            return
        tool = attempt.target.name
        echoes = [value for _, value in scalars_of(attempt.arguments)]
        changes_state = bool(observation.writes) or not observation.visits
        for field in output.fields():
            if field.value in echoes:
                continue
            is_redundant = False
            for value, link in links_into(tool, output, field):
                if value not in self.knowledge.given and not _echoes(value, echoes):
                    self.origins.note(value, Origin(attempt, link, type(value), changes_state, self._run))
                    is_redundant = is_redundant or self.origins.is_redundant(value)
            if is_redundant:
                continue
            value = _without_echoes(field.value, echoes)
            if output.is_error and isinstance(value, str):
                self.knowledge.read_error(tool, value)
            else:
                self.knowledge.add_field(field.names, value)

    def _build_on(self, observation: Observation, attempt: Attempt, output: Output | None) -> None:
        search = self._searches[observation.target]
        if observation.visits:
            search.note_played(observation.arguments)
        is_kept = self._is_new(observation, output)
        if is_kept:
            self.gains += 1
            self._keep(search, observation, attempt, output)

        scalars = scalars_of(observation.arguments)
        for visit in observation.visits:
            for names, value in visit.visible:
                if self.knowledge.is_usable(value) and not self.origins.is_redundant(value):
                    self.knowledge.add_visible(search.target.name, names, value)
            for own, line, clue in list(visit.clues):
                changes = changes_for(clue, scalars, own.source.reads.get(line, ()))
                search.add_hints(attempt, (own, line), changes, is_kept=is_kept)

    def _is_new(self, observation: Observation, output: Output | None) -> bool:
        """A lookup in a database takes the same lines whatever it finds, so a new form of output counts too."""
        arcs = self._arcs[observation.target]
        forms = self._forms[observation.target]
        before = len(arcs) + len(forms)
        for visit in observation.visits:
            arcs.update(visit.arcs)
        if len(forms) < _MOST_FORMS:
            echoes = set(re.findall(r"[a-z]+", fingerprint(list(observation.arguments.values()))[:2000].lower()))
            forms.add(output.form(echoes) if output else None)
        return len(arcs) + len(forms) > before

    def _keep(self, search: ToolSearch, observation: Observation, attempt: Attempt, output: Output | None) -> None:
        lines = [line for visit in observation.visits for line in visit.lines()]
        depth = len(lines)
        if output is not None and not output.is_error:
            depth += 1000  # Any result is further than any error.
        search.kept.append(Kept(attempt, depth, observation.writes))
        self._reads[search.target] |= observation.reads
        self._writes[search.target] |= observation.writes
        for own in dict.fromkeys(own for own, _ in lines):
            self.knowledge.read_code(search.target.name, own.code)


def _that_it_needs(observation: Observation, made: list[tuple[Observation, Attempt]]) -> tuple[Attempt, ...]:
    """The latest earlier call to each tool that changed what this one read. Without visits, any may have."""
    latest: dict[Target, Attempt] = {}
    for earlier, attempt in reversed(made):
        is_unknown = not earlier.visits or not observation.visits
        if len(latest) < _MOST_BEFORE and (is_unknown or earlier.writes & observation.reads):
            latest.setdefault(attempt.target, attempt)
    return tuple(reversed(latest.values()))


def _echoes(value: Scalar, arguments: list[Scalar]) -> bool:
    return any(str(value).casefold() in str(argument).casefold() for argument in arguments)


def _without_echoes(value: Scalar, arguments: list[Scalar]) -> Scalar:
    """A message that quotes its arguments would otherwise make each of our own guesses look grounded."""
    if isinstance(value, str) and " " in value:
        for argument in arguments:
            if len(str(argument)) > 2:
                value = value.replace(str(argument), "")
    return value
