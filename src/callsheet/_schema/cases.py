"""Splits subschemas with combinators into cases without any: lists of subschemas that must simply all hold."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from callsheet._json import Json
from callsheet._schema.generators.objects import rules_for
from callsheet._schema.limits import Budget
from callsheet._schema.negation import Intrusion, negated, ways_to_fail
from callsheet._schema.reader import TYPES
from callsheet._schema.subschema import ANYTHING, NOTHING, Subschema, gather
from callsheet._schema.values import identity

Fork = tuple[Subschema, ...]
"""At least one of these must hold."""

_EXTRA_CASES = 24
_LONG_CHAIN = 8
_IDLE = frozenset({"allOf", "$ref", "if", "then", "else"})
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


def types_of(atoms: Sequence[Subschema]) -> list[str]:
    """The types that all of `atoms` allow. Where that includes "number", "integer" is listed too."""
    types = list(TYPES)
    for allowed in gather(atoms, "type"):
        types = [name for name in types if name in allowed or (name == "integer" and "number" in allowed)]
    return types


def members_of(atoms: Sequence[Subschema]) -> list[Json] | None:
    """The values that the atoms' enums leave, or None where there is no enum."""
    enums = gather(atoms, "enum")
    if not enums:
        return None
    return [
        value for value in min(enums, key=len) if all(atom.accepts(value) for atom in atoms if atom is not ANYTHING)
    ]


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
                    if option is fork[0] and len(case.forks) > _LONG_CHAIN and self._settled.get(fork) in taken:
                        continue  # In a long chain of conditions on one tag, meeting one is failing the rest.
                    cover(narrowed, narrowed.forks[len(case.forks) - 1 :])
                    if option not in taken:
                        # The quick look that guides `_complete` can miss a clash, and the option would be lost.
                        completions = islice(self._complete(narrowed), _EXTRA_CASES)
                        for complete in islice(filter(has_values, completions) if narrowed.forks else completions, 1):
                            cases.append(complete)
                            taken.update(complete.atoms)

        cover(start, start.forks)
        return cases

    def extra(self, start: Case) -> Iterable[Case]:
        """Further combinations, for a random search to try."""
        return islice(self._complete(start), _EXTRA_CASES) if start.forks else ()

    def _complete(self, start: Case) -> Iterator[Case]:
        """Every way to settle the forks of `start`, depth first."""
        trail: list[tuple[Case, Iterator[tuple[Subschema, Case]]]] = []
        case: Case | None = start
        while case:
            if not case.forks:
                yield case
            elif first := next(options := self._options(case, case.forks[0]), None):
                trail.append((case, chain([first], options)))
            else:
                # Decisions that have no part in this dead end need not be tried again.
                fork = case.forks[0]
                while trail and fork in trail[-1][0].forks and not next(self._options(trail[-1][0], fork), None):
                    trail.pop()
            case = None
            while trail and not case:
                if following := next(trail[-1][1], None):
                    case = following[1]
                else:
                    trail.pop()

    def _options(self, case: Case, fork: Fork) -> Iterator[tuple[Subschema, Case]]:
        rest = replace(case, forks=tuple(other for other in case.forks if other is not fork))
        denied = self._denied.get(fork)
        if denied and self._clash([*case.atoms, *_conjuncts([denied])], 2):
            settled = self._settled.setdefault(fork, Subschema({}, denied.path))
            yield settled, replace(rest, atoms=(*rest.atoms, settled))
            return
        found = False
        for option in fork:
            if found and isinstance(option, Intrusion) and not (case.intrusive or _declares(case.atoms, option.name)):
                continue
            narrowed = self._add(rest, [option])
            if not self._clash(narrowed.atoms, 2):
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

        def every(*subschemas: Subschema) -> Subschema:
            return Subschema({"allOf": list(subschemas)}, subschema.path)

        if "anyOf" in keywords:
            yield tuple(keywords["anyOf"])
        if "oneOf" in keywords:
            options = keywords["oneOf"]
            parts, denials = [_conjuncts([option]) for option in options], [*map(negated, options)]
            tags = [_tags(atoms) for atoms in parts]
            yield tuple(
                every(
                    option,
                    *(
                        denials[other]
                        for other in range(len(options))
                        if other != index
                        and not _tags_differ(tags[index], tags[other])
                        and not self._clash(parts[index] + parts[other], 2)
                    ),
                )
                for index, option in enumerate(options)
            )
        if "if" in keywords and ("then" in keywords or "else" in keywords):
            condition = keywords["if"]
            met = every(condition, keywords.get("then", ANYTHING))
            fork = every(negated(condition), keywords.get("else", ANYTHING)), met
            if "else" not in keywords:
                self._denied[fork] = condition
            yield fork
        for name, needs in chain(
            *(rules.items() for rules in gather([subschema], "dependentRequired", "dependentSchemas"))
        ):
            rule = needs if isinstance(needs, Subschema) else Subschema({"required": needs}, subschema.path)
            yield (
                Subschema({"properties": {name: NOTHING}}, subschema.path),
                every(Subschema({"required": [name]}, subschema.path), rule),
            )
        if "not" in keywords:
            if ways := tuple(ways_to_fail(keywords["not"])):
                self._denied[ways] = keywords["not"]
            yield ways

    def _clash(self, atoms: Sequence[Subschema], levels: int) -> bool:
        """Whether a quick look, `levels` properties deep, shows that no value fits all of `atoms`."""
        path, count = atoms[0].path if atoms else "#", len(atoms)
        atoms = [atom for atom in atoms if atom.denies or not _IDLE.issuperset(atom.keywords)]
        self._budget.spend(2 + count // 40 + len(atoms) // 4, path)
        members = members_of(atoms)
        if members is not None:
            return not members
        return all(self._type_clashes(name, atoms, levels) for name in types_of(atoms))

    def _type_clashes(self, name: str, atoms: Sequence[Subschema], levels: int) -> bool:
        if name in ("integer", "number"):
            lows = [(bound, False) for bound in gather(atoms, "minimum")]
            lows += [(bound, True) for bound in gather(atoms, "exclusiveMinimum")]
            highs = [(bound, False) for bound in gather(atoms, "maximum")]
            highs += [(bound, True) for bound in gather(atoms, "exclusiveMaximum")]
            return any(low > high or (low == high and (a or b)) for low, a in lows for high, b in highs)
        if name not in _RANGES:
            left = {identity(None)} if name == "null" else {identity(True), identity(False)}
            return not left.difference(identity(value) for atom in atoms for value in atom.denies.get("enum", ()))
        required = dict.fromkeys(chain.from_iterable(gather(atoms, "required") if name == "object" else ()))
        low, high = _RANGES[name]
        if any(most < max([len(required), *gather(atoms, low)]) for most in gather(atoms, high)):
            return True
        self._budget.spend(len(required) * len(atoms) // 40, atoms[0].path if atoms else "#")
        return bool(levels) and any(self._rules_clash(rules_for(atoms, key), levels - 1) for key in required)

    def _rules_clash(self, rules: list[Subschema], levels: int) -> bool:
        key = (frozenset(rules), levels)
        if key not in self._clashes:
            self._clashes[key] = False
            atoms = _conjuncts(rules)
            # One more step through a `not` is what tells that `if` and its negation can't both hold.
            self._clashes[key] = self._clash(atoms, levels) or any(
                all(self._clash([*atoms, *_conjuncts([way])], levels) for way in ways_to_fail(denied))
                for denied in (gather(atoms, "not") if not gather(atoms, "enum") else ())
            )
        return self._clashes[key]


def _conjuncts(subschemas: Iterable[Subschema]) -> list[Subschema]:
    """`subschemas`, and all that they bring in through `$ref` and `allOf`."""
    found: dict[Subschema, None] = {}
    pending = list(subschemas)[::-1]
    while pending:
        if (subschema := pending.pop()) not in found:
            found[subschema] = None
            pending += [*gather([subschema], "$ref"), *subschema.keywords.get("allOf", ())][::-1]
    return list(found)


def _declares(atoms: Sequence[Subschema], name: str) -> bool:
    return any(name in named for named in gather(atoms, "properties"))


def _tags(atoms: Sequence[Subschema]) -> dict[str | None, set[object]]:
    """The enums that may tell an option of a large `oneOf` from the rest at a glance: its own, and its properties'."""
    rules: dict[str | None, Sequence[Subschema]] = {None: atoms}
    if types_of(atoms) == ["object"]:
        rules |= {name: _conjuncts(rules_for(atoms, name)) for name in chain.from_iterable(gather(atoms, "required"))}
    return {name: set(map(identity, enum)) for name, subschemas in rules.items() for enum in gather(subschemas, "enum")}


def _tags_differ(one: dict[str | None, set[object]], other: dict[str | None, set[object]]) -> bool:
    return any(name in other and values.isdisjoint(other[name]) for name, values in one.items())
