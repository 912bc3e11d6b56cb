"""Nothing here may reach beyond loopback, even as a framework is imported."""

import os

import pytest
from loopback import DEAD_URL, KEY

pytest.register_assert_rewrite("battery", "tool_battery")

os.environ |= {
    "OPENAI_BASE_URL": DEAD_URL,
    "OPENAI_API_KEY": KEY,
    # Whatever else is sent goes to a proxy on a closed port.
    **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), DEAD_URL.removesuffix("/v1")),
    **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost"),
    "AGNO_TELEMETRY": "false",
    "HAYSTACK_TELEMETRY_ENABLED": "False",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
}
