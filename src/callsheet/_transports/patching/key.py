"""A stand-in for the API key, which the SDK insists on even where no request will leave the process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from callsheet._transports.patching.patches import Shared
from callsheet._wire.servers import KEY_VARIABLES

PLACEHOLDER = "callsheet-placeholder-key"

_displaced: dict[str, str | None] = {}
"""What each variable that got the stand-in was before: unset, or empty."""


@contextmanager
def _restoring() -> Iterator[None]:
    try:
        yield
    finally:
        while _displaced:
            name, value = _displaced.popitem()
            if os.environ.get(name) != PLACEHOLDER:
                continue  # The test has set a key of its own.
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


_restoration = Shared(_restoring)


@contextmanager
def placeholder_key() -> Iterator[None]:
    with _restoration:
        for name in KEY_VARIABLES:
            value = os.environ.get(name)
            if not value:
                _displaced.setdefault(name, value)
                os.environ[name] = PLACEHOLDER
        yield
