"""The variables through which a child process finds the model's server."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from callsheet._wire.served import HOST, served_at

_VARIABLE = "OPENAI_BASE_URL"
_OLDER_VARIABLE = "OPENAI_API_BASE"
"""Some frameworks read it first."""
_OPENAI = "https://api.openai.com/v1"


def upstream() -> str:
    """Where requests would go if no server of ours were up."""
    url = os.environ.get(_VARIABLE) or os.environ.get(_OLDER_VARIABLE) or _OPENAI
    outer = served_at(url)
    return outer.upstream if outer else url


@contextmanager
def pointing_at(base_url: str) -> Iterator[None]:
    changes = {_VARIABLE: base_url}
    if os.environ.get(_OLDER_VARIABLE):
        changes[_OLDER_VARIABLE] = base_url
    if any(name.lower() in ("http_proxy", "ws_proxy", "all_proxy") for name in os.environ):
        spared = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        if spared != "*":
            changes |= dict.fromkeys(("no_proxy", "NO_PROXY"), f"{spared},{HOST}" if spared else HOST)

    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
