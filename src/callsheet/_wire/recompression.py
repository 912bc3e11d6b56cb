"""A stored body, compressed again for a client that leaves decompressing to the app."""

import gzip
import zlib

ENCODINGS = ("deflate", "gzip")


def compressed(content: bytes, encoding: str) -> bytes:
    if encoding == "deflate":
        return zlib.compress(content)
    return gzip.compress(content, mtime=0)
