"""Findings, mismatches and transcripts as text."""
