"""Splits subschemas with combinators into cases without any: lists of subschemas that must simply all hold."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from callsheet._json import Json
from callsheet._schema.by_type.objects import rules_for
from callsheet._schema.limits import Budget
from callsheet._schema.negation import Intrusion, negated, ways_to_fail
from callsheet._schema.reader import TYPES
from callsheet._schema.subschema import ANYTHING, NOTHING, Subschema, all_accept, all_of, gather, gather_denied, path_of
from callsheet._schema.values import identity

Fork = tuple[Subschema, ...]
"""At least one of these must hold."""

_Tags = dict[str | None, set[object]]
"""The values that an enum allows, by the name of the required property that has it. None is the value itself."""

_EXTRA_CASES = 24
_LONG_CHAIN = 8
_LOOK_DEPTH = 2
"""How many properties deep the quick look for a clash goes."""
_IDLE = frozenset({"allOf", "$ref", "if", "then", "else"})
"""Keywords that say nothing themselves, once their subschemas have been made atoms or forks."""
_RANGES = {
    "string": ("minLength", "maxLength"),
    "array": ("minItems", "maxItems"),
    "object": ("minProperties", "maxProperties"),
}


@dataclass(frozen=True)
class Case:
    atoms: tuple[Subschema, ...] = ()
    """Subschemas that hold. Their combinators are accounted for by other atoms, or by `forks`."""
    forks: tuple[Fork, ...] = ()
    intrusive: bool = False
    """Whether a subschema may be failed with a property that nothing declares, even where there is another way."""


_Trail = list[tuple[Case, Iterator[tuple[Subschema, Case]]]]
"""The decisions of a depth-first search: each case on the way, with the options of its first fork that are left."""


def types_of(atoms: Sequence[Subschema]) -> list[str]:
    """The types that all of `atoms` allow. Where that includes "number", "integer" is listed too."""
    types = list(TYPES)
    for allowed in gather(atoms, "type"):
        if "number" in allowed:
            allowed = [*allowed, "integer"]
        types = [name for name in types if name in allowed]
    return types


def members_of(atoms: Sequence[Subschema]) -> list[Json] | None:
    """The values that the atoms' enums leave, or None where there is no enum."""
    enums = gather(atoms, "enum")
    if not enums:
        return None
    judges = [atom for atom in atoms if atom is not ANYTHING]
    shortest = min(enums, key=len)
    return [value for value in shortest if all_accept(judges, value)]


class Splitter:
    """The number of cases can be the product of the forks, so it finds only enough to take each option once."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._forks: dict[Subschema, list[Fork]] = {}
        self._denied: dict[Fork, Subschema] = {}
        """Forks that ask for nothing where this subschema can't hold anyway: its `not`, or its `if` with no `else`."""
        self._settled: dict[Fork, Subschema] = {}
        """For such a fork, the option of doing nothing."""
        self._clashes: dict[tuple[frozenset[Subschema], int], bool] = {}

    def start(self, subschemas: Iterable[Subschema]) -> Case:
        """The case in which all of `subschemas` hold, and no fork is settled yet."""
        return self._add(Case(), subschemas)

    def covering(self, start: Case, has_values: Callable[[Case], bool]) -> list[Case]:
        """Cases that between them take every option that can be taken."""
        if not start.forks:
            return [start]
        cases: list[Case] = []
        taken: set[Subschema] = set()

        def cover(case: Case, forks: Sequence[Fork]) -> None:
            for fork in forks:
                for option, narrowed in self._options(case, fork):
                    # In a long chain of conditions on one tag, a case that meets one has already failed the rest.
                    if option is fork[0] and len(case.forks) > _LONG_CHAIN and self._settled.get(fork) in taken:
                        continue
                    forks_inside_option = narrowed.forks[len(case.forks) - 1 :]
                    cover(narrowed, forks_inside_option)
                    if option in taken:
                        continue
                    complete = self._first_completion(narrowed, has_values)
                    if complete:
                        cases.append(complete)
                        taken.update(complete.atoms)

        cover(start, start.forks)
        return cases

    def extra(self, start: Case) -> Iterable[Case]:
        """Further combinations, for a random search to try."""
        if not start.forks:
            return ()
        return islice(self._complete(start), _EXTRA_CASES)

    def _first_completion(self, case: Case, has_values: Callable[[Case], bool]) -> Case | None:
        if not case.forks:
            return case
        # The quick look that guides `_complete` can miss a clash, so its first answer may have no values.
        completions = islice(self._complete(case), _EXTRA_CASES)
        return next(filter(has_values, completions), None)

    def _complete(self, start: Case) -> Iterator[Case]:
        """Every way to settle the forks of `start`, depth first. It keeps its own stack, as forks can be many."""
        trail: _Trail = []
        case: Case | None = start
        while case:
            if case.forks:
                options = self._options(case, case.forks[0])
                first = next(options, None)
                if first:
                    trail.append((case, chain([first], options)))
                else:
                    self._back_out(trail, case.forks[0])
            else:
                yield case
            case = _next_on(trail)

    def _back_out(self, trail: _Trail, dead_end: Fork) -> None:
        """Drop the decisions that were made when a fork already had no option left, since they are not the cause."""
        while trail:
            earlier, _ = trail[-1]
            if dead_end not in earlier.forks or next(self._options(earlier, dead_end), None):
                return
            trail.pop()

    def _options(self, case: Case, fork: Fork) -> Iterator[tuple[Subschema, Case]]:
        """Each option of `fork` that does not plainly clash with `case`, and the case that taking it leads to."""
        rest = replace(case, forks=tuple(other for other in case.forks if other is not fork))
        denied = self._denied.get(fork)
        if denied and self._clash([*case.atoms, *_conjuncts([denied])], _LOOK_DEPTH):
            settled = self._settled.setdefault(fork, Subschema({}, denied.path))
            yield settled, replace(rest, atoms=(*rest.atoms, settled))
            return
        found = False
        for option in fork:
            if found and _is_unwelcome(option, case):
                continue
            narrowed = self._add(rest, [option])
            if not self._clash(narrowed.atoms, _LOOK_DEPTH):
                found = True
                yield option, narrowed

    def _add(self, case: Case, subschemas: Iterable[Subschema]) -> Case:
        known = set(case.atoms)
        added = [atom for atom in _conjuncts(subschemas) if atom not in known]
        forks = chain.from_iterable(map(self._forks_of, added))
        return Case((*case.atoms, *added), (*case.forks, *forks), case.intrusive)

    def _forks_of(self, subschema: Subschema) -> list[Fork]:
        if subschema not in self._forks:
            self._forks[subschema] = list(self._find_forks(subschema))
        return self._forks[subschema]

    def _find_forks(self, subschema: Subschema) -> Iterator[Fork]:
        keywords = subschema.keywords
        path = subschema.path
        if "anyOf" in keywords:
            yield tuple(keywords["anyOf"])
        if "oneOf" in keywords:
            yield self._exactly_one(keywords["oneOf"], path)
        if "if" in keywords and ("then" in keywords or "else" in keywords):
            condition = keywords["if"]
            unmet = all_of(path, negated(condition), keywords.get("else", ANYTHING))
            met = all_of(path, condition, keywords.get("then", ANYTHING))
            fork = (unmet, met)
            if "else" not in keywords:
                self._denied[fork] = condition
            yield fork
        for dependencies in gather([subschema], "dependentRequired", "dependentSchemas"):
            for name, needs in dependencies.items():
                yield _absent_or_satisfied(name, needs, path)
        if "not" in keywords:
            ways = tuple(ways_to_fail(keywords["not"]))
            if ways:
                self._denied[ways] = keywords["not"]
            yield ways

    def _exactly_one(self, options: list[Subschema], path: str) -> Fork:
        """Each option of a `oneOf`, together with the negation of each other option that could hold as well."""
        atoms = [_conjuncts([option]) for option in options]
        tags = [_tags(option_atoms) for option_atoms in atoms]
        negations = [negated(option) for option in options]
        fork = []
        for index, option in enumerate(options):
            rivals = []
            for other in range(len(options)):
                if other == index or _tags_differ(tags[index], tags[other]):
                    continue
                if not self._clash(atoms[index] + atoms[other], _LOOK_DEPTH):
                    rivals.append(negations[other])
            fork.append(all_of(path, option, *rivals))
        return tuple(fork)

    def _clash(self, atoms: Sequence[Subschema], levels: int) -> bool:
        """Whether a quick look, `levels` properties deep, shows that no value fits all of `atoms`."""
        telling = [atom for atom in atoms if atom.denies or not _IDLE.issuperset(atom.keywords)]
        self._budget.spend(2 + len(atoms) // 40 + len(telling) // 4, path_of(atoms))
        members = members_of(telling)
        if members is not None:
            return not members
        return all(self._type_clashes(name, telling, levels) for name in types_of(telling))

    def _type_clashes(self, name: str, atoms: Sequence[Subschema], levels: int) -> bool:
        if name in ("integer", "number"):
            return _bounds_clash(atoms)
        if name == "null":
            return _are_all_denied([None], atoms)
        if name == "boolean":
            return _are_all_denied([True, False], atoms)
        required: dict[str, None] = {}
        if name == "object":
            required = dict.fromkeys(chain.from_iterable(gather(atoms, "required")))
        lower_keyword, upper_keyword = _RANGES[name]
        for most in gather(atoms, upper_keyword):
            if most < max([len(required), *gather(atoms, lower_keyword)]):
                return True
        self._budget.spend(len(required) * len(atoms) // 40, path_of(atoms))
        if levels == 0:
            return False
        return any(self._rules_clash(rules_for(atoms, key), levels - 1) for key in required)

    def _rules_clash(self, rules: list[Subschema], levels: int) -> bool:
        key = (frozenset(rules), levels)
        if key not in self._clashes:
            self._clashes[key] = False  # This is the answer for a schema that comes back here through itself.
            atoms = _conjuncts(rules)
            self._clashes[key] = self._clash(atoms, levels) or self._a_negation_clashes(atoms, levels)
        return self._clashes[key]

    def _a_negation_clashes(self, atoms: list[Subschema], levels: int) -> bool:
        """Look one step into each `not`, which is what tells that an `if` and its negation can't both hold."""
        if gather(atoms, "enum"):
            return False  # The validator has already judged each member.
        for denied in gather(atoms, "not"):
            if all(self._clash([*atoms, *_conjuncts([way])], levels) for way in ways_to_fail(denied)):
                return True
        return False


def _next_on(trail: _Trail) -> Case | None:
    """Take the next option of the latest decision that has one left."""
    while trail:
        _, options = trail[-1]
        for _, narrowed in options:
            return narrowed
        trail.pop()
    return None


def _absent_or_satisfied(name: str, needs: Subschema | list[str], path: str) -> Fork:
    """The fork of a dependency: either the property is absent, or it is there with all that it needs."""
    if not isinstance(needs, Subschema):
        needs = Subschema({"required": needs}, path)
    absent = Subschema({"properties": {name: NOTHING}}, path)
    present = Subschema({"required": [name]}, path)
    return absent, all_of(path, present, needs)


def _bounds_clash(atoms: Sequence[Subschema]) -> bool:
    lows = gather(atoms, "minimum", "exclusiveMinimum")
    highs = gather(atoms, "maximum", "exclusiveMaximum")
    if not lows or not highs:
        return False
    low = max(lows)
    high = min(highs)
    if low == high:
        return low in gather(atoms, "exclusiveMinimum", "exclusiveMaximum")
    return bool(low > high)


def _are_all_denied(values: list[Json], atoms: Sequence[Subschema]) -> bool:
    denied = {identity(value) for enum in gather_denied(atoms, "enum") for value in enum}
    return denied.issuperset(map(identity, values))


def _conjuncts(subschemas: Iterable[Subschema]) -> list[Subschema]:
    """`subschemas`, and all that they bring in through `$ref` and `allOf`, depth first."""
    found: dict[Subschema, None] = {}
    pending = list(subschemas)
    pending.reverse()
    while pending:
        subschema = pending.pop()
        if subschema not in found:
            found[subschema] = None
            brought_in = [*gather([subschema], "$ref"), *subschema.keywords.get("allOf", ())]
            pending.extend(reversed(brought_in))
    return list(found)


def _is_unwelcome(option: Subschema, case: Case) -> bool:
    """Whether `option` would add a property that nothing in `case` declares, only to make a subschema fail."""
    if case.intrusive or not isinstance(option, Intrusion):
        return False
    return not any(option.name in declared for declared in gather(case.atoms, "properties"))


def _tags(atoms: Sequence[Subschema]) -> _Tags:
    """The enums that may tell an option of a large `oneOf` from the rest at a glance: its own, and its properties'."""
    rules: dict[str | None, Sequence[Subschema]] = {None: atoms}
    if types_of(atoms) == ["object"]:
        for required in chain.from_iterable(gather(atoms, "required")):
            rules[required] = _conjuncts(rules_for(atoms, required))
    tags: _Tags = {}
    for name, subschemas in rules.items():
        for enum in gather(subschemas, "enum"):
            tags[name] = set(map(identity, enum))
    return tags


def _tags_differ(one: _Tags, other: _Tags) -> bool:
    return any(name in other and values.isdisjoint(other[name]) for name, values in one.items())
