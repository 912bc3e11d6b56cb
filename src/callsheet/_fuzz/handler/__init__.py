"""The fuzzer of one handler."""
