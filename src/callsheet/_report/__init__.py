"""Findings, mismatches, transcripts, diffs, what was accepted and the catalogue of rules, as text."""
