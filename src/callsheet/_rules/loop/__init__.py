"""Rules of any tool loop: calls, their outputs, and how a run ends."""
