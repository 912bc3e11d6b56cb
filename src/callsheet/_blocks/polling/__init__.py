"""The time that passes while an app polls a simulated background response."""
