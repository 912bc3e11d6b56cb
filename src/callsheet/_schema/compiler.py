"""Turns subschemas into generators."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from callsheet._errors import UnsupportedSchema
from callsheet._json import Json
from callsheet._json_pointer import extend
from callsheet._schema.cases import Case, Splitter, members_of, types_of
from callsheet._schema.formats import FORMATS
from callsheet._schema.generators.arrays import Arrays
from callsheet._schema.generators.base import Constants, ValueGenerator
from callsheet._schema.generators.numbers import Numbers
from callsheet._schema.generators.objects import Objects, rules_for
from callsheet._schema.generators.strings import strings
from callsheet._schema.generators.unions import Branch, Branches, Checked, Union
from callsheet._schema.limits import MAX_VALUE_DEPTH, MAX_VALUE_SIZE, Budget, refusal
from callsheet._schema.subschema import ANYTHING, NOTHING, Subschema, gather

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
    reached: set[ValueGenerator] = {generator}
    pending: list[ValueGenerator] = [generator]
    while pending:
        fresh = [child for child in dict.fromkeys(pending.pop().children()) if child not in reached]
        reached.update(fresh)
        pending += fresh
    compiler.budget.lift()
    return generator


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
            self.budget.spend(3, subschemas[0].path if subschemas else "#")
            self._unions[key] = Union(subschemas, self._split)
        return self._unions[key]

    def blame(self, subschemas: Sequence[Subschema], path: str) -> UnsupportedSchema:
        """The refusal for subschemas that have no value, at the innermost place that is at fault."""
        visited = {frozenset(subschemas)}
        for depth in range(MAX_VALUE_DEPTH - 1, -1, -1):
            atoms = self._splitter.start(subschemas).atoms
            needed = _needed_parts(atoms, path)
            culprit = next((part for part in needed if not self.generator_of(part[0]).least(depth)), None)
            if culprit is None:
                stated = {keyword for atom in atoms for keyword in atom.keywords} - {"$ref"}
                rules = "it" if NOTHING in atoms else f"these keywords together: {', '.join(sorted(stated))}"
                return refusal(path, f"no value was found that satisfies {rules}")
            subschemas, path = culprit
            if frozenset(subschemas) in visited:
                return refusal(path, "no value satisfies it, because it requires itself without end")
            visited.add(frozenset(subschemas))
        return refusal(path, f"a value would be nested deeper than the limit of {MAX_VALUE_DEPTH} levels")

    def _split(self, subschemas: Sequence[Subschema]) -> Branches:
        if frozenset(subschemas) in self._splitting or len(self._splitting) > _MAX_NESTED_SPLITS:
            raise _Unknown
        self._splitting.add(frozenset(subschemas))
        try:
            start = self._splitter.start(subschemas)
            has_values = partial(self._may_have_values, subschemas)
            covering = self._splitter.covering(start, has_values)
            covering = covering or self._splitter.covering(replace(start, intrusive=True), has_values)
            cases = {frozenset(case.atoms): (case, True) for case in covering}
            if len(start.forks) > 1 or any(gather(case.atoms, "not") for case in covering):
                for case in self._splitter.extra(start):
                    cases.setdefault(frozenset(case.atoms), (case, False))
        finally:
            self._splitting.remove(frozenset(subschemas))
        branches = [branch for case, toured in cases.values() for branch in self._branches(case, subschemas, toured)]
        return Branches(branches, share_properties=len(start.forks) > 1 or bool(gather(start.atoms, "properties")))

    def _may_have_values(self, subschemas: Sequence[Subschema], case: Case) -> bool:
        try:
            return any(
                branch.generator.least(MAX_VALUE_DEPTH) for branch in self._branches(case, subschemas, toured=True)
            )
        except _Unknown:
            return True

    def _branches(self, case: Case, subschemas: Sequence[Subschema], toured: bool) -> Iterator[Branch]:
        atoms = case.atoms
        types = types_of(atoms)

        def holds(classes: tuple[type, ...] | None, value: Json) -> bool:
            return (classes is None or type(value) in classes) and all(atom.accepts(value) for atom in atoms)

        members = members_of(atoms)
        if members is not None:
            members = members if "number" in types else list(map(_as_int, members))
            yield Branch(Constants(members), partial(holds, None), toured=toured)
            return
        # With no `type`, the other keywords say which one the author had in mind.
        stated = {key for atom in atoms for key, value in atom.keywords.items() if key != "format" or value in FORMATS}
        meant = types if "type" in stated else [name for name in types if _KEYWORDS[name] & stated] or types
        for name in types:
            if name == "integer" and "number" in types:
                continue
            relevant = [atom for atom in atoms if atom.denies or not _KEYWORDS[name].isdisjoint(atom.keywords)]
            generator = self._typed_generator(name, [_ANY_KEY] if name == "object" and not stated else relevant)
            is_container = name in ("array", "object")
            yield Branch(
                Checked(generator, subschemas, self.budget) if gather(atoms, *_APPROXIMATED) else generator,
                partial(holds, _CLASSES[name]),
                referenced=generator if is_container and "$ref" in stated else None,
                toured=toured,
                opaque=is_container and not relevant,
                fallback=name not in meant,
            )

    def _typed_generator(self, name: str, atoms: Sequence[Subschema]) -> ValueGenerator:
        key = (name, frozenset(atoms))
        if key not in self._typed:
            match name:
                case "null" | "boolean":
                    self._typed[key] = Constants([None] if name == "null" else [False, True])
                case "integer" | "number":
                    self._typed[key] = Numbers(atoms, whole=name == "integer")
                case "string":
                    self._typed[key] = strings(atoms)
                case "array":
                    self._typed[key] = Arrays(atoms, self.generator_of)
                case _:
                    self._typed[key] = Objects(atoms, self.generator_of)
        return self._typed[key]


def _needed_parts(atoms: Sequence[Subschema], path: str) -> Iterator[tuple[list[Subschema], str]]:
    """The subschemas, with a path, of each property or item that a value can't go without."""

    def place(rules: list[Subschema], otherwise: str) -> tuple[list[Subschema], str]:
        return rules, next((rule.path for rule in rules if rule not in (ANYTHING, NOTHING)), otherwise)

    if "object" in types_of(atoms):
        for names in gather(atoms, "required"):
            yield from (place(rules_for(atoms, name), extend(path, "properties", name)) for name in names)
    if "array" in types_of(atoms):
        count = max(gather(atoms, "minItems"), default=0)
        prefix: list[Subschema] = max(gather(atoms, "prefixItems"), key=len, default=[])
        yield from (place([rule], extend(path, "prefixItems")) for rule in prefix[:count])
        if count > len(prefix):
            yield place(gather(atoms, "items"), extend(path, "items"))


def _as_int(value: Json) -> Json:
    return int(value) if isinstance(value, float) else value
