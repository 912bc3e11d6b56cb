"""ECMA-262 patterns: whether a text matches one, and texts of a chosen length that match several."""

from callsheet._schema.patterns.derivatives import matches
from callsheet._schema.patterns.language import Language, language
from callsheet._schema.patterns.syntax import parse

__all__ = ["Language", "language", "matches", "parse"]
