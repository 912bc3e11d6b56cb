"""Notes the UUIDs, temporary paths and ports that this process makes, and reads the clock for each request.

pytest imports this package in every run, so it imports nothing that pytest hasn't.
"""
