"""Whether a request is for a model's server."""

import re
from collections.abc import Mapping

# Other vendors' SDKs come from the same generator, and send the same `x-stainless` headers.
_OTHER_VENDORS_SDK = re.compile(r"(?!\w*OpenAI|Agents)\w+/Python ")


def is_from_sdk(headers: Mapping[str, str]) -> bool:
    """Whether the `openai` package sent a request. Frameworks replace its user agent with their own."""
    user_agent = headers.get("user-agent", "")
    if "OpenAI/" in user_agent:
        return True
    return "x-stainless-lang" in headers and not _OTHER_VENDORS_SDK.match(user_agent)
