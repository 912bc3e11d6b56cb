"""Turns subschemas into shapes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from callsheet._errors import UnsupportedSchema
from callsheet._json import Json
from callsheet._schema.cases import Case, Splitter, members_of, types_of
from callsheet._schema.formats import FORMATS
from callsheet._schema.limits import MAX_VALUE_DEPTH, MAX_VALUE_SIZE, Budget, refusal
from callsheet._schema.node import ANYTHING, NOTHING, Node, gather
from callsheet._schema.shapes.arrays import Arrays
from callsheet._schema.shapes.base import Constants, Shape
from callsheet._schema.shapes.numbers import Numbers
from callsheet._schema.shapes.objects import Objects, rules_for
from callsheet._schema.shapes.strings import strings
from callsheet._schema.shapes.unions import Branch, Branches, Checked, Union
from callsheet._schema.values import pointer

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
_ANY_KEY = Node({"additionalProperties": ANYTHING})


def compile_schema(root: Node) -> Union:
    """The shape of `root`. Whatever would stop a later draw is raised here."""
    compiler = _Compiler()
    shape = compiler.shape_of([root])
    least = shape.least(MAX_VALUE_DEPTH)
    if least is None:
        raise compiler.blame([root], root.path)
    if least.size > MAX_VALUE_SIZE:
        raise refusal(root.path, f"its simplest value is past the limit of {MAX_VALUE_SIZE:,} values and characters")
    reached: set[Shape] = {shape}
    pending: list[Shape] = [shape]
    while pending:
        fresh = [child for child in dict.fromkeys(pending.pop().children()) if child not in reached]
        reached.update(fresh)
        pending += fresh
    compiler.budget.lift()
    return shape


class _Unknown(Exception):
    """Whether a case has values depends on subschemas that are still being split."""


class _Compiler:
    def __init__(self) -> None:
        self.budget = Budget()
        self._splitter = Splitter(self.budget)
        self._unions: dict[frozenset[Node], Union] = {}
        self._splitting: set[frozenset[Node]] = set()
        self._typed: dict[tuple[str, frozenset[Node]], Shape] = {}

    def shape_of(self, nodes: Iterable[Node]) -> Union:
        nodes = [node for node in nodes if node.keywords]
        key = frozenset(nodes)
        if key not in self._unions:
            self.budget.spend(3, nodes[0].path if nodes else "#")
            self._unions[key] = Union(nodes, self._split)
        return self._unions[key]

    def blame(self, nodes: Sequence[Node], path: str) -> UnsupportedSchema:
        """The refusal for subschemas that have no value, at the innermost place that is at fault."""
        visited = {frozenset(nodes)}
        for depth in range(MAX_VALUE_DEPTH - 1, -1, -1):
            atoms = self._splitter.start(nodes).atoms
            needed = _needed_parts(atoms, path)
            culprit = next((part for part in needed if not self.shape_of(part[0]).least(depth)), None)
            if culprit is None:
                stated = {keyword for atom in atoms for keyword in atom.keywords} - {"$ref"}
                rules = "it" if NOTHING in atoms else f"these keywords together: {', '.join(sorted(stated))}"
                return refusal(path, f"no value was found that satisfies {rules}")
            nodes, path = culprit
            if frozenset(nodes) in visited:
                return refusal(path, "no value satisfies it, because it requires itself without end")
            visited.add(frozenset(nodes))
        return refusal(path, f"a value would be nested deeper than the limit of {MAX_VALUE_DEPTH} levels")

    def _split(self, nodes: Sequence[Node]) -> Branches:
        if frozenset(nodes) in self._splitting or len(self._splitting) > _MAX_NESTED_SPLITS:
            raise _Unknown
        self._splitting.add(frozenset(nodes))
        try:
            start = self._splitter.start(nodes)
            has_values = partial(self._may_have_values, nodes)
            covering = self._splitter.covering(start, has_values)
            covering = covering or self._splitter.covering(replace(start, intrusive=True), has_values)
            cases = {frozenset(case.atoms): (case, True) for case in covering}
            if len(start.forks) > 1 or any(gather(case.atoms, "not") for case in covering):
                for case in self._splitter.extra(start):
                    cases.setdefault(frozenset(case.atoms), (case, False))
        finally:
            self._splitting.remove(frozenset(nodes))
        branches = [branch for case, toured in cases.values() for branch in self._branches(case, nodes, toured)]
        return Branches(branches, share_properties=len(start.forks) > 1 or bool(gather(start.atoms, "properties")))

    def _may_have_values(self, nodes: Sequence[Node], case: Case) -> bool:
        try:
            return any(branch.shape.least(MAX_VALUE_DEPTH) for branch in self._branches(case, nodes, toured=True))
        except _Unknown:
            return True

    def _branches(self, case: Case, nodes: Sequence[Node], toured: bool) -> Iterator[Branch]:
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
            shape = self._typed_shape(name, [_ANY_KEY] if name == "object" and not stated else relevant)
            is_container = name in ("array", "object")
            yield Branch(
                Checked(shape, nodes, self.budget) if gather(atoms, *_APPROXIMATED) else shape,
                partial(holds, _CLASSES[name]),
                referenced=shape if is_container and "$ref" in stated else None,
                toured=toured,
                opaque=is_container and not relevant,
                fallback=name not in meant,
            )

    def _typed_shape(self, name: str, atoms: Sequence[Node]) -> Shape:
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
                    self._typed[key] = Arrays(atoms, self.shape_of)
                case _:
                    self._typed[key] = Objects(atoms, self.shape_of)
        return self._typed[key]


def _needed_parts(atoms: Sequence[Node], path: str) -> Iterator[tuple[list[Node], str]]:
    """The subschemas, with a path, of each property or item that a value can't go without."""

    def place(rules: list[Node], otherwise: str) -> tuple[list[Node], str]:
        return rules, next((rule.path for rule in rules if rule not in (ANYTHING, NOTHING)), otherwise)

    if "object" in types_of(atoms):
        for names in gather(atoms, "required"):
            yield from (place(rules_for(atoms, name), pointer(path, "properties", name)) for name in names)
    if "array" in types_of(atoms):
        count = max(gather(atoms, "minItems"), default=0)
        prefix: list[Node] = max(gather(atoms, "prefixItems"), key=len, default=[])
        yield from (place([rule], pointer(path, "prefixItems")) for rule in prefix[:count])
        if count > len(prefix):
            yield place(gather(atoms, "items"), pointer(path, "items"))


def _as_int(value: Json) -> Json:
    return int(value) if isinstance(value, float) else value
