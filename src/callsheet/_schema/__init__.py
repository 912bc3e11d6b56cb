"""Valid values for a JSON Schema or a tool: Hypothesis strategies, and boundary values.

A schema goes through four steps:

1. `reader` checks it, and turns it into `Subschema`s in the words of one draft.
2. `cases` splits the combinators away. `{"minimum": 1, "anyOf": [A, B]}` gives two cases: the minimum with A, and the
   minimum with B. The subschemas of a case, which must simply all hold, are its *atoms*.
3. `compiler` makes a generator, from `by_type/`, for each type that a case allows, and a `Union` of them all.
4. `generator` asks that union for values, and shows each to a validator before it hands it out.
"""

from typing import Any

from hypothesis.strategies import SearchStrategy

from callsheet._schema.generator import Generator
from callsheet._schema.limits import ShortRefusals
from callsheet._schema.steering import Values
from callsheet._schema.tools import is_tool, read_tool

__all__ = ["boundaries", "from_schema", "from_tool"]


def from_schema(schema: object) -> SearchStrategy[Any]:
    """A strategy of the values that a model could send for a JSON Schema.

    They shrink towards null, zero, empty text, short arrays, absent properties and the first member of an enum.
    Raises `UnsupportedSchema` at once where the schema is invalid, unsatisfiable, too large or has a remote `$ref`.

    Args:
        schema: A JSON Schema of any draft, as a mapping or a boolean. For a tool or a Pydantic model, use `from_tool`.
    """
    __tracebackhide__ = True
    with ShortRefusals():
        return Generator.of_schema(schema).strategy()


def from_tool(tool: object, *, values: Values | None = None) -> SearchStrategy[dict[str, Any]]:
    """A strategy of a tool's valid arguments, as `from_schema` makes them.

    Raises `UnsupportedSchema` at once where `tool` is no function tool, or its schema can't be used.

    Args:
        tool: Any that `fuzz_handler` takes: a definition, a framework's tool, a typed function or a Pydantic model's
            class. A tool with no schema takes no arguments.
        values: Your own strategies for chosen arguments, such as `{"city": st.sampled_from(["Seoul", "Oslo"])}`. An
            optional argument is still left out at times. A name that the tool lacks, or a value that breaks its
            schema, raises `UnsupportedSchema`.
    """
    __tracebackhide__ = True
    with ShortRefusals():
        return Generator.of_tool(read_tool(tool), values).strategy()


def boundaries(schema: object, *, values: Values | None = None) -> list[Any]:
    """Valid values that reach every branch and bound of a schema or a tool: the simplest first, the same every time.

    Raises `UnsupportedSchema` as `from_schema` and `from_tool` do.

    Args:
        schema: A JSON Schema, as `from_schema` takes it, or a tool, as `from_tool` takes it.
        values: Your own strategies for chosen arguments, or for the properties of a schema of an object. Up to 50
            values of each, the same in every run, take the place of that argument's bounds.
    """
    __tracebackhide__ = True
    with ShortRefusals():
        if is_tool(schema):
            return Generator.of_tool(read_tool(schema), values).boundaries()
        return Generator.of_schema(schema, values).boundaries()
