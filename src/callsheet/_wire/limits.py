"""The strings that the API accepts. Lengths are in characters."""

import re

MAX_TEXT = 10_485_760
"""A tool's output, or a message's content."""
MAX_CALL_ID = 64
MAX_ITEM_ID = 64
MAX_TOOL_NAME = 128
NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")
