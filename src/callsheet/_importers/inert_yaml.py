"""YAML as plain data, built from the parser's events.

PyYAML's own loaders won't do for files from elsewhere: the safe one refuses the `!!python` tags that old cassettes
hold, recurses in C until a deep file crashes the process, and hands on an alias bomb for its caller to expand.
"""

import re
from base64 import b64decode
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from callsheet._cassette.files import MAX_BYTES, MAX_FILE_DEPTH, TOO_DEEP
from callsheet._cassette.git_leftovers import merge_conflict
from callsheet._importers.common import Unusable
from callsheet._json import Json

MAX_GROWTH = 50
"""Aliases may make a file this many times as large."""

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_TYPED = tuple(_TAG + name for name in ("int", "float", "bool", "null", "python/int", "python/long", "python/none"))
_WORDS = {
    spelling: value
    for word, value in (("", None), ("~", None), ("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
# Only what JSON could have put there is a number or a boolean, so `no`, `12:30` and `2020-10-01` stay text.
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,300})")
_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+([eE][-+][0-9]+)?|[eE]-[0-9]+)")


class _Built(NamedTuple):
    value: Json
    size: int
    """Its characters, with every alias in it spelled out."""
    height: int = 0
    """How many levels of lists and mappings it has."""


@dataclass(slots=True)
class _Open:
    """A list or a mapping whose end has not come yet. A mapping's keys and values alternate in `values`."""

    start: Any
    size_before: int
    values: list[Json] = field(default_factory=list)
    height: int = 1


def parse_yaml(text: str) -> Json:
    conflict = merge_conflict(text)
    if conflict:
        raise Unusable(conflict)
    try:
        return _build(text)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml looks ahead, and may meet its own limit first.
            raise Unusable(TOO_DEEP) from None
        # Not str(error), which quotes the line, secrets and all.
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise Unusable(f"the file is not valid YAML{where}: {error.problem}") from None
    except yaml.YAMLError:
        raise Unusable("the file is not valid YAML: it holds a control character") from None


def _build(text: str) -> Json:
    size_limit = min(MAX_GROWTH * len(text) + 2**16, 2 * MAX_BYTES)
    size = 0
    anchors: dict[str, _Built] = {}
    whole_file = _Open(start=None, size_before=0)
    stack = [whole_file]
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            built = _Built(_scalar(event), len(event.value) + 1)
            anchor = event.anchor
            size += built.size
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Open(event, size))
            size += 1
            _check_depth(len(stack) - 1)
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            done = stack.pop()
            built = _Built(_collection(done), size - done.size_before, done.height)
            anchor = done.start.anchor
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise Unusable("the file has an alias to something that is undefined, or that holds the alias itself")
            built = anchors[event.anchor]
            anchor = None
            size += built.size
            _check_depth(len(stack) - 1 + built.height)
            if size > size_limit:
                raise Unusable(f"the file's aliases expand past the limit of {MAX_GROWTH} times its size")
        else:
            continue
        if anchor:
            anchors[anchor] = built
        parent = stack[-1]
        parent.values.append(built.value)
        if built.height >= parent.height:
            parent.height = built.height + 1
    return _first_document(whole_file.values)


def _first_document(documents: list[Json]) -> Json:
    documents = [document for document in documents if document is not None]
    if not documents:
        return None
    holds_a_cassette = any(isinstance(document, dict) and "interactions" in document for document in documents)
    if holds_a_cassette and len(documents) > 1:
        raise Unusable(f"the file holds {len(documents)} YAML documents, and a cassette is one")
    return documents[0]


def _check_depth(depth: int) -> None:
    if depth > MAX_FILE_DEPTH:
        raise Unusable(TOO_DEEP)


def _scalar(event: yaml.ScalarEvent) -> Json:
    text = event.value
    tag = event.tag
    if tag in (_TAG + "binary", _TAG + "python/bytes", "!binary"):
        try:
            return b64decode(text)
        except ValueError:
            raise Unusable("the file has a !!binary value that is cut or spoilt") from None
    if tag not in _TYPED and (tag or event.style):
        return text  # It is quoted, or its tag names something other than a number, a boolean or null.
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "-0123456789":
        if _INTEGER.fullmatch(text):
            return int(text)
        if _FLOAT.fullmatch(text):
            return float(text)
    return text


def _collection(done: _Open) -> Json:
    value: Json = done.values
    if isinstance(done.start, yaml.MappingStartEvent):
        value = _mapping(list(zip(value[::2], value[1::2], strict=True)))
    tag = done.start.tag or ""
    if tag.startswith(_TAG + "python/object"):
        class_name = tag.rpartition(":")[2]
        return _contents(class_name, value)
    return value


def _mapping(pairs: list[Json]) -> Json:
    mapping = {key if type(key) is str else _key(key): value for key, value in pairs}
    merged = mapping.get("<<")  # YAML's merge key. The mapping's own keys win, then those of the earlier bases.
    bases = merged if isinstance(merged, list) else [merged]
    if merged and all(isinstance(base, dict) for base in bases):
        del mapping["<<"]
        return {key: value for source in [*reversed(bases), mapping] for key, value in source.items()}
    return mapping


def _key(key: Json) -> str:
    """A key that is no string, as one."""
    if key is None:
        return "null"
    if isinstance(key, bool):
        return str(key).lower()
    if isinstance(key, bytes):
        return key.decode("latin-1")
    return str(key)


def _contents(class_name: str, fields: Json) -> Json:
    """The data in a pickled Python object. The class is never looked up, let alone called."""
    if isinstance(fields, dict):
        for key in ("dictitems", "listitems", "args", "state"):
            if fields.get(key):
                fields = fields[key]
                break
    if isinstance(fields, list) and fields and (len(fields) == 1 or class_name.endswith("BytesIO")):
        fields = fields[0]
    if isinstance(fields, dict) and isinstance(fields.get("_store"), dict):  # A case-insensitive dict.
        fields = list(fields["_store"].values())
    is_pairs = isinstance(fields, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in fields)
    if is_pairs and "dict" in class_name.lower():
        return _mapping(fields)
    return fields
