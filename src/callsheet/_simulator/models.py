"""What a model's name tells of its habits. A name that is not known here may reason, and has no phases."""

import re
from functools import lru_cache

_NEVER_REASONS = re.compile(r"(^|[:/])(gpt-3|gpt-4|chatgpt-|gpt-[\d.]+-chat)")
_REASONS_ONLY_IF_ASKED = re.compile(r"(^|[:/])gpt-5\.[124](-mini|-nano)?(-\d{4}-\d\d-\d\d)?$")
_VERSION = re.compile(r"(?:^|[:/])gpt-(\d)(?:\.(\d+))?(?!\d)")
_FIRST_WITH_PHASES = (5, 4)


def may_reason(model: str, effort: str | None) -> bool:
    if effort == "none" or _NEVER_REASONS.search(model):
        return False
    return effort is not None or not _REASONS_ONLY_IF_ASKED.search(model)


@lru_cache(maxsize=64)
def has_phases(model: str) -> bool:
    """Whether each of its messages says that it is commentary, or the final answer."""
    version = _VERSION.search(model)
    return version is not None and (int(version[1]), int(version[2] or 0)) >= _FIRST_WITH_PHASES
