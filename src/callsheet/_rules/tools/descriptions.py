"""Descriptions that tell the model nothing. No rule here judges prose, so they hold in any language."""

import re
import unicodedata
from collections.abc import Iterator

from callsheet._json import Json, JsonObject
from callsheet._rules.rule import Defect, rule
from callsheet._rules.tools.declarations import flat, title
from callsheet._rules.tools.schema_walk import Subschema, label, mapping_at, types_of, walk
from callsheet._text import brief, listed
from callsheet._wire.items import list_at, text_at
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
    words, in_name = _words(description), _words(name)
    return "".join(words) == "".join(in_name) or set(words) <= known | set(in_name)


@rule("advice", on="tools")
def vague_description(tools: list[Tool]) -> Iterator[Defect]:
    """A tool's description is missing, or only repeats its name.

    The description is all that the model has to choose a tool by. Say what the tool does, what it returns, and when
    not to use it. The rule makes no guess about the quality of prose, in any language.
    """
    for tool in flat(tools):
        description = (text_at(tool.definition, "description") or "").strip()
        if _adds_nothing(description, tool.name or "", _TOOL_WORDS):
            fault = f'a description that only repeats its name: "{brief(description)}"'
            yield Defect(
                what=f"{title(tool)} has {fault if _words(description) else 'no description'}",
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
    for tool in flat(tools):
        nodes = list(walk(tool))
        vague = [node for node in nodes if node.property is not None and _is_vague(node, nodes[0].schema)]
        if vague:
            yield Defect(
                what=f"{title(tool)} doesn't explain {listed([label(node) for node in vague])}",
                evidence=[
                    f'{label(node)} says only "{brief(text)}"'
                    for node in vague[:6]
                    if (text := text_at(node.schema, "description"))
                ],
                fix="give each a `description` of what the value means and what it looks like.",
                tool=tool.name,
                cause=(tool.name, tuple(node.name for node in vague)),
            )


def _is_vague(node: Subschema, root: JsonObject) -> bool:
    if "const" in node.schema:
        return False  # The model has no choice to make.
    forms = [
        node.schema,
        *list_at(node.schema, "anyOf"),
        *list_at(node.schema, "oneOf"),
        *list_at(node.schema, "allOf"),
    ]
    forms += [form.get("items") for form in forms if isinstance(form, dict)]
    forms += [_referred(form, root) for form in forms]
    schemas = [form for form in forms if isinstance(form, dict)]
    descriptions = [text for schema in schemas if (text := text_at(schema, "description"))]
    if not descriptions and any(mapping_at(schema, "properties") for schema in schemas):
        return False  # Its members are judged in their turn.
    known = set(_SCHEMA_WORDS)
    for schema in schemas:
        kinds = [kind for kind in types_of(schema) if isinstance(kind, str)]
        known.update(kinds, (_TYPE_WORDS.get(kind, kind) for kind in kinds))
        for value in [*list_at(schema, "enum")[:50], schema.get("format"), schema.get("default")]:
            known.update(_words(value) if isinstance(value, str) else ())
    return all(_adds_nothing(text, node.property or "", known) for text in descriptions)


def _referred(schema: Json, root: JsonObject) -> Json:
    target: Json = root
    if not (reference := text_at(schema, "$ref")):
        return None
    for step in reference.split("/")[1:]:
        target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target
