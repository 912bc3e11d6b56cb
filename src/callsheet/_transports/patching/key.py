"""A stand-in for the API key, which the SDK insists on even where no request will leave the process."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

PLACEHOLDER = "callsheet-placeholder-key"
VARIABLES = ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY")

_lock = threading.Lock()
_before: dict[str, str | None] = {}
_users = 0


@contextmanager
def placeholder_key() -> Iterator[None]:
    global _users
    with _lock:
        _users += 1
        for name in VARIABLES:
            if not os.environ.get(name):
                _before.setdefault(name, os.environ.get(name))
                os.environ[name] = PLACEHOLDER
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            while _before and not _users:
                name, value = _before.popitem()
                if os.environ.get(name) == PLACEHOLDER:
                    del os.environ[name]
                    os.environ.update({} if value is None else {name: value})
