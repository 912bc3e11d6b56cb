"""Decides what becomes of each request, keeps the history, and says who is to blame. It does no I/O."""
