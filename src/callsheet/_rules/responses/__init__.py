"""Rules that are particular to the Responses API."""
