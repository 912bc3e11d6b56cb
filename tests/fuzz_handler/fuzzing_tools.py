"""Small tools for the tests of `fuzz_handler`."""

import pytest

from callsheet import FuzzFailure, fuzz_handler

TEXT, WHOLE, NUMBER, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "number"}, {"type": "boolean"}


def tool(required=None, **properties):
    required = list(properties) if required is None else required
    parameters = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    return {"type": "function", "name": "probe", "parameters": parameters}


NO_ARGUMENTS = tool()


def failure_of(*args, **kwargs):
    with pytest.raises(FuzzFailure) as caught:
        fuzz_handler(*args, **kwargs)
    return caught.value


def headline(failure):
    return str(failure).splitlines()[0]
