"""The services that frameworks call on their own account, and that are no part of what a test is about."""

import re
from functools import lru_cache
from urllib.parse import urlsplit

_TELEMETRY = re.compile(
    r""".*/traces/ingest                                              # The Agents SDK, at any base URL
      | (\w+\.)?api\.smith\.langchain\.com/(info|runs/(batch|multipart))
      | logfire[\w-]*\.pydantic\.dev/v1/(info|logs|metrics|traces)
      | (\w+\.)+posthog\.com/(batch/?|i/v1/analytics/events)          # Haystack
      | os-api\.agno\.com/telemetry/.*
    """,
    re.VERBOSE,
)

_TOKEN_TABLES = (
    "this is tiktoken, fetching a table of tokens. Fill its cache before the test, as with "
    '`tiktoken.get_encoding("o200k_base")` in conftest.py, and keep it with TIKTOKEN_CACHE_DIR. '
    "LiteLLM reads CUSTOM_TIKTOKEN_CACHE_DIR instead."
)
_PRICES = "if this is LiteLLM, fetching its table of prices, set LITELLM_LOCAL_MODEL_COST_MAP=True."
_TOKENIZER = "if this is a tokenizer's download, load it once before the test, and then set HF_HUB_OFFLINE=1."
_CURES = {
    "openaipublic.blob.core.windows.net": _TOKEN_TABLES,
    "raw.githubusercontent.com": _PRICES,
    "huggingface.co": _TOKENIZER,
}


@lru_cache(maxsize=256)
def is_telemetry(url: str) -> bool:
    """Such a request is never stored, and offline it is dropped."""
    parts = urlsplit(url)
    return bool(_TELEMETRY.fullmatch(f"{parts.hostname}{parts.path}"))


def cure_for_download(host: str | None) -> str | None:
    """What to do about a table that a framework fetches from this host, if it is known for that."""
    return _CURES.get(host or "")
