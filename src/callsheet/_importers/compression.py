"""The budget for decompressing the bodies of a file that is imported."""

from callsheet._importers.common import Message, Unusable
from callsheet._wire.compression import Undecodable, decompressed

MAX_INFLATED = 128 * 2**20


class Inflater:
    """Decompresses the bodies of one file, within one budget for them all."""

    def __init__(self) -> None:
        self._left = MAX_INFLATED

    def message(self, headers: dict[str, str], content: bytes) -> Message:
        """A request or a response, decompressed. Asking for one byte more than is left shows when it is too large."""
        try:
            inflated = decompressed(content, headers.get("content-encoding", ""), self._left + 1)
        except Undecodable as error:
            raise Unusable(str(error)) from None
        if inflated is not content:
            self._left -= len(inflated)
        if self._left < 0:
            raise Unusable(f"takes the file's decompressed bodies past the limit of {MAX_INFLATED // 2**20} MiB")
        return Message(headers, inflated)
