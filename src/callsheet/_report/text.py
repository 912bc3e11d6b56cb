"""What every report does to recorded text."""

from callsheet._text import brief, clip, counted, listed, plain

__all__ = ["brief", "clip", "counted", "listed", "plain"]
