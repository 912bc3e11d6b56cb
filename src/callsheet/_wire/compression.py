"""Bodies without their content encoding."""

import gzip
import io
import zlib
from importlib import import_module
from types import ModuleType

_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_MOST_ENCODINGS = 4


class Undecodable(Exception):
    """Why a body can't be decompressed, as the end of a sentence about its message."""


def decompressed(content: bytes, content_encoding: str, limit: int) -> bytes:
    """The body, cut at about `limit` bytes if it had to be decompressed.

    Clients and recorders often keep the header of a body that they have decoded, so the header is only a hint.
    """
    for encoding in reversed(content_encoding.lower().split(",")[:_MOST_ENCODINGS]):
        inflated = _inflate(encoding.strip(), content, limit)
        if inflated is not None:
            content = inflated
            if len(content) >= limit:
                break
    return content


def _inflate(encoding: str, content: bytes, limit: int) -> bytes | None:
    """About `limit` bytes at most; None where `content` is not in this encoding."""
    if encoding in ("gzip", "x-gzip") and content.startswith(_GZIP):
        return _gzip(content, limit)
    if encoding == "zstd" and content.startswith(_ZSTD):
        return _zstd(content, limit)
    if encoding == "deflate":
        # Servers send it both with zlib's header and without. A negative window means without.
        inflated = _deflate(content, zlib.MAX_WBITS, limit)
        if inflated:
            return inflated
        return _deflate(content, -zlib.MAX_WBITS, limit)
    if encoding == "br" and not _is_text(content):  # Brotli has no magic number to be known by.
        return _brotli(content, limit)
    return None


def _gzip(content: bytes, limit: int) -> bytes:
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(content)).read(limit)
    except (OSError, EOFError, zlib.error):
        raise Undecodable("has a gzip body that is cut or spoilt") from None


def _zstd(content: bytes, limit: int) -> bytes:
    zstandard = _library("zstandard", "zstd")
    try:
        reader = zstandard.ZstdDecompressor().stream_reader(content, read_across_frames=True)
        return bytes(reader.read(limit))
    except zstandard.ZstdError:
        raise Undecodable("has a zstd body that is spoilt") from None


def _brotli(content: bytes, limit: int) -> bytes | None:
    brotli = _library("brotli", "br")
    try:
        decompressor = brotli.Decompressor()
        inflated = bytes(decompressor.process(content, output_buffer_limit=limit))
    except TypeError:
        raise Undecodable("has a br body, which needs `pip install 'brotli>=1.2'`") from None
    except brotli.error:
        return None
    if decompressor.is_finished() or len(inflated) >= limit:
        return inflated
    return None


def _deflate(content: bytes, window: int, limit: int) -> bytes | None:
    decompressor = zlib.decompressobj(window)
    try:
        inflated = decompressor.decompress(content, limit)
    except zlib.error:
        return None
    is_whole = decompressor.eof and not decompressor.unused_data
    if is_whole or len(inflated) >= limit:
        return inflated
    return None


def _is_text(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content


def _library(name: str, encoding: str) -> ModuleType:
    # callsheet does not depend on these, because installing them makes HTTP clients ask servers for the encodings.
    try:
        return import_module(name)
    except ImportError:
        raise Undecodable(f"has a {encoding} body, which needs `pip install {name}`") from None
