"""The rules on what the wire alone does not show: the runs of handlers, and the messages of the user."""
