"""Reads a user's schema into subschemas, refusing one that is invalid, too large, or leans on another document."""

import reprlib
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any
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
    return all(name in TYPES for name in (value if isinstance(value, list) and value else [value]))


_COUNTS = [f"{end}{unit}" for end in ("min", "max") for unit in ("Length", "Items", "Properties", "Contains")]
_FORMS: dict[str, tuple[Callable[[Json], bool], str]] = {
    "type": (_are_types, f"one of {', '.join(TYPES)}, or a list of those"),
    "enum": (lambda value: isinstance(value, list), "a list"),
    "const": (lambda value: True, "a value"),
    "required": (_are_names, "a list of names"),
    "dependentRequired": (
        lambda value: isinstance(value, dict) and all(map(_are_names, value.values())),
        "an object of lists of names",
    ),
    "multipleOf": (lambda value: is_number(value) and value > 0, "a number above 0"),
    "uniqueItems": (lambda value: isinstance(value, bool), "true or false"),
    **dict.fromkeys(("pattern", "format", "$ref"), (is_text, "a string")),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), (is_number, "a finite number")),
    **dict.fromkeys(_COUNTS, (_is_count, "a whole number, 0 or more")),
    **dict.fromkeys(SCHEMA_LIST, (lambda value: isinstance(value, list) and bool(value), "a list of schemas")),
    **dict.fromkeys(SCHEMA_MAP, (lambda value: isinstance(value, dict), "an object of schemas")),
    **dict.fromkeys(ONE_SCHEMA, (lambda value: isinstance(value, dict | bool), "a schema")),
}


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


class _Reader:
    def __init__(self, document: Json) -> None:
        self._document = document
        self._subschemas: dict[int, Subschema] = {}
        self._unread: list[tuple[Subschema, JsonObject]] = []
        self._places: dict[int, tuple[str, str]] = {}
        """The path and the base URI of each object in the document."""
        self._named: dict[str, Json] = {"": document}
        """What each `$id` and anchor names."""
        self._index(document, "#", "", is_schema=True)

    def read(self) -> Subschema:
        root = self._subschema(self._document, "#")
        while self._unread:
            self._fill(*self._unread.pop())
        weights: dict[Subschema, tuple[int, int]] = {}
        for subschema in self._subschemas.values():
            _weigh(subschema, weights, ())
        return root

    def _index(self, value: Json, path: str, base: str, *, is_schema: bool) -> None:
        if isinstance(value, list):
            for index, child in enumerate(value):
                self._index(child, extend(path, index), base, is_schema=is_schema)
        if not isinstance(value, dict):
            return
        if is_schema:
            if isinstance(name := value.get("$id", value.get("id")), str):
                base, fragment = _join(base, name, path)
                self._named.setdefault(f"{base}#{fragment}" if fragment else base, value)
            for keyword in ("$anchor", "$dynamicAnchor"):
                if keyword in value:
                    self._named.setdefault(f"{base}#{value[keyword]}", value)
        self._places[id(value)] = path, base
        for key, child in value.items():
            if isinstance(child, dict | list):
                holds_names = key in SCHEMA_MAP or key in ("$defs", "definitions", "default", "examples", "enum")
                self._index(child, extend(path, key), base, is_schema=not (is_schema and holds_names))

    def _subschema(self, schema: Json, path: str) -> Subschema:
        if isinstance(schema, bool):
            return ANYTHING if schema else NOTHING
        if not isinstance(schema, dict):
            raise refusal(path, f"a schema must be an object or a boolean, not {reprlib.repr(schema)}")
        if id(schema) not in self._subschemas:
            self._subschemas[id(schema)] = Subschema({}, self._places[id(schema)][0])
            self._unread.append((self._subschemas[id(schema)], schema))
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
                keywords[keyword] = self._convert(keyword, value, path, self._places[id(schema)][1])
        if "const" in keywords:
            [only] = keywords.pop("const")
            keywords["enum"] = [value for value in keywords.get("enum", [only]) if identity(value) == identity(only)]

    def _convert(self, keyword: str, value: Json, path: str, base: str) -> Any:
        if keyword == "$ref":
            return self._subschema(self._resolve(value, base, path), path)
        if keyword in ONE_SCHEMA:
            return self._subschema(value, path)
        if keyword in SCHEMA_LIST:
            return [self._subschema(child, extend(path, index)) for index, child in enumerate(value)]
        if keyword in ("pattern", "patternProperties"):
            for pattern in [value] if keyword == "pattern" else value:
                try:
                    parse(pattern)
                except ValueError as error:
                    raise refusal(path, f"{reprlib.repr(pattern)} {error}") from None
        if keyword in SCHEMA_MAP:
            return {name: self._subschema(child, extend(path, name)) for name, child in value.items()}
        if keyword in ("type", "required"):
            return list(dict.fromkeys([value] if isinstance(value, str) else value))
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


def _join(base: str, reference: str, path: str) -> tuple[str, str]:
    document, _, fragment = reference.partition("#")
    try:
        return urljoin(base, document) if document else base, fragment
    except ValueError:
        raise refusal(path, "holds an address that is no URI") from None


def _weigh(
    subschema: Subschema, known: dict[Subschema, tuple[int, int]], above: tuple[Subschema, ...]
) -> tuple[int, int]:
    """How many subschemas judge the same value as `subschema`, and how deep they go. A validator must visit each."""
    if subschema in above:
        raise refusal(subschema.path, "refers to itself without going into a property or an item")
    count, depth = known.get(subschema, (1, 0))
    if subschema not in known and len(above) <= limits.MAX_COMBINATOR_DEPTH:
        for child in subschema.in_place():
            child_count, child_depth = _weigh(child, known, (*above, subschema))
            count, depth = count + child_count, max(depth, child_depth + 1)
        known[subschema] = count, depth
    if len(above) + depth > limits.MAX_COMBINATOR_DEPTH:
        raise refusal(
            subschema.path, f"$ref and combinators nest past the limit of {limits.MAX_COMBINATOR_DEPTH} levels"
        )
    if count > limits.MAX_COUNT:
        raise refusal(subschema.path, f"more than the limit of {limits.MAX_COUNT:,} subschemas apply to one value")
    return count, depth
