"""Finds the recorded exchange that a request means."""
