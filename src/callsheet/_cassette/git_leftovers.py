"""Recognises what Git can leave in the place of a recording, whichever tool wrote that."""

import re

LFS_POINTER = "a Git LFS pointer: run `git lfs pull`"

_CONFLICT = re.compile(r"^<{7} ", re.MULTILINE)


def is_lfs_pointer(text: str) -> bool:
    return text.lstrip().startswith("version https://git-lfs")


def merge_conflict(text: str) -> str | None:
    """What to tell the user, if a file's text holds the markers of a merge conflict."""
    marker = _CONFLICT.search(text)
    if marker is None:
        return None
    line = text.count("\n", 0, marker.start()) + 1
    return f"the file holds a merge conflict at line {line}. Take one side whole, or record it again."
