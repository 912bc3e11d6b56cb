"""What is known of the vcrpy cassettes that `accept` may start from."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from callsheet._json import parse_or


class OldCassettes(NamedTuple):
    paths: Sequence[Path] = ()
    filtered: Sequence[str] = ()
    """A selector for each parameter and field that vcrpy was told to leave out."""
    hooks: Sequence[Callable[[Any], Any]] = ()
    """Those that vcrpy ran on each request before it stored that."""

    def would_scrub(self, method: str, url: str, headers: Mapping[str, str], content: bytes) -> bool:
        """Whether a hook changes a request's URL or body. One that fails is taken to."""
        from vcr.request import Request

        for hook in self.hooks:
            try:
                kept = hook(Request(method, url, content or None, dict(headers)))
                if kept is not None and (kept.uri != url or _meaning_of(kept.body) != _meaning_of(content)):
                    return True
            except Exception:
                return True
        return False


def _meaning_of(body: bytes | str | None) -> object:
    """A hook may write the same JSON with other spacing."""
    content = body.encode() if isinstance(body, str) else body or b""
    return parse_or(content, default=content)
