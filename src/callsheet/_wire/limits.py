"""The longest strings that the API accepts, in characters."""

MAX_TEXT = 10_485_760
"""A tool's output, or a message's content."""
MAX_CALL_ID = 64
MAX_TOOL_NAME = 128
