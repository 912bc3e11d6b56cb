"""Blocks: an interceptor, a source of responses and the rules, joined."""
