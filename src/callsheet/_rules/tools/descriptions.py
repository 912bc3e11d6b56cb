"""Descriptions that tell the model nothing. No rule here judges prose, so they hold in any language."""

import re
import unicodedata
from collections.abc import Iterator

from callsheet._json import Json, JsonObject, list_at, object_at, text_at
from callsheet._json_pointer import follow
from callsheet._rules.rule import Defect, rule
from callsheet._rules.tools.declarations import own_tools, title
from callsheet._rules.tools.schema_walk import NestedSchema, label, types_of, walk
from callsheet._text import brief, listed
from callsheet._wire.tools import Tool

_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_SEPARATORS = re.compile(r"[\s!-/:-@\[-`{-~]+")  # Space and ASCII punctuation: any other character may be a word.
_TOOL_WORDS = frozenset({"function", "tool"})
_SCHEMA_WORDS = frozenset({"required", "optional", "nullable", "parameter", "type", "enum", "default"})
_TYPE_WORDS = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "list",
    "object": "dict",
}


def _words(text: str) -> list[str]:
    spaced = _CAMEL_HUMP.sub(" ", unicodedata.normalize("NFKC", text))
    return [word for word in _SEPARATORS.split(spaced.casefold()) if word]


def _adds_nothing(description: str, name: str, known: set[str] | frozenset[str]) -> bool:
    """Whether a description has only the words of the name, and those that are `known` anyway."""
    words = _words(description)
    name_words = _words(name)
    if "".join(words) == "".join(name_words):
        return True  # As "order id" is to `orderid`.
    return set(words) <= known | set(name_words)


@rule("advice", on="tools")
def vague_description(tools: list[Tool]) -> Iterator[Defect]:
    """A tool's description is missing, or only repeats its name.

    The description is all that the model has to choose a tool by. Say what the tool does, what it returns, and when
    not to use it. The rule makes no guess about the quality of prose, in any language.
    """
    for tool in own_tools(tools):
        description = (text_at(tool.definition, "description") or "").strip()
        if _adds_nothing(description, tool.name or "", _TOOL_WORDS):
            what_it_has = "no description"
            if _words(description):
                what_it_has = f'a description that only repeats its name: "{brief(description)}"'
            yield Defect(
                what=f"{title(tool)} has {what_it_has}",
                fix="say what it does, what it returns, and when not to use it.",
                tool=tool.name,
                cause=tool.name,
            )


@rule("advice", on="tools")
def vague_parameter(tools: list[Tool]) -> Iterator[Defect]:
    """A parameter's description is missing, or only repeats its name or its schema.

    "required", "string" and "order id" tell the model nothing that the schema doesn't. Say what the value means and
    what it looks like: "The order's id as printed on the receipt, such as ORD-1042". A description on the definition
    that a parameter refers to counts, and so do descriptions on its members.
    """
    for tool in own_tools(tools):
        nodes = list(walk(tool))
        vague = [node for node in nodes if node.property is not None and _is_vague(node, nodes[0].schema)]
        if not vague:
            continue
        evidence = []
        for node in vague[:6]:
            description = text_at(node.schema, "description")
            if description:
                evidence.append(f'{label(node)} says only "{brief(description)}"')
        yield Defect(
            what=f"{title(tool)} doesn't explain {listed([label(node) for node in vague])}",
            evidence=evidence,
            fix="give each a `description` of what the value means and what it looks like.",
            tool=tool.name,
            cause=(tool.name, tuple(node.name for node in vague)),
        )


def _is_vague(node: NestedSchema, root: JsonObject) -> bool:
    if "const" in node.schema:
        return False  # The model has no choice to make.
    schemas = _schemas_that_may_describe(node.schema, root)
    descriptions = [schema["description"] for schema in schemas if text_at(schema, "description")]
    if not descriptions and any(object_at(schema, "properties") for schema in schemas):
        return False  # Its members are judged on their own.
    known = _words_said_by(schemas)
    return all(_adds_nothing(description, node.property or "", known) for description in descriptions)


def _schemas_that_may_describe(schema: JsonObject, root: JsonObject) -> list[JsonObject]:
    """A property's schema, its alternatives, their `items`, and what any of these refers to."""
    forms = [schema]
    for keyword in ("anyOf", "oneOf", "allOf"):
        forms += list_at(schema, keyword)
    items = [form.get("items") for form in forms if isinstance(form, dict)]
    referred = [_referred_to(form, root) for form in [*forms, *items]]
    return [form for form in [*forms, *items, *referred] if isinstance(form, dict)]


def _words_said_by(schemas: list[JsonObject]) -> set[str]:
    """The words that would only repeat the schemas' own keywords."""
    words = set(_SCHEMA_WORDS)
    for schema in schemas:
        for kind in types_of(schema):
            if isinstance(kind, str):
                words.add(kind)
                words.add(_TYPE_WORDS.get(kind, kind))
        for value in [*list_at(schema, "enum")[:50], schema.get("format"), schema.get("default")]:
            if isinstance(value, str):
                words.update(_words(value))
    return words


def _referred_to(schema: Json, root: JsonObject) -> Json:
    reference = text_at(schema, "$ref")
    if not reference:
        return None
    try:
        return follow(root, reference)
    except LookupError:
        return None
