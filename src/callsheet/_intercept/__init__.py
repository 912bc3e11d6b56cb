"""The one adapter onto vcrpy."""
