"""Reading and rewriting what a stream's frames carry, while their framing stays as it came."""

import re
from collections.abc import Callable

from callsheet._json import Json, parse_or
from callsheet._redaction.json_text import parse_container, respell

_SSE_START = re.compile(r"\ufeff?[\r\n]*+(data|event|id|retry)?:")
_FRAME = re.compile(r"(?s).*?(?>\r\n|\n|\r){2}|.+")
_DATA_LINE = re.compile(r"(?:(?<![^\r\n])|(?<=\A\ufeff))data: ?([^\r\n]*)(\r\n|\n|\r|)")
_OTHER_LINE = re.compile(r"(?<![^\r\n])(?!\ufeff?data:)[^\r\n]+")


def split_events(body: str) -> list[str] | None:
    """The frames of server-sent events, which add up to `body`. None where it is something else."""
    if _SSE_START.match(body) and _DATA_LINE.search(body):
        return _FRAME.findall(body)
    return None


def split_json_lines(body: str) -> list[str] | None:
    """The lines of newline-delimited JSON, which add up to `body`. None where it is something else."""
    lines = re.split(r"(?<=\n)", body)
    if len(lines) > 1 and parse_container(lines[0]) is not None:
        return lines
    return None


def read_line(line: str) -> Json:
    """The JSON value of a line, or else its text."""
    value = parse_container(line)
    return line if value is None else value


def write_line(line: str, value: Json) -> str:
    if isinstance(value, str) and parse_container(line) is None:
        return value
    content = line.rstrip()
    return respell(content, read_line(line), value) + line[len(content) :]


def read_data(frame: str) -> Json:
    """What a frame's `data:` lines carry: a JSON value, or else their text."""
    data = _data_of(frame)
    if _is_quoted(data):
        return parse_or(data)
    return read_line(data)


def write_data(frame: str, value: Json) -> str:
    """The frame with `value` for its data. Its `id:`, `retry:` and comment lines stay."""
    lines = list(_DATA_LINE.finditer(frame))
    if not lines or value == read_data(frame):
        return frame
    old = _data_of(frame)
    data = respell(old, parse_or(old), value) if _is_quoted(old) else write_line(old, value)
    line_end = lines[0][2]
    written = (line_end or "\n").join(f"data: {line}" for line in data.split("\n")) + line_end
    return frame[: lines[0].start()] + written + _DATA_LINE.sub("", frame[lines[0].end() :])


def change_other_lines(frame: str, change: Callable[[str], str]) -> str:
    """The frame with each line changed that carries no data."""
    return _OTHER_LINE.sub(lambda line: change(line[0]), frame)


def _data_of(frame: str) -> str:
    return "\n".join(line[1] for line in _DATA_LINE.finditer(frame))


def _is_quoted(data: str) -> bool:
    return data.startswith('"') and isinstance(parse_or(data), str)
