"""The fuzzer of a whole tool loop."""
