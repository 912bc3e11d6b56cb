"""What has been made, in the form that is quickest to note. It is put in order only if a cassette asks."""

from collections import deque

_MOST_UNREAD = 1_000_000

uuids: deque[int] = deque(maxlen=_MOST_UNREAD)
paths: deque[tuple[str, str | None]] = deque(maxlen=_MOST_UNREAD)
"""Of each, the part that was made anew. With it comes the prefix of its name, if `tempfile` made it."""
ports: set[int] = set()
