"""Recognises the frameworks' classes by name, so that no framework is imported for a user who has none."""

from collections.abc import Collection


def derives_from(kind: object, names: Collection[str]) -> bool:
    """Each name is a package and a class, such as "agents.FunctionTool", in whichever module the package keeps it."""
    if not isinstance(kind, type):
        return False
    for base in kind.__mro__:
        package = str(base.__module__).partition(".")[0]
        if f"{package}.{base.__name__}" in names:
            return True
    return False


def is_a(value: object, *names: str) -> bool:
    return derives_from(type(value), names)
