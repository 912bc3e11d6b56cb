"""The string formats that the API's strict mode knows."""

STRICT_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
"""Strict mode enforces these, and refuses a schema that has any other. They are in the order of the API's manual."""
