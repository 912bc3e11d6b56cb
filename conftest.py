"""Settings for both `tests/` and `examples/`."""

pytest_plugins = ["pytester"]


def pytest_itemcollected(item):
    # The examples are meant to be copied, so they carry no marker of this project's.
    if item.path.parent.name == "examples" and item.name.startswith("test_loop"):
        item.add_marker("slow")
