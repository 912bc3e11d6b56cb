"""The fuzzers of handlers, of loops and of conversations."""
