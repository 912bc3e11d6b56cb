"""Finds the heads of HTTP requests in what is written to one connection, however the writes divide it.

A request counts only where one could begin: at the start of a write, or right after another request. So the text of a
request inside a database's query, or in the body of an upload, is not taken for one.
"""

import re
from typing import NamedTuple

Data = bytes | bytearray | memoryview

_LONGEST_HEAD = 2**14
_REQUEST_LINE = re.compile(rb"(?:\r?\n)?([A-Z]{3,7}) ([!-~]{1,8192}) HTTP/")
_PART_OF_REQUEST_LINE = re.compile(rb"(?:\r?\n)?[A-Z]{1,7}(?: [!-~]{0,8192}(?: [HTP]{0,4})?)?")
_HEADER = re.compile(r"\n([\w-]+):[ \t]*([^\r\n]*)(?=[\r\n])")
_END_OF_HEAD = re.compile(rb"\n\r?\n")


class Head(NamedTuple):
    """As much of it as has been written, which is at least its first line up to the version."""

    method: str
    target: str
    headers: dict[str, str]
    """Their names are in lower case."""


class Progress(NamedTuple):
    """How far into a request a connection is."""

    unfinished_head: bytes = b""
    body_left: int = 0


BETWEEN_REQUESTS = Progress()


def heads_in(data: Data, progress: Progress) -> tuple[list[Head], Progress]:
    """The heads that a write begins or adds to, and where it leaves its connection."""
    if progress == BETWEEN_REQUESTS and not _may_begin_request(data):
        return [], BETWEEN_REQUESTS  # Most writes end here, and are not even copied.
    content, position = bytes(data), progress.body_left
    # Our count of a body can be wrong, as where a part went by `sendfile`, so it must not hide a new request.
    if _REQUEST_LINE.match(content) and not _is_whole_body(content, progress):
        position = 0
    elif _may_begin_request(progress.unfinished_head + content):
        content = progress.unfinished_head + content
    return _heads_from(content, position)


def _may_begin_request(data: Data) -> bool:
    return bool(_REQUEST_LINE.match(data) or _PART_OF_REQUEST_LINE.fullmatch(data))


def _is_whole_body(content: bytes, progress: Progress) -> bool:
    return len(content) == progress.body_left


def _heads_from(content: bytes, position: int) -> tuple[list[Head], Progress]:
    heads = []
    while request_line := _REQUEST_LINE.match(content, position):
        end = _END_OF_HEAD.search(content, request_line.end(), position + _LONGEST_HEAD)
        written = content[position : end.end() if end else position + _LONGEST_HEAD]
        headers = {name.lower(): value for name, value in _HEADER.findall(written.decode("latin-1"))}
        heads.append(Head(request_line[1].decode(), request_line[2].decode(), headers))
        if end is None:
            is_too_long = len(written) == _LONGEST_HEAD
            return heads, BETWEEN_REQUESTS if is_too_long else Progress(unfinished_head=written)
        position = end.end() + _length_of_body(headers)
    if position > len(content):
        return heads, Progress(body_left=position - len(content))
    if _PART_OF_REQUEST_LINE.fullmatch(content, position):
        return heads, Progress(unfinished_head=content[position:])
    return heads, BETWEEN_REQUESTS


def _length_of_body(headers: dict[str, str]) -> int:
    """A chunked body counts as none. Its chunks then look like no request, and the write after them is read afresh."""
    length = headers.get("content-length", "").strip()
    return int(length) if re.fullmatch("[0-9]{1,15}", length) else 0
