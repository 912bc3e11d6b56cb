"""The ways in which an app's requests reach a relay."""
