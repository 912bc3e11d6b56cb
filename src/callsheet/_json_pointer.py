"""JSON pointers (RFC 6901), which is how a `$ref` names a place in a schema."""

from callsheet._json import Json


def follow(document: Json, pointer: str) -> Json:
    """The value at `pointer`, which may be written `/$defs/a` or `#/$defs/a`. Raises LookupError if there is none."""
    target = document
    for step in pointer.split("/")[1:]:
        try:
            if isinstance(target, list):
                target = target[int(step)]
            else:
                target = target[step.replace("~1", "/").replace("~0", "~")]
        except (TypeError, ValueError):
            raise LookupError(pointer) from None
    return target


def extend(pointer: str, *steps: str | int) -> str:
    """The pointer to the place that lies `steps` below `pointer`."""
    escaped = [str(step).replace("~", "~0").replace("/", "~1") for step in steps]
    return "/".join([pointer, *escaped])
