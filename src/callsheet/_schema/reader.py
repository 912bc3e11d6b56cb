"""Reads a user's schema into subschemas, refusing one that is invalid, too large, or leans on another document."""

import reprlib
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin

from callsheet._json import Json, JsonObject
from callsheet._json_pointer import extend, follow
from callsheet._schema import limits
from callsheet._schema.drafts import modernise
from callsheet._schema.limits import refusal
from callsheet._schema.patterns import parse
from callsheet._schema.subschema import ANYTHING, NOTHING, ONE_SCHEMA, SCHEMA_LIST, SCHEMA_MAP, Subschema
from callsheet._schema.values import identity, is_json, is_number, is_text

TYPES = ("null", "boolean", "integer", "number", "string", "array", "object")


def _is_count(value: Json) -> bool:
    return is_number(value) and value >= 0 and value == int(value)


def _are_names(value: Json) -> bool:
    return isinstance(value, list) and all(map(is_text, value))


def _are_types(value: Json) -> bool:
    if isinstance(value, list) and value:
        return all(name in TYPES for name in value)
    return value in TYPES


def _are_lists_of_names(value: Json) -> bool:
    return isinstance(value, dict) and all(map(_are_names, value.values()))


_COUNTS = [f"{end}{unit}" for end in ("min", "max") for unit in ("Length", "Items", "Properties", "Contains")]
_FORMS: dict[str, tuple[Callable[[Json], bool], str]] = {
    "type": (_are_types, f"one of {', '.join(TYPES)}, or a list of those"),
    "enum": (lambda value: isinstance(value, list), "a list"),
    "const": (lambda value: True, "a value"),
    "required": (_are_names, "a list of names"),
    "dependentRequired": (_are_lists_of_names, "an object of lists of names"),
    "multipleOf": (lambda value: is_number(value) and value > 0, "a number above 0"),
    "uniqueItems": (lambda value: isinstance(value, bool), "true or false"),
    **dict.fromkeys(("pattern", "format", "$ref"), (is_text, "a string")),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), (is_number, "a finite number")),
    **dict.fromkeys(_COUNTS, (_is_count, "a whole number, 0 or more")),
    **dict.fromkeys(SCHEMA_LIST, (lambda value: isinstance(value, list) and bool(value), "a list of schemas")),
    **dict.fromkeys(SCHEMA_MAP, (lambda value: isinstance(value, dict), "an object of schemas")),
    **dict.fromkeys(ONE_SCHEMA, (lambda value: isinstance(value, dict | bool), "a schema")),
}
"""Each keyword that counts, with a check of its value and the words for what that must be."""

_HOLD_NO_KEYWORDS = SCHEMA_MAP | {"$defs", "definitions", "default", "examples", "enum"}
"""The keys of an object under one of these are names or data, so an `id` among them identifies nothing."""


def read(schema: object) -> Subschema:
    return _Reader(_plain_copy(schema)).read()


def _plain_copy(schema: object) -> Json:
    """`schema` as dicts and lists, once it is known to be within the limits."""
    count = 0

    def copy(value: object, steps: tuple[str | int, ...]) -> Json:
        nonlocal count
        count += 1
        if count > limits.MAX_SCHEMA_VALUES:
            raise refusal("#", f"the schema holds more than the limit of {limits.MAX_SCHEMA_VALUES:,} values")
        if len(steps) > limits.MAX_SCHEMA_DEPTH:
            reason = f"the schema is nested deeper than the limit of {limits.MAX_SCHEMA_DEPTH} levels"
            raise refusal(extend("#", *steps[:6], "..."), reason)
        if isinstance(value, Mapping):
            for key in value:
                if not is_text(key):
                    raise refusal(extend("#", *steps), f"the key {reprlib.repr(key)} is not a JSON string")
            return {key: copy(child, (*steps, key)) for key, child in value.items()}
        if isinstance(value, list | tuple):
            return [copy(child, (*steps, index)) for index, child in enumerate(value)]
        return value.value if isinstance(value, Enum) else value

    return copy(schema, ())


class _Location(NamedTuple):
    path: str
    base: str
    """The URI that a reference here is relative to."""


class _Weight(NamedTuple):
    subschemas: int
    depth: int


class _Reader:
    """Makes each subschema empty at first and fills it later, so that a schema can refer to itself."""

    def __init__(self, document: Json) -> None:
        self._document = document
        self._subschemas: dict[int, Subschema] = {}
        self._unread: list[tuple[Subschema, JsonObject]] = []
        self._locations: dict[int, _Location] = {}
        """The location of each object in the document, by its `id()`."""
        self._named: dict[str, Json] = {"": document}
        """What each `$id` and anchor names."""
        self._index(document, path="#", base="", is_schema=True)

    def read(self) -> Subschema:
        root = self._subschema(self._document, "#")
        while self._unread:
            self._fill(*self._unread.pop())
        weights: dict[Subschema, _Weight] = {}
        for subschema in self._subschemas.values():
            _weigh(subschema, weights, ())
        return root

    def _index(self, value: Json, path: str, base: str, *, is_schema: bool) -> None:
        """Note the location of each object in `value`, and what each `$id` and anchor names."""
        if isinstance(value, list):
            for index, child in enumerate(value):
                self._index(child, extend(path, index), base, is_schema=is_schema)
        if not isinstance(value, dict):
            return
        if is_schema:
            name = value.get("$id", value.get("id"))
            if isinstance(name, str):
                base, fragment = _join(base, name, path)
                uri = f"{base}#{fragment}" if fragment else base
                self._named.setdefault(uri, value)
            for keyword in ("$anchor", "$dynamicAnchor"):
                if keyword in value:
                    self._named.setdefault(f"{base}#{value[keyword]}", value)
        self._locations[id(value)] = _Location(path, base)
        for key, child in value.items():
            if isinstance(child, dict | list):
                holds_names = is_schema and key in _HOLD_NO_KEYWORDS
                self._index(child, extend(path, key), base, is_schema=not holds_names)

    def _subschema(self, schema: Json, path: str) -> Subschema:
        if isinstance(schema, bool):
            return ANYTHING if schema else NOTHING
        if not isinstance(schema, dict):
            raise refusal(path, f"a schema must be an object or a boolean, not {reprlib.repr(schema)}")
        if id(schema) not in self._subschemas:
            subschema = Subschema({}, self._locations[id(schema)].path)
            self._subschemas[id(schema)] = subschema
            self._unread.append((subschema, schema))
        return self._subschemas[id(schema)]

    def _fill(self, subschema: Subschema, schema: JsonObject) -> None:
        modern, spelled = modernise(schema)
        keywords = subschema.keywords
        for keyword, value in modern.items():
            if keyword in _FORMS:
                path = extend(subschema.path, spelled.get(keyword, keyword))
                is_well_formed, form = _FORMS[keyword]
                if not is_well_formed(value):
                    raise refusal(path, f"must be {form}, not {reprlib.repr(value)}")
                keywords[keyword] = self._convert(keyword, value, path, self._locations[id(schema)].base)
        if "const" in keywords:
            [only] = keywords.pop("const")
            members = keywords.get("enum", [only])
            keywords["enum"] = [member for member in members if identity(member) == identity(only)]

    def _convert(self, keyword: str, value: Json, path: str, base: str) -> Any:
        """A well-formed keyword's value, as `Subschema.keywords` holds it."""
        if keyword == "$ref":
            return self._subschema(self._resolve(value, base, path), path)
        if keyword in ONE_SCHEMA:
            return self._subschema(value, path)
        if keyword in SCHEMA_LIST:
            return [self._subschema(child, extend(path, index)) for index, child in enumerate(value)]
        if keyword == "pattern":
            _check_pattern(value, path)
        if keyword == "patternProperties":
            for pattern in value:
                _check_pattern(pattern, path)
        if keyword in SCHEMA_MAP:
            return {name: self._subschema(child, extend(path, name)) for name, child in value.items()}
        if keyword == "type" and isinstance(value, str):
            return [value]
        if keyword in ("type", "required"):
            return list(dict.fromkeys(value))
        if keyword == "dependentRequired":
            return {name: list(dict.fromkeys(needs)) for name, needs in value.items()}
        if keyword in ("enum", "const"):
            members = value if keyword == "enum" else [value]
            if not is_json(members):
                raise refusal(path, f"must hold only JSON values, not {reprlib.repr(value)}")
            return list({identity(member): member for member in members}.values())
        if keyword in _COUNTS:
            limit = limits.MAX_LENGTH if keyword == "minLength" else limits.MAX_COUNT
            if keyword.startswith("min") and value > limit:
                raise refusal(path, f"is past the limit of {limit:,}")
            return min(int(value), 2**53)
        return value

    def _resolve(self, reference: str, base: str, path: str) -> Json:
        document, fragment = _join(base, reference, path)
        if document not in self._named:
            # A query or a password in the address may be a secret.
            address = document.partition("?")[0].rpartition("@")[2]
            raise refusal(path, f"{address!r} is a remote $ref, which is never fetched. Copy its schema into $defs.")
        try:
            if fragment and not fragment.startswith("/"):
                return self._named[f"{document}#{fragment}"]
            return follow(self._named[document], unquote(fragment))
        except LookupError:
            raise refusal(path, f"{'#' + fragment!r} points to nothing in the schema") from None


def _check_pattern(pattern: str, path: str) -> None:
    try:
        parse(pattern)
    except ValueError as error:
        raise refusal(path, f"{reprlib.repr(pattern)} {error}") from None


def _join(base: str, reference: str, path: str) -> tuple[str, str]:
    """The URI of the document that `reference` names, and the fragment within it."""
    document, _, fragment = reference.partition("#")
    if not document:
        return base, fragment
    try:
        return urljoin(base, document), fragment
    except ValueError:
        raise refusal(path, "holds an address that is no URI") from None


def _weigh(subschema: Subschema, known: dict[Subschema, _Weight], above: tuple[Subschema, ...]) -> _Weight:
    """How many subschemas judge the same value as this one, and how deep they go. A validator must visit each."""
    path = subschema.path
    if subschema in above:
        raise refusal(path, "refers to itself without going into a property or an item")
    count = 1
    depth = 0
    if subschema in known:
        count, depth = known[subschema]
    elif len(above) <= limits.MAX_COMBINATOR_DEPTH:
        for child in subschema.in_place():
            weight = _weigh(child, known, (*above, subschema))
            count += weight.subschemas
            depth = max(depth, weight.depth + 1)
    if len(above) + depth > limits.MAX_COMBINATOR_DEPTH:
        raise refusal(path, f"$ref and combinators nest past the limit of {limits.MAX_COMBINATOR_DEPTH} levels")
    if count > limits.MAX_COUNT:
        raise refusal(path, f"more than the limit of {limits.MAX_COUNT:,} subschemas apply to one value")
    known[subschema] = _Weight(count, depth)
    return known[subschema]
