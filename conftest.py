"""Settings for both `tests/` and `examples/`."""

pytest_plugins = ["pytester"]
