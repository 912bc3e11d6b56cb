"""Images and files that reach the model as text."""

import re
from collections.abc import Iterator

from callsheet._json import Json, text_at
from callsheet._ledger import Entry, Turn
from callsheet._rules.loop.prompts import is_question
from callsheet._rules.rule import Defect, rule
from callsheet._rules.wording import label, place, tool_of, with_article
from callsheet._text import brief
from callsheet._wire.items import TEXT_OUTPUTS, result_of

# A list of content parts, or one part, as `json.dumps` or `str` spells it.
_SPELT_PARTS = re.compile(r"""\s*(\[\s*)?\{\s*["'](type|text|image_url|detail|file_\w+|filename)["']""")
_SPELT_TYPE = re.compile(r"""["']type["']:\s*["']input_(image|file)["']""")
# A data URL, or how PNG, JPEG, GIF, WebP and PDF files start in base64.
_MARKS = (";base64,", "iVBORw0KGgo", "/9j/", "R0lGOD", "UklGR", "JVBERi0")
_ENCODED_FILE = re.compile(
    r"(?:data:(?P<image>image/)[\w.+-]+;base64,|data:application/pdf;base64,"
    r"|(?<![A-Za-z0-9+/])(?:(?P<bare_image>iVBORw0KGgo|/9j/|R0lGOD|UklGR[A-Za-z0-9+/]{6}XRUJQ)|JVBERi0))"
    r"[A-Za-z0-9+/]{32,}"
)
_PRINTED_BYTES = {"b'\\x89PNG": "image", "b'\\xff\\xd8\\xff": "image", "b'%PDF-": "file"}

_PARTS = {
    "image": '[{"type": "input_image", "image_url": "data:image/png;base64,..."}]',
    "file": '[{"type": "input_file", "filename": "a.pdf", "file_data": "data:application/pdf;base64,..."}]',
}


@rule("advice", on="turn")
def stringified_content(turn: Turn) -> Iterator[Defect]:
    """An image or a file is sent as text.

    The model can't see an image in base64, yet every character of it is paid for, in this turn and in each later one.
    The usual cause is a loop that calls `json.dumps` on every result. An `output`, like a message's `content`, may be a
    list of parts: pass that list as it is.
    """
    for entry in turn.new:
        if entry.type in TEXT_OUTPUTS or is_question(entry):
            for text in _texts_in(result_of(entry.item)):
                kind = _kind_spelt_in(text)
                if kind:
                    yield _defect(turn, entry, kind, text)


def _texts_in(content: Json) -> list[str]:
    if isinstance(content, list):
        return [text for part in content if (text := text_at(part, "text"))]
    return [content] if isinstance(content, str) else []


def _kind_spelt_in(text: str) -> str | None:
    """`image` or `file`, if the text is one. A page that merely holds a small icon is not."""
    if _SPELT_PARTS.match(text) and (part := _SPELT_TYPE.search(text)):
        return part[1]
    if text.startswith("b'"):
        return next((kind for start, kind in _PRINTED_BYTES.items() if text.startswith(start)), None)

    if not any(mark in text for mark in _MARKS):
        return None  # To look for these is far quicker than to search with the pattern.
    files = list(_ENCODED_FILE.finditer(text))
    if 2 * sum(len(file[0]) for file in files) < len(text):
        return None
    return "image" if files[0]["image"] or files[0]["bare_image"] else "file"


def _defect(turn: Turn, entry: Entry, kind: str, text: str) -> Defect:
    is_output = entry.role == "output"
    holder = f"the output for {label(entry)}" if is_output else f"the user message at {place(entry)}"
    field = "output" if is_output else "content"
    return Defect(
        what=f"turn {turn.number} sends {with_article(kind)} as {len(text):,} characters of text, in {holder}",
        evidence=[f"{field}  {brief(text)}"],
        fix=f"make `{field}` a list of parts, and don't turn that into a string:",
        example=f'"{field}": {_PARTS[kind]}',
        tool=tool_of(entry),
        call_id=entry.key,
        cause=tool_of(entry),
    )
