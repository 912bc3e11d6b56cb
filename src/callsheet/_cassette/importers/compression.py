"""Recorded bodies without their content encoding."""

import gzip
import io
import zlib
from importlib import import_module
from types import ModuleType

from callsheet._cassette.importers.common import Message, Unusable

MAX_INFLATED = 128 * 2**20

_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"


class Inflater:
    """Decompresses the bodies of one file, within one budget for them all."""

    def __init__(self) -> None:
        self._left = MAX_INFLATED

    def message(self, headers: dict[str, str], content: bytes) -> Message:
        for encoding in reversed(headers.get("content-encoding", "").lower().split(",")[:4]):
            # Recorders often keep the header of a body that they have decoded, so the header is only a hint.
            inflated = _inflate(encoding.strip(), content, self._left + 1)
            if inflated is not None:
                self._left, content = self._left - len(inflated), inflated
            if self._left < 0:
                raise Unusable(f"takes the file's decompressed bodies past the limit of {MAX_INFLATED // 2**20} MiB")
        return Message(headers, content)


def _inflate(encoding: str, content: bytes, limit: int) -> bytes | None:
    """About `limit` bytes at most; None where `content` is not in this encoding."""
    if encoding in ("gzip", "x-gzip") and content.startswith(_GZIP):
        try:
            return gzip.GzipFile(fileobj=io.BytesIO(content)).read(limit)
        except (OSError, EOFError, zlib.error):
            raise Unusable("has a gzip body that is cut or spoilt") from None
    if encoding == "zstd" and content.startswith(_ZSTD):
        zstandard = _library("zstandard", encoding)
        try:
            return bytes(zstandard.ZstdDecompressor().stream_reader(content, read_across_frames=True).read(limit))
        except zstandard.ZstdError:
            raise Unusable("has a zstd body that is spoilt") from None
    if encoding == "deflate":
        return _deflate(content, zlib.MAX_WBITS, limit) or _deflate(content, -zlib.MAX_WBITS, limit)
    if encoding == "br" and not _is_text(content):
        brotli = _library("brotli", encoding)
        try:
            decompressor = brotli.Decompressor()
            inflated = bytes(decompressor.process(content, output_buffer_limit=limit))
        except TypeError:
            raise Unusable("has a br body, which needs `pip install 'brotli>=1.2'`") from None
        except brotli.error:
            return None
        return inflated if decompressor.is_finished() or len(inflated) >= limit else None
    return None


def _deflate(content: bytes, window: int, limit: int) -> bytes | None:
    decompressor = zlib.decompressobj(window)
    try:
        inflated = decompressor.decompress(content, limit)
    except zlib.error:
        return None
    return inflated if (decompressor.eof and not decompressor.unused_data) or len(inflated) >= limit else None


def _is_text(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content


def _library(name: str, encoding: str) -> ModuleType:
    # Not dependencies: once they are installed, HTTP clients ask servers for these encodings.
    try:
        return import_module(name)
    except ImportError:
        raise Unusable(f"has a {encoding} body, which needs `pip install {name}`") from None
