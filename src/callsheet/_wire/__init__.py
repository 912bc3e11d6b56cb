"""The vocabulary of the Responses API: endpoints, items and event streams."""
