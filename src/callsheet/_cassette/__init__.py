"""Cassettes: the file format, matching, redaction and importers."""
