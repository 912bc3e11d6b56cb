"""The cassette file, as docs/cassette-format.md describes it. Every released version must stay readable."""

from callsheet._cassette.format.common import VERSION, OwnApp, Recording
from callsheet._cassette.format.decoder import decode
from callsheet._cassette.format.encoder import encode
from callsheet._cassette.format.layout import lay_out

__all__ = ["VERSION", "OwnApp", "Recording", "decode", "encode", "lay_out"]
