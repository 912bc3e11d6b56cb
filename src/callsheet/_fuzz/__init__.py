"""The fuzzers of handlers and of loops."""
