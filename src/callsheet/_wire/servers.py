"""Whether a request, or a connection, is for a model's server."""

import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import SplitResult, urlsplit

from callsheet._wire import served

DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}

_BASE_URL_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE")
KEY_VARIABLES = ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY")
_PUBLIC_HOST = re.compile(r"([\w-]+\.)?api\.openai\.com|[\w-]+\.openai\.azure\.com")
_LOOPBACK = re.compile(r"([\w.-]+\.)?localhost|127\.\d+\.\d+\.\d+|::1|0\.0\.0\.0")
# Endings such as `/files` and `/models` are left out, since any service may have them.
_MODEL_PATH = re.compile(
    r"/(responses|completions|embeddings|moderations|realtime|realtime/translations"
    r"|responses/(compact|input_tokens)|images/(generations|edits|variations)"
    r"|audio/(speech|transcriptions|translations))/?$"
    r"|/responses/resp_|/(vector_stores|fine_tuning|live/sessions)(/|$)|:(streamG|g)enerateContent$"
)
_HEALTH_CHECK = re.compile(r"(/(health\w*|ready\w*|livez|liveness|ping|status|version|metrics))*/?")
# Other vendors' SDKs come from the same generator, and send the same `x-stainless` headers.
_OTHER_VENDORS_SDK = re.compile(r"(?!\w*OpenAI|Agents)\w+/Python ")


def is_loopback(host: str | None) -> bool:
    return bool(_LOOPBACK.fullmatch(host or ""))


def port_of(url: SplitResult) -> int | None:
    return url.port or DEFAULT_PORTS.get(url.scheme)


def authority_of(host: str, port: int) -> str:
    """A host and a port, as they stand in a URL."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def loopback_port(url: str) -> int | None:
    """The port that a URL names on this machine, or None for any other host."""
    parts = urlsplit(url)
    return port_of(parts) if is_loopback(parts.hostname) else None


def is_from_sdk(headers: Mapping[str, str]) -> bool:
    """Whether the `openai` package sent a request. Frameworks replace its user agent with their own."""
    user_agent = headers.get("user-agent", "")
    if "OpenAI/" in user_agent:
        return True
    return "x-stainless-lang" in headers and not _OTHER_VENDORS_SDK.match(user_agent)


def is_for_model(url: str, headers: Mapping[str, str]) -> bool:
    """Judges by who sent a request, the key that it carries, its path and its server. A health check is not."""
    if is_from_sdk(headers) or "anthropic-version" in headers or _carries_the_key(headers):
        return True
    parts = urlsplit(url)
    if _MODEL_PATH.search(parts.path) or _PUBLIC_HOST.fullmatch(parts.hostname or ""):
        return True
    for base_url in _base_urls_at(parts.hostname or "", port_of(parts)):
        prefix = base_url.path.rstrip("/")
        if parts.path.startswith(f"{prefix}/") and not _HEALTH_CHECK.fullmatch(parts.path, len(prefix)):
            return True
    return False


def is_model_address(host: str, port: int | None) -> bool:
    """Whether this is OpenAI's server, or the one that the environment names in its place."""
    host = host.lower().rstrip(".")
    return bool(_PUBLIC_HOST.fullmatch(host)) or any(_base_urls_at(host, port))


def is_at_model_address(url: str) -> bool:
    """Whether a URL is on the model's server, whatever its path."""
    parts = urlsplit(url)
    return is_model_address(parts.hostname or "", port_of(parts))


def _carries_the_key(headers: Mapping[str, str]) -> bool:
    credential = headers.get("authorization", "").removeprefix("Bearer ") or headers.get("api-key")
    return bool(credential) and any(credential == os.environ.get(name) for name in KEY_VARIABLES)


def _base_urls_at(host: str, port: int | None) -> Iterator[SplitResult]:
    displaced = [each.upstream for each in list(served.by_port.values())]
    for url in [*map(os.environ.get, _BASE_URL_VARIABLES), *displaced]:
        if not url:
            continue
        try:
            base_url = urlsplit(url)
            is_same_port = port_of(base_url) == port
        except ValueError:
            continue  # No client could reach it either.
        is_same_host = host == base_url.hostname or (is_loopback(host) and is_loopback(base_url.hostname))
        if is_same_host and is_same_port:
            yield base_url
