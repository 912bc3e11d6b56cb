"""Turns subschemas into generators."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from callsheet._errors import UnsupportedSchema
from callsheet._json import Json
from callsheet._json_pointer import extend
from callsheet._schema.by_type.arrays import Arrays
from callsheet._schema.by_type.base import Constants, ValueGenerator
from callsheet._schema.by_type.numbers import Numbers
from callsheet._schema.by_type.objects import Objects, rules_for
from callsheet._schema.by_type.strings import strings
from callsheet._schema.by_type.unions import Alternative, Branches, Checked, Union
from callsheet._schema.cases import Case, Splitter, members_of, types_of
from callsheet._schema.formats import FORMATS
from callsheet._schema.limits import MAX_VALUE_DEPTH, MAX_VALUE_SIZE, Budget, refusal
from callsheet._schema.subschema import ANYTHING, NOTHING, Subschema, all_accept, gather, path_of

_NUMERIC = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_KEYWORDS = {
    "null": set(),
    "boolean": set(),
    "integer": _NUMERIC,
    "number": _NUMERIC,
    "string": {"minLength", "maxLength", "pattern", "format"},
    "array": {"items", "prefixItems", "minItems", "maxItems", "uniqueItems", "contains", "unevaluatedItems"},
    "object": {"properties", "required", "additionalProperties", "patternProperties", "propertyNames"}
    | {"minProperties", "maxProperties", "unevaluatedProperties"},
}
_CLASSES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "string": (str,),
    "array": (list,),
    "object": (dict,),
}
_MAX_NESTED_SPLITS = 4
_APPROXIMATED = ("not", "oneOf", "if", "contains", "unevaluatedItems", "unevaluatedProperties")
"""With one of these keywords, a generator may build invalid values too, and the validator sifts them."""
_ANY_KEY = Subschema({"additionalProperties": ANYTHING})


def compile_schema(root: Subschema) -> Union:
    """The generator of `root`. Whatever would stop a later draw is raised here."""
    compiler = _Compiler()
    generator = compiler.generator_of([root])
    least = generator.least(MAX_VALUE_DEPTH)
    if least is None:
        raise compiler.blame([root], root.path)
    if least.size > MAX_VALUE_SIZE:
        raise refusal(root.path, f"its simplest value is past the limit of {MAX_VALUE_SIZE:,} values and characters")
    _build_all(generator)
    compiler.budget.lift()
    return generator


def _build_all(root: ValueGenerator) -> None:
    """Generators are built on first use. Asking each for its children builds them all now."""
    reached = {root}
    pending = [root]
    while pending:
        for child in pending.pop().children():
            if child not in reached:
                reached.add(child)
                pending.append(child)


class _Unknown(Exception):
    """Whether a case has values depends on subschemas that are still being split."""


class _Compiler:
    def __init__(self) -> None:
        self.budget = Budget()
        self._splitter = Splitter(self.budget)
        self._unions: dict[frozenset[Subschema], Union] = {}
        self._splitting: set[frozenset[Subschema]] = set()
        self._typed: dict[tuple[str, frozenset[Subschema]], ValueGenerator] = {}

    def generator_of(self, subschemas: Iterable[Subschema]) -> Union:
        subschemas = [subschema for subschema in subschemas if subschema.keywords]
        key = frozenset(subschemas)
        if key not in self._unions:
            self.budget.spend(3, path_of(subschemas))
            self._unions[key] = Union(subschemas, self._split)
        return self._unions[key]

    def blame(self, subschemas: Sequence[Subschema], path: str) -> UnsupportedSchema:
        """The refusal for subschemas that have no value, at the innermost place that is the cause."""
        visited = {frozenset(subschemas)}
        for depth in reversed(range(MAX_VALUE_DEPTH)):
            atoms = self._splitter.start(subschemas).atoms
            for rules, inner_path in _needed_children(atoms, path):
                if not self.generator_of(rules).least(depth):
                    subschemas = rules
                    path = inner_path
                    break
            else:
                return _unsatisfiable(atoms, path)
            if frozenset(subschemas) in visited:
                return refusal(path, "no value satisfies it, because it requires itself without end")
            visited.add(frozenset(subschemas))
        return refusal(path, f"a value would be nested deeper than the limit of {MAX_VALUE_DEPTH} levels")

    def _split(self, subschemas: Sequence[Subschema]) -> Branches:
        key = frozenset(subschemas)
        if key in self._splitting or len(self._splitting) > _MAX_NESTED_SPLITS:
            raise _Unknown
        self._splitting.add(key)
        try:
            start = self._splitter.start(subschemas)
            cases = self._cases(start, subschemas)
        finally:
            self._splitting.remove(key)
        branches: list[Alternative] = []
        for case, toured in cases:
            branches.extend(self._branches(case, subschemas, toured))
        share_properties = len(start.forks) > 1 or bool(gather(start.atoms, "properties"))
        return Branches(branches, share_properties)

    def _cases(self, start: Case, subschemas: Sequence[Subschema]) -> list[tuple[Case, bool]]:
        """The different cases of `start`, each with whether the tour of boundaries visits it."""
        has_values = partial(self._may_have_values, subschemas)
        covering = self._splitter.covering(start, has_values)
        if not covering:
            covering = self._splitter.covering(replace(start, intrusive=True), has_values)
        cases = {frozenset(case.atoms): (case, True) for case in covering}
        if len(start.forks) > 1 or any(gather(case.atoms, "not") for case in covering):
            for case in self._splitter.extra(start):
                cases.setdefault(frozenset(case.atoms), (case, False))
        return list(cases.values())

    def _may_have_values(self, subschemas: Sequence[Subschema], case: Case) -> bool:
        try:
            return any(
                branch.generator.least(MAX_VALUE_DEPTH) for branch in self._branches(case, subschemas, toured=True)
            )
        except _Unknown:
            return True

    def _branches(self, case: Case, subschemas: Sequence[Subschema], toured: bool) -> Iterator[Alternative]:
        """One branch for a case's enum, or else one for each type that it allows."""
        atoms = case.atoms
        types = types_of(atoms)
        members = members_of(atoms)
        if members is not None:
            if "number" not in types:
                members = [_as_int(member) for member in members]
            yield Alternative(Constants(members), partial(all_accept, atoms), toured=toured)
            return
        stated = _stated_keywords(atoms)
        meant = _meant_types(types, stated)
        for name in types:
            if name == "integer" and "number" in types:
                continue
            relevant = [atom for atom in atoms if atom.denies or not _KEYWORDS[name].isdisjoint(atom.keywords)]
            if name == "object" and not stated:
                typed = self._typed_generator(name, [_ANY_KEY])
            else:
                typed = self._typed_generator(name, relevant)
            generator = typed
            if gather(atoms, *_APPROXIMATED):
                generator = Checked(typed, subschemas, self.budget)
            is_container = name in ("array", "object")
            yield Alternative(
                generator,
                partial(_fits_as, name, atoms),
                referenced=typed if is_container and "$ref" in stated else None,
                toured=toured,
                opaque=is_container and not relevant,
                fallback=name not in meant,
            )

    def _typed_generator(self, name: str, atoms: Sequence[Subschema]) -> ValueGenerator:
        key = (name, frozenset(atoms))
        if key not in self._typed:
            match name:
                case "null":
                    self._typed[key] = Constants([None])
                case "boolean":
                    self._typed[key] = Constants([False, True])
                case "integer" | "number":
                    self._typed[key] = Numbers(atoms, whole=name == "integer")
                case "string":
                    self._typed[key] = strings(atoms)
                case "array":
                    self._typed[key] = Arrays(atoms, self.generator_of)
                case _:
                    self._typed[key] = Objects(atoms, self.generator_of)
        return self._typed[key]


def _fits_as(type_name: str, atoms: Sequence[Subschema], value: Json) -> bool:
    return type(value) in _CLASSES[type_name] and all_accept(atoms, value)


def _stated_keywords(atoms: Sequence[Subschema]) -> set[str]:
    """The keywords of `atoms`. A format that is not known says nothing, and does not count."""
    stated = set()
    for atom in atoms:
        for keyword, value in atom.keywords.items():
            if keyword != "format" or value in FORMATS:
                stated.add(keyword)
    return stated


def _meant_types(types: list[str], stated: set[str]) -> list[str]:
    """With no `type`, the other keywords say which of `types` the author had in mind."""
    if "type" in stated:
        return types
    hinted = [name for name in types if _KEYWORDS[name] & stated]
    return hinted or types


def _unsatisfiable(atoms: Sequence[Subschema], path: str) -> UnsupportedSchema:
    if NOTHING in atoms:
        return refusal(path, "no value was found that satisfies it")
    stated = {keyword for atom in atoms for keyword in atom.keywords} - {"$ref"}
    return refusal(path, f"no value was found that satisfies these keywords together: {', '.join(sorted(stated))}")


def _needed_children(atoms: Sequence[Subschema], path: str) -> Iterator[tuple[list[Subschema], str]]:
    """The subschemas, with a path, of each property or item that a value can't go without."""
    types = types_of(atoms)
    if "object" in types:
        for names in gather(atoms, "required"):
            for name in names:
                yield _placed(rules_for(atoms, name), extend(path, "properties", name))
    if "array" in types:
        count = max(gather(atoms, "minItems"), default=0)
        prefix: list[Subschema] = max(gather(atoms, "prefixItems"), key=len, default=[])
        for rule in prefix[:count]:
            yield _placed([rule], extend(path, "prefixItems"))
        if count > len(prefix):
            yield _placed(gather(atoms, "items"), extend(path, "items"))


def _placed(rules: list[Subschema], otherwise: str) -> tuple[list[Subschema], str]:
    for rule in rules:
        if rule not in (ANYTHING, NOTHING):  # These two are shared, and so have no path of their own.
            return rules, rule.path
    return rules, otherwise


def _as_int(value: Json) -> Json:
    return int(value) if isinstance(value, float) else value
