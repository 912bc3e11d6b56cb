"""Cassettes: their format and names, saving them, matching requests to them, and what replay puts back."""
