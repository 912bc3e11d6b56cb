"""The errors that HTTP clients raise in place of a reply."""

from callsheet._exchange import Reply

CONNECT_ERROR = "ConnectError"
READ_TIMEOUT = "ReadTimeout"


class PlayedFailure(ConnectionError):
    __module__ = "callsheet"


def name_of(error: BaseException) -> str:
    """What httpx would have called another client's error."""
    timed_out = isinstance(error, TimeoutError) or type(error).__name__.endswith("TimeoutError")
    return READ_TIMEOUT if timed_out else CONNECT_ERROR


def failure_text(reply: Reply) -> str:
    if reply.error_text is None:
        return "the connection failed (played by callsheet)"
    return reply.error_text
