"""Runs the user's code under a timeout, and refuses its side effects."""
