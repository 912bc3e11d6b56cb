"""Bodies that are forms, as fields to compare."""

import re
from collections import defaultdict
from collections.abc import Mapping
from urllib.parse import parse_qs

from callsheet._json import Json, JsonObject
from callsheet._redaction.forms import FORM

_BOUNDARY = re.compile(rb"--([^\r\n]+)\r\n")
_FIELD_NAME = re.compile(r'(?i)content-disposition: *form-data; *name="([^"]*)"(;?)')


def without_boundary(content: bytes) -> bytes:
    """A multipart body with a fixed boundary in place of its random one."""
    boundary = _BOUNDARY.match(content)
    return content.replace(boundary[1], b"boundary") if boundary else content


def as_text(content: bytes) -> str:
    return without_boundary(content).decode(errors="surrogateescape")


def flat(parameters: Mapping[str, list[Json]]) -> JsonObject:
    return {name: values[0] if len(values) == 1 else values for name, values in parameters.items()}


def fields_of(content: bytes) -> JsonObject | None:
    """The fields of a URL-encoded or multipart form, or None for any other body. A file is an object."""
    if boundary := _BOUNDARY.match(content):
        return _multipart_fields(content, boundary[1])
    text = content.decode(errors="surrogateescape")
    if FORM.fullmatch(text):
        return flat(parse_qs(text, keep_blank_values=True, errors="surrogateescape"))
    return None


def _multipart_fields(content: bytes, boundary: bytes) -> JsonObject | None:
    _, *parts, ending = (b"\r\n" + content).split(b"\r\n--" + boundary)
    if ending.strip() != b"--":
        return None
    fields = defaultdict(list)
    for part in parts:
        headers, _, value = part.decode(errors="surrogateescape").partition("\r\n\r\n")
        named = _FIELD_NAME.search(headers)
        if named is None:
            return None
        name, is_file = named.groups()
        fields[name].append({"headers": headers.strip(), "content": value} if is_file else value)
    return flat(fields)
