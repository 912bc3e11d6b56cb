"""Other tools' recordings as exchanges."""
